"""The time and the weight of a link. A weight is a rating, a count or a duration, and never a price, age or id."""

from dataclasses import dataclass

import numpy as np

from aghe.errors import AgheError
from aghe.io.tables.numbers import possible_marks
from aghe.recipe.infer import words
from aghe.recipe.infer.keys import numbers_rows_of
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.schema import Schema
from aghe.recipe.infer.sides import NO_COLUMN, find_column
from aghe.recipe.infer.source import Source

MAX_STRAY_TEXTS = 5
_NEVER_WEIGHTS = words.MONEY | words.OTHER_MEASURE | words.POSITION - {"number", "no"} | words.ID


@dataclass(frozen=True)
class Measures:
    """The columns to use. Each `other_*` is a second reading that the values cannot rule out."""

    time: str | None
    weight: str | None
    is_unnamed_rating: bool = False
    other_time: str | None = None
    other_weight: str | None = None
    errors: tuple[str, ...] = ()  # Why a column that would have been used cannot be read.


def find_measures(schema: Schema, source: Source, ends: list[str]) -> Measures:
    """The time and weight among the columns of `source` that are neither its `ends` nor attributes of them."""
    profiles = [source.profile(name) for name in source.undecided() if name not in ends]
    errors: list[str] = []
    times = _stated(source, schema.stated.time)
    if times is None:
        times = _readable(source, _times(schema, source, profiles, ends), errors, as_time=True)
    weights = _stated(source, schema.stated.weight)
    if weights is None:
        options = [profile for profile in profiles if profile.name not in times and _may_weigh(source, profile, ends)]
        weights = _readable(source, _weights(options), errors, as_time=False)

    weight = source.profile(weights[0]) if weights else None
    is_tied = len(weights) > 1 and _name_rank(weights[0]) == _name_rank(weights[1])
    return Measures(
        time=times[0] if times else None,
        weight=weight.name if weight else None,
        is_unnamed_rating=weight is not None and _is_unnamed_rating(source, weight),
        other_time=next((name for name in times[1:] if not _is_no_earlier(source, name, times[0])), None),
        other_weight=weights[1] if is_tied else None,
        errors=tuple(errors),
    )


def on_a_scale(values: np.ndarray) -> bool:
    """Whether the values are a few whole or half steps, as from one star to five."""
    steps = np.unique(values)
    return 2 < len(steps) <= 21 and steps[0] >= -5 and steps[-1] <= 10 and not (2 * steps % 1).any()


def looks_like_ratings(values: np.ndarray) -> bool:
    """Ratings lean to the top of their scale. Counts crowd at the bottom."""
    return on_a_scale(values) and values.max() >= 5 and values.mean() > (values.min() + values.max()) / 2


def _stated(source: Source, name: str | None) -> list[str] | None:
    """None where the user has said nothing about this table."""
    if name == NO_COLUMN:
        return []
    try:
        return [find_column("", name, [source])[1]] if name else None
    except AgheError:
        return None


def _times(schema: Schema, source: Source, profiles: list[Profile], ends: list[str]) -> list[Profile]:
    """Full and early first: a thing is ordered before it is shipped."""

    def is_time(profile: Profile) -> bool:
        if profile.kind != "number":
            return profile.kind == "date"
        is_named_so = all(word in words.TIME | {"t", "event"} for word in words.words(profile.name) or [""])
        origin = schema.origin(source, profile.name)
        numbers_orders = origin is not source and any(
            origin.table.find(end) and numbers_rows_of(origin, profile.name, end) for end in ends
        )
        return is_named_so or numbers_orders

    def merit(profile: Profile) -> tuple[bool, float, float, float]:
        typical_day = np.nanmedian(profile.table.seconds(profile.name)) // 86_400
        return profile.kind != "date", -round(profile.fill, 1), typical_day, -profile.variety

    options = [profile for profile in profiles if is_time(profile) and profile.fill > 0.5]
    of_an_end = [profile for profile in options if any(source.follows_from(profile.name, end) for end in ends)]
    # Where each user came once, the time follows from the user, and is still the time of the link.
    is_lifelong = {"birth", "born", "release", "released", "signup", "registered", "joined", "published"}
    own = [profile for profile in options if profile not in of_an_end]
    options = own or [profile for profile in of_an_end if not words.hints(profile.name, is_lifelong)]
    return sorted(options, key=merit) if len(options) > 1 and not any(p.flaw for p in options) else options


def _is_no_earlier(source: Source, column: str, time: str) -> bool:
    if source.profile(column).flaw or source.profile(time).flaw:
        return True
    sample = source.profile(time).table
    return not (sample.seconds(column) < sample.seconds(time) - 86_400).any()


def _may_weigh(source: Source, profile: Profile, ends: list[str]) -> bool:
    if profile.kind != "number" or profile.fill <= 0.5 or len(profile.counts) < 2:
        return False
    # The last word decides: "order_quantity" is a quantity, and "unit_price" a price.
    ends_as_a_weight = words.is_a(profile.name, words.RATING | words.DURATION | words.COUNT - {"unit"})
    if words.hints(profile.name, _NEVER_WEIGHTS) and not ends_as_a_weight and profile.name.casefold() != "hours":
        return False
    if any(source.follows_from(profile.name, end) for end in ends):
        return False
    groups = [name for name in source.columns if source.profile(name).kind == "code" or name in ends]
    return _name_rank(profile.name) > 0 or not any(numbers_rows_of(source, profile.name, name) for name in groups)


def _weights(options: list[Profile]) -> list[Profile]:
    """Those named as weights; or else those whose values are ratings or counts."""
    named = [profile for profile in options if _name_rank(profile.name)]
    if named:
        return sorted(named, key=lambda profile: -_name_rank(profile.name))
    unnamed = [profile for profile in options if not words.hints(profile.name, words.CODE | words.TIME)]
    return [profile for profile in unnamed if _is_rating_or_count(profile)]


def _name_rank(name: str) -> int:
    """A rating says most about taste, and a duration least."""
    if words.hints(name, words.RATING):
        return 3
    if words.hints(name, words.COUNT):
        return 2
    is_duration = words.hints(name, words.DURATION | {"hour"}) and not words.hints(name, {"since"})
    return int(is_duration)


def _is_rating_or_count(profile: Profile) -> bool:
    values = profile.numbers
    if not len(values) or profile.share(lambda cell: any(sign in cell for sign in "$€£¥")):
        return False
    if on_a_scale(values):
        return True
    # A flag is a weight only by its name: "clicked" is one, and "reordered" is not.
    if (values % 1).any() or len(np.unique(values)) <= 2:
        return False
    starts_at_one = 0 <= values[values >= 0].min(initial=np.inf) <= 2
    return bool(starts_at_one and np.median(values) < values.max() / 4)


def _is_unnamed_rating(source: Source, weight: Profile) -> bool:
    if _name_rank(weight.name):
        return words.hints(weight.name, words.RATING - {"rating", "star", "score", "overall"})
    return looks_like_ratings(weight.numbers) or (words.hints(source.name, words.RATING) and on_a_scale(weight.numbers))


def _readable(source: Source, profiles: list[Profile], errors: list[str], as_time: bool) -> list[str]:
    """The columns' names, from the first whose every cell can be read. A few stray texts are declared missing."""
    names = [profile.name for profile in profiles]
    while names and (error := _reading_error(source, names[0], as_time)):
        source.leave_out(names.pop(0), "cannot be read")
        errors.append(error)
    return names


def _reading_error(source: Source, column: str, as_time: bool) -> str | None:
    def attempt() -> str | None:
        try:
            (source.table.seconds if as_time else source.table.numbers)(column, strict=True)
        except AgheError as error:
            return str(error)
        return None

    if attempt() is None:
        return None
    declare_strays_missing(source, column)
    return attempt()


def declare_strays_missing(source: Source, column: str) -> None:
    """List the few texts that stand among the column's numbers or dates, such as "#DIV/0!", as missing."""
    cells = source.table.text(column).drop_null().unique().to_pylist()
    strays = [cell for cell in cells if not possible_marks(cell)]
    if source.profile(column).kind == "date":
        strays = [cell for cell in strays if sum(map(str.isdigit, cell)) < 4]
    # The key holds for the whole table, so it must not blank a cell of another column of words.
    worded = [profile for profile in source.profiles() if profile.kind not in ("number", "date")]
    if 0 < len(strays) <= MAX_STRAY_TEXTS and not any(cell in other.counts for other in worded for cell in strays):
        source.change(source.table, missing=[*source.spec.missing, *strays])

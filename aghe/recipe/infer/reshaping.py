"""Tables whose links hide in their shape: a column for each item, marked lists, or objects in cells."""

import json
import re
from collections import defaultdict

import numpy as np

from aghe.errors import AgheError
from aghe.io.images.references import is_url
from aghe.io.tables.reshape import MARKED, melt, unnest
from aghe.recipe.data import Derived, Melt, Unnest
from aghe.recipe.infer import words
from aghe.recipe.infer.events import event_of
from aghe.recipe.infer.measures import looks_like_ratings
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.separators import is_image
from aghe.recipe.infer.source import Source

MIN_MATRIX_COLUMNS = 8
MATRIX_ROWS = 500


def reshape(source: Source) -> str | None:
    """Bring the table to one fact a row, and say what was done, if that changed its rows."""
    if spec := _matrix(source):
        width = len(source.columns) - len(spec.keep)
        source.change(melt(source.table, spec), melt=spec)
        return f"{source.name} is read as a matrix, with a column for each of {width:,} {spec.names}s."
    for profile in source.profiles():
        if profile.holds_lists and profile.share(lambda item: item.startswith("{")) > 0.9:
            _take_field(source, profile)
    if lists := _marked_lists(source):
        source.change(unnest(source.table, lists), unnest=lists)
        return f"{source.name} has a row for each id in {' and '.join(lists.columns)}. Those marked 0 were only seen."
    return None


def _matrix(source: Source) -> Melt | None:
    """Many columns of numbers on one scale, mostly empty, after a column of ids."""
    if len(source.columns) <= MIN_MATRIX_COLUMNS or not source.table.has_header:
        return None
    first = source.columns[0]
    columns = _number_columns(source)
    is_of_users = words.identifies(first, words.USER)
    # Zeros are also how one-hot features look, so they count as gaps only in a file that is named for events.
    zero_is_empty = event_of(source.name) is not None or words.hints(source.name, {"matrix", "interaction"})
    if zero_is_empty:
        columns = {name: np.where(values == 0, np.nan, values) for name, values in columns.items()}
    sparse = [values for values in columns.values() if np.isnan(values).mean() > 0.3]
    if len(sparse) < max(MIN_MATRIX_COLUMNS, len(source.columns) / 2) or source.profile(first).variety < 0.98:
        return None
    pooled = np.concatenate([values[~np.isnan(values)] for values in sparse])
    if not len(pooled) or not (is_of_users or zero_is_empty or len(np.unique(pooled)) <= 11):
        return None
    cells = {name for name, values in columns.items() if not (values > pooled.max()).any()}
    kept = [name for name in source.columns if name not in cells]
    if len(kept) > 1 and not is_of_users and not zero_is_empty:
        return None
    names = "user" if words.identifies(first, words.ITEM) or words.is_a(first, {"title"}) else "item"
    is_rating = looks_like_ratings(pooled) or words.hints(source.name, words.RATING)
    values = words.unused("rating" if is_rating else "count", kept)
    has_zeros = any((found == 0).any() for found in _number_columns(source).values())
    return Melt(keep=kept, names=words.unused(names, kept), values=values, skip_zeros=zero_is_empty and has_zeros)


def _number_columns(source: Source) -> dict[str, np.ndarray]:
    head = source.table.take(np.arange(min(len(source), MATRIX_ROWS)))
    columns = {}
    for name in source.columns[1:]:
        try:
            columns[name] = head.numbers(name, strict=True)
        except AgheError:
            continue
    return columns


def _marked_lists(source: Source) -> Unnest | None:
    """Lists such as "N1-1 N2-0" of what was shown and clicked, with any list of earlier clicks beside them."""
    lists = [profile for profile in source.profiles() if profile.kind == "list"]
    marked = next((profile for profile in lists if _is_marked(profile)), None)
    if marked is None:
        return None
    shapes = {re.sub(r"\d+", "9", item[:-2]) for item in marked.items}
    histories = [
        profile.name
        for profile in lists
        if profile is not marked and profile.split == marked.split
        if profile.share(lambda item: re.sub(r"\d+", "9", item) in shapes) > 0.9
    ]
    owners = [name for name in source.columns if histories and name != histories[0]]
    return Unnest(
        columns=[*histories, marked.name],
        split=marked.split,
        into=words.unused("item", source.columns),
        mark=words.unused("clicked", source.columns),
        once_for=next((name for name in owners if source.follows_from(histories[0], name)), None),
    )


def _is_marked(profile: Profile) -> bool:
    marks = {item[-1] for item in profile.items}
    return marks == {"0", "1"} and profile.share(lambda item: bool(re.fullmatch(MARKED, item))) == 1


def _take_field(source: Source, profile: Profile) -> None:
    """Objects with no name are of use where one field holds an image or an item's id."""
    fields: defaultdict[str, list[str]] = defaultdict(list)
    for item in profile.items[:1000]:
        for name, value in (json.loads(item) if item.startswith('{"') and item.endswith("}") else {}).items():
            if value is not None:
                fields[name].append(str(value))
    is_of_images = words.hints(profile.name, words.IMAGE)
    images = [name for name, cells in fields.items() if is_image(cells[0]) or (is_of_images and is_url(cells[0]))]
    options = images or [name for name in fields if words.identifies(name, words.ITEM)]
    if not options:
        source.leave_out(profile.name, "objects with no name")
        return

    def merit(name: str) -> tuple[float, int]:
        size = words.hints(name, words.LARGE_IMAGE) - words.hints(name, words.SMALL_IMAGE)
        return round(len(fields[name]) / len(profile.items[:1000]), 1), size

    best = max(options, key=merit)
    source.derive(f"{profile.name}.{best}", Derived(column=profile.name, field=best))
    source.use(profile.name, f"gives {profile.name}.{best}")

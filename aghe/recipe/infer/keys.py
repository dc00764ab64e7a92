"""The columns that can identify something, and those that identify a table's own rows."""

import numpy as np

from aghe.errors import AgheError
from aghe.recipe.infer import words
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.source import Source


def holds_ids(profile: Profile) -> bool:
    """Whether the cells could each stand for a thing: codes, names, or whole numbers that measure nothing."""
    if profile.kind == "number":
        # "num_users" counts what "user_num" identifies.
        is_count = words.is_plural(profile.name) and words.hints(profile.name, {"num", "n", "no", "number"})
        is_measure = is_count or words.hints(profile.name, words.MEASURE | words.TIME)
        return profile.whole_numbers and not is_measure
    if profile.kind == "prose":
        # A till's "description" is the product's name.
        return profile.word_count <= 8 and profile.variety < 0.5
    return profile.kind in ("code", "phrase", "list") and not profile.is_rounded_id


def candidate_keys(source: Source) -> list[str]:
    """The columns that tell the table's rows apart, the likeliest id first."""
    options = [profile for profile in source.profiles() if _may_be_key(profile) and _tells_rows_apart(source, profile)]

    def merit(profile: Profile) -> tuple[bool, bool, int, bool]:
        distinct = len(source.values(profile.name))
        return _looks_like_an_id(source, profile), profile.kind != "url", distinct, profile.named_like_an_id

    return [profile.name for profile in sorted(options, key=merit, reverse=True)]


def own_key(source: Source) -> str | None:
    """The table's id, as far as the table shows it by itself."""
    keys = candidate_keys(source)
    return keys[0] if keys and _looks_like_an_id(source, source.profile(keys[0])) else None


def variant_key(source: Source) -> str | None:
    """The id of an item that has a row for each size or colour, and is described on only one of them."""
    described = [
        profile
        for profile in source.profiles()
        if profile.kind in ("phrase", "prose") and profile.fill < 0.9
        if profile.variety > 0.9 and words.hints(profile.name, words.NAME)
    ]
    if not described:
        return None
    has_name = source.block_codes(described[0].name) >= 0
    for profile in source.profiles():
        if profile.kind in ("code", "phrase", "number") and profile.fill == 1 and profile.variety < 0.9:
            names_of_each = np.bincount(source.block_codes(profile.name).clip(0), weights=has_name)
            if (names_of_each == 1).mean() > 0.95:
                return profile.name
    return None


def name_columns(source: Source) -> list[str]:
    """Columns of words that differ from row to row, as the names or titles of a catalogue do."""
    return [
        profile.name
        for profile in source.profiles()
        if profile.kind in ("phrase", "prose") and not profile.flaw and not profile.is_private
        if _is_name(profile) and (len(source) < 1e4 or source.values(profile.name).uniqueness > 0.3)
    ]


def numbers_rows_of(source: Source, column: str, owner: str) -> bool:
    """Whether the column counts 1, 2, 3 over the rows that have one value of `owner`."""
    profile = source.profile(column)
    if not profile.whole_numbers or profile.fill < 1 or not len(profile.numbers):
        return False
    owners = source.values(owner)
    filled = owners.codes >= 0
    if owners.rows is not None or not 0 < owners.uniqueness <= 0.9:
        return False
    try:
        numbers = source.table.numbers(column)[filled]
    except AgheError:
        return False
    sums = np.bincount(owners.codes[filled], weights=numbers - numbers.min())
    return bool((sums == owners.counts * (owners.counts - 1) / 2).mean() > 0.95)


def _is_name(profile: Profile) -> bool:
    if words.is_a(profile.name, words.NAME):
        return profile.variety > 0.5
    is_told_apart = words.hints(profile.name, words.PROSE | words.ID | words.USER)
    return profile.variety > 0.9 and profile.word_count < 20 and not is_told_apart


def _may_be_key(profile: Profile) -> bool:
    is_single = profile.kind == "url" or (holds_ids(profile) and profile.kind != "list")
    return is_single and profile.fill > 0.8 and profile.variety > 0.2


def _looks_like_an_id(source: Source, profile: Profile) -> bool:
    if profile.kind == "phrase":
        return profile.named_like_an_id
    if profile.kind != "number":
        return True
    if words.identifies(profile.name, words.USER | words.ITEM | set(words.words(source.name))):
        return True
    if not words.words(profile.name) or words.hints(profile.name, words.POSITION - {"no", "number"}):
        return False
    # Amounts scatter. Ids come first, or fill their range.
    values = profile.numbers
    fills_range = len(source) >= 20 and np.ptp(values) < 1.2 * len(source)
    is_first = source.columns[0] == profile.name
    is_regular = len(set(map(len, profile.counts))) == 1 or bool((np.diff(values) >= 0).all())
    return bool(fills_range or (is_first and (is_regular or not source.table.has_header)))


def _tells_rows_apart(source: Source, key: Profile) -> bool:
    """Rows may repeat an id, if they then agree on the rest."""
    uniqueness = source.values(key.name).uniqueness
    if uniqueness == 1:
        return True
    others = [profile for profile in source.profiles() if profile is not key and not profile.flaw]
    if uniqueness < 0.2 or not others:
        return False
    disagreeing = [profile for profile in others if not source.follows_from(profile.name, key.name)]
    if uniqueness > 0.9 and key.named_like_an_id:
        return uniqueness > 0.98 or len(disagreeing) < len(others) or not any(p.named_like_an_id for p in others)
    has_other_ids = any(profile.kind == "code" or words.identifies(profile.name, words.USER) for profile in disagreeing)
    return len(disagreeing) <= 0.25 * len(others) and not has_other_ids

"""Foreign keys: the columns whose values are another table's ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.io.tables.text import flags
from aghe.recipe.infer import words
from aghe.recipe.infer.keys import candidate_keys, holds_ids, name_columns, own_key
from aghe.recipe.infer.sides import ITEM, USER, Sides
from aghe.recipe.infer.source import Source

Spelling = Literal["same", "zeros", "lower", "upper"]

COMPARED_VALUES = 100_000
TIE = 0.02  # Readings whose scores differ by less cannot be told apart.


@dataclass(frozen=True)
class Reference:
    """`column` of `source` holds ids from `key` of `target`."""

    source: Source
    column: str
    target: Source
    key: str
    share: float  # Of the column's distinct values, those that are ids.
    score: float
    spelling: Spelling = "same"  # To meet the ids: overlook zeros, or change the values' case.
    respelt: int = 0  # How many ids meet only so.
    by_range: bool = False  # The only evidence is that two runs of numbers begin and end alike.
    rival: "Reference | None" = None  # Another reading that fits as well.


def find_references(sources: Sequence[Source], sides: Sides) -> list[Reference]:
    """The best reading of each column that holds some table's ids."""
    keys = {source: _keys_to_point_at(source, sides) for source in sources}
    references = []
    for source in sources:
        references += _choose(list(_candidates(source, keys, sides)))
    return [reference for reference in references if not _points_backwards(reference, references, sides)]


def shared_values(values: pa.Array, others: pa.Array) -> pa.Array:
    return values.filter(pc.is_in(values, value_set=others))


def _keys_to_point_at(source: Source, sides: Sides) -> list[str]:
    """A short log may happen to name each user once. That does not make it the table of users."""
    keys = candidate_keys(source)
    column_sides = {name: sides.of_column(source, name) for name in source.columns}
    lists_things = bool(name_columns(source)) or words.is_a(words.type_name(source.name), words.USER | words.ITEM)
    if lists_things or not {USER, ITEM} <= set(column_sides.values()):
        return keys
    return [key for key in keys if not column_sides[key]]


def _candidates(source: Source, keys: Mapping[Source, list[str]], sides: Sides) -> Iterator[Reference]:
    for profile in filter(holds_ids, source.profiles()):
        for target, options in keys.items():
            for rank, key in enumerate(options):
                if target is source and (rank > 0 or key == profile.name):
                    continue
                reference = _weigh(source, profile.name, target, key, sides)
                if reference:
                    yield replace(reference, score=reference.score + _preference(reference, rank))


def _preference(reference: Reference, rank: int) -> float:
    """Other things equal, a column points at a table's likeliest id, and at a table that has names."""
    has_names = not reference.by_range and bool(name_columns(reference.target))
    return 1.5 * TIE * (has_names - min(rank, 1))


def _points_backwards(reference: Reference, references: list[Reference], sides: Sides) -> bool:
    """Where two columns hold each other's values, the one in the catalogue is the key."""

    def standing(found: Reference) -> tuple[bool, bool, float, int, int, str]:
        table = found.target
        has_users = any(sides.of_column(table, name) == USER for name in table.columns if name != found.key)
        return not has_users, bool(name_columns(table)), round(found.score), len(table), len(table.columns), table.name

    opposite = (other for other in references if (other.source, other.target) == (reference.target, reference.source))
    return any(other.key == reference.column and standing(other) > standing(reference) for other in opposite)


def _choose(candidates: list[Reference]) -> list[Reference]:
    """Best first. A match by range alone gives way to any better claim on its column or on its table."""
    chosen: dict[str, Reference] = {}
    for candidate in sorted(candidates, key=lambda reference: -reference.score):
        is_claimed = any(reference.target is candidate.target for reference in chosen.values())
        if candidate.column not in chosen and not (candidate.by_range and is_claimed):
            chosen[candidate.column] = candidate
    return [replace(reference, rival=_rival(reference, candidates)) for reference in chosen.values()]


def _rival(reference: Reference, candidates: list[Reference]) -> Reference | None:
    for other in candidates if reference.by_range else ():
        competes = (other.column == reference.column) != (other.target is reference.target)
        if competes and other.by_range and abs(other.score - reference.score) < TIE:
            return other
    return None


def _weigh(source: Source, column: str, target: Source, key: str, sides: Sides) -> Reference | None:
    all_values, ids = source.values(column).distinct, target.values(key).distinct
    values = all_values if len(all_values) <= COMPARED_VALUES else all_values[:COMPARED_VALUES]
    # Other tables may point at a key as it is spelt.
    is_plain = source.profile(column).kind != "list" and source.values(column).uniqueness < 1
    spelling, shared, ids = _best_spelling(values, ids, may_change_case=is_plain and column not in source.spec.derive)
    if not len(shared):
        return None
    share = len(shared) / len(values)
    named = _names_agree(source, column, target, key)
    respelt = 0 if spelling == "same" else len(shared) - len(shared_values(values, target.values(key).distinct))
    reference = Reference(source, column, target, key, share, 2 * named + share, spelling, respelt)

    numbers = _whole_numbers(shared)
    if len(numbers) < 0.9 * len(shared):
        are_codes = target.profile(key).kind == "code" and len(shared) >= 3
        needed = 0.02 if named or are_codes else 0.6
        return replace(reference, score=reference.score + 1) if share >= needed else None
    # Any two columns of whole numbers overlap, so more is asked of them.
    if named:
        return reference if share >= 0.2 else None
    if target is source or sides.conflict(source, column, target):
        return None
    if len(shared) >= 5 and share >= 0.5 and share - _share_by_chance(values, ids) > 0.3:
        return replace(reference, score=reference.score + 1)
    fit = share * _share_of_range(numbers, _whole_numbers(ids))
    if spelling == "same" and share >= 0.9 and fit >= 0.7 and _may_match_by_range(source, column, target):
        return replace(reference, score=fit + sides.accord(source, column, target) * TIE / 3, by_range=True)
    return None


def _best_spelling(values: pa.Array, ids: pa.Array, may_change_case: bool) -> tuple[Spelling, pa.Array, pa.Array]:
    """The spelling under which most values are ids, those values, and the ids as so spelt."""
    exact = shared_values(values, ids)
    if len(exact) == len(values):
        return "same", exact, ids
    readings: list[tuple[Spelling, pa.Array, pa.Array]] = [("same", exact, ids)]
    trimmed = pc.utf8_ltrim(ids, "0")
    if pc.count_distinct(trimmed).as_py() == len(ids):
        readings.append(("zeros", shared_values(pc.utf8_ltrim(values, "0"), trimmed), trimmed))
    if may_change_case and pc.utf8_upper(ids).equals(ids):
        readings.append(("upper", shared_values(pc.utf8_upper(values), ids), ids))
    elif may_change_case and pc.utf8_lower(ids).equals(ids):
        readings.append(("lower", shared_values(pc.utf8_lower(values), ids), ids))
    return max(readings, key=lambda reading: len(reading[1]))


def _names_agree(source: Source, column: str, target: Source, key: str) -> bool:
    if not source.table.has_header:
        return False
    own = words.words(column)
    if target is source:
        return bool(set(own) & (words.PEER | {"parent", "also"}))
    if own == words.words(key):
        return own != ["id"] or _extends(source, target)
    subjects = set(words.words(target.name)) - words.FILLER
    if target.table.has_header:
        subjects |= set(words.subject(key)) - words.ID - words.NAME
    if words.identifies(column, words.USER) and subjects & words.USER:
        return True
    return words.identifies(column, subjects) or (source.profile(column).kind == "list" and bool(set(own) & subjects))


def _extends(source: Source, target: Source) -> bool:
    """Two tables that each have a plain "id" are two kinds of thing, unless one only adds to the other."""
    shares_a_word = set(words.words(source.name)) & set(words.words(target.name)) - words.FILLER
    is_log = any(words.identifies(name, words.USER | words.ITEM) for name in source.columns)
    return not is_log and not name_columns(source) and (bool(shares_a_word) or bool(name_columns(target)))


def _whole_numbers(values: pa.Array) -> np.ndarray:
    digits = values.filter(flags(pc.match_substring_regex(values, r"^[0-9]{1,15}$")))
    return digits.cast(pa.int64()).to_numpy()


def _share_by_chance(values: pa.Array, ids: pa.Array) -> float:
    """How many of the values would be ids if each were off by a little."""
    numbers, known = _whole_numbers(values), _whole_numbers(ids)
    return float(np.mean([np.isin(numbers + shift, known).mean() for shift in (-2, -1, 1, 2)]))


def _share_of_range(numbers: np.ndarray, ids: np.ndarray) -> float:
    """The share of the ids that lie between the least and the greatest of the numbers."""
    return float(((ids >= numbers.min()) & (ids <= numbers.max())).mean())


def _may_match_by_range(source: Source, column: str, target: Source) -> bool:
    """Only in a table of events. A catalogue's own ids, ages and sizes also run from 1."""
    values = source.values(column)
    is_catalogue = own_key(source) is not None and (not source.dates or bool(name_columns(source)))
    return len(values) > 5 and values.uniqueness < 1 and not is_catalogue and source is not target

"""The two columns that a table links: ids that repeat, where neither follows from the other."""

import math
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from aghe.recipe.infer import words
from aghe.recipe.infer.keys import holds_ids
from aghe.recipe.infer.references import Reference
from aghe.recipe.infer.schema import Schema
from aghe.recipe.infer.sides import ITEM, USER
from aghe.recipe.infer.source import Source

FEW = 10  # No more distinct values than a rating or a status has.
CLOSE = 0.4  # A column this near in strength is a second reading.


@dataclass(frozen=True)
class IdColumn:
    """A column that may be an end of a link. `side` is USER or ITEM where its name or the user says so, else 0."""

    source: Source
    name: str
    side: int
    reference: Reference | None
    is_stated: bool

    @property
    def distinct(self) -> int:
        return len(self.source.values(self.name))

    @property
    def is_grouping(self) -> bool:
        """Whether it names a brand, a genre or the like: something that things have."""
        names = [self.name, self.reference.target.name] if self.reference else [self.name]
        return not self.side and any(words.identifies(name, words.GROUPING) for name in names)

    @property
    def is_certain(self) -> bool:
        """Whether the cells are surely ids, and not amounts or words that happen to repeat."""
        return bool(self.side or self.reference) or self.source.profile(self.name).kind == "code"

    @property
    def has_codes(self) -> bool:
        kind = self.source.profile(self.name).kind
        return kind == "code" or (kind == "number" and self._is_numbered())

    @property
    def strength(self) -> float:
        """How much the column looks like an end. Each kind of evidence adds to it."""
        profile = self.source.profile(self.name)
        evidence = {
            "is stated": 10 * self.is_stated,
            "holds another table's ids": 2 * bool(self.reference),
            "is named for a side": 2 * abs(self.side),
            "holds codes": self.has_codes,
            "holds no words": 0.2 * (profile.kind not in ("phrase", "prose")),
            "is named for a thing": 0.5 * words.hints(self.name, words.CREDIT | words.PEER | words.LIST),
            "has many values": 0.3 * math.log10(max(1, self.distinct)),
            "leads a file with no header": 0.2 * self.leads,
            "is a grouping": -1.5 * self.is_grouping,
            "is personal": -0.5 * profile.is_private,
        }
        return sum(evidence.values())

    @property
    def leads(self) -> bool:
        return not self.source.table.has_header and self.name in self.source.columns[:2]

    def dependent_columns(self) -> list[str]:
        """The columns that follow from this one, as a flat log repeats each item's title on every row."""
        return [name for name in self.source.columns if name != self.name and self.source.follows_from(name, self.name)]

    def _is_numbered(self) -> bool:
        """Ids spread evenly over their range. Counts and prices thin out as they grow."""
        numbers = self.source.profile(self.name).numbers
        if self.distinct <= FEW or not len(numbers):
            return False
        fills_range = self.distinct > 0.8 * np.ptp(numbers)
        return bool(fills_range or np.median(np.unique(numbers)) > numbers.max() / 4)


@dataclass(frozen=True)
class Ends:
    """In the order of the table's columns. `rival` is a third column that would do as well as the one it names."""

    first: IdColumn
    second: IdColumn
    rival: tuple[IdColumn, IdColumn] | None = None

    @property
    def both(self) -> tuple[IdColumn, IdColumn]:
        return self.first, self.second


def find_ends(schema: Schema, source: Source) -> Ends | None:
    """The table's likeliest pair of ends, if it has two columns of ids at all."""
    options = sorted(id_columns(schema, source), key=lambda option: -option.strength)
    options, guesses = _independent(options)
    chosen = [next((option for option in options if option.side == side), None) for side in (USER, ITEM)]
    ranked = list(dict.fromkeys([*filter(None, chosen), *options]))
    if len(ranked) < 2:
        return None
    pair = ranked[:2]
    rivals = [(end, other) for end, other in guesses if end in pair]
    rivals += (
        (end, other)
        for other in ranked[2:]
        for end in reversed(pair)
        if other.side == end.side and abs(end.strength - other.strength) < CLOSE
    )
    first, second = sorted(pair, key=lambda end: source.columns.index(end.name))
    return Ends(first, second, rivals[0] if rivals else None)


def id_columns(schema: Schema, source: Source) -> list[IdColumn]:
    """The columns that could be an end."""
    found = []
    for profile in source.profiles():
        is_stated = schema.sides.is_stated(source, profile.name)
        if is_stated or (holds_ids(profile) and profile.fill > 0.2):
            side = schema.sides.of_column(source, profile.name)
            found.append(IdColumn(source, profile.name, side, schema.reference(source, profile.name), is_stated))
    return [option for option in found if _may_be_end(option)]


def is_basket(source: Source, column: str) -> bool:
    """Whether the column is the id of an order or a session: by its name, or as its rows share one time."""
    if words.identifies(column, words.BASKET | {"session"}):
        return True
    # A date of birth follows from the user. An order's date has no other time beside it that varies freely.
    return bool(source.dates) and all(source.follows_from(date, column) for date in source.dates)


def _may_be_end(option: IdColumn) -> bool:
    profile = option.source.profile(option.name)
    if option.side or option.reference:
        return True
    if profile.is_private or (profile.kind != "list" and option.source.values(option.name).uniqueness > 0.95):
        return False
    if profile.kind == "number":
        is_position = words.hints(option.name, words.POSITION - {"no", "number"}) and not option.distinct > 100
        return not is_position and (option.distinct > FEW or option.leads)
    return option.distinct > 1


def _independent(options: list[IdColumn]) -> tuple[list[IdColumn], list[tuple[IdColumn, IdColumn]]]:
    """Where one column follows from another, only one of the two can be an end.

    Returns the columns that are left, and each pair of winner and loser that only a guess decided.
    """
    kept = list(options)
    guesses = []
    for fine, coarse in permutations(options, 2):
        if len(kept) > 2 and fine in kept and coarse in kept and fine.source.follows_from(coarse.name, fine.name):
            loser = _loser(fine, coarse)
            if loser and not loser.is_stated:
                kept.remove(loser)
                if _nothing_decides(fine, coarse):
                    guesses.append((coarse if loser is fine else fine, loser))
    return kept, guesses


def _loser(fine: IdColumn, coarse: IdColumn) -> IdColumn | None:
    """`coarse` follows from `fine`, as a customer does from an order, and a brand from a product."""
    if fine.side * coarse.side < 0:
        return None
    if coarse.is_stated:
        return fine
    if fine.reference and coarse.reference and fine.reference.target is coarse.reference.target:
        return min(fine, coarse, key=lambda end: (end.reference and end.reference.share, end.strength))
    if fine.source.follows_from(fine.name, coarse.name):
        return min(fine, coarse, key=lambda end: end.strength)
    is_attribute = coarse.is_grouping or words.is_a(coarse.name, words.NAME)
    if is_attribute or fine.reference or not (coarse.is_certain or coarse.distinct > FEW):
        return coarse
    if coarse.reference or (fine.side != ITEM and is_basket(fine.source, fine.name)):
        return fine
    if coarse.side or fine.side:
        return coarse if fine.side else fine
    return fine if _comes_in_short_runs(fine) and coarse.has_codes and fine.distinct > 1.5 * coarse.distinct else coarse


def _nothing_decides(fine: IdColumn, coarse: IdColumn) -> bool:
    """They may be orders and their customers, or customers and their postcodes."""
    is_known = any(end.side or end.reference or end.is_grouping for end in (fine, coarse))
    is_twin = fine.source.follows_from(fine.name, coarse.name)
    return coarse.has_codes and not (is_known or is_twin or is_basket(fine.source, fine.name))


def _comes_in_short_runs(end: IdColumn) -> bool:
    """The few lines of an order stand together."""
    codes = end.source.block_codes(end.name)
    runs = np.count_nonzero(np.diff(codes)) + 1
    return bool(runs < 1.1 * (codes.max() + 1) and len(codes) < FEW * runs)

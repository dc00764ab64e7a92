"""Columns that give the label away."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from aghe.recipe.infer.profile import Profile

EXPLAINED = 0.95  # The share of a blind guess's errors that a column must remove.
ENOUGH_ROWS = 8


def gives_away(column: Profile, label: Profile) -> str | None:
    """How the column gives the label away, if it does. Both are profiles of the same rows."""
    rows = [row for row, cell in enumerate(label.cells) if cell]
    labels = [str(label.cells[row]).casefold() for row in rows]
    cells = [column.cells[row] for row in rows]
    if _spells_out([cell or "" for cell in cells], [label.lists[row] for row in rows]) and column.kind != "number":
        return "spells the label out"
    if _predicts(cells, labels) or (
        column.split and _predicts([(column.lists[row] or [""])[0] for row in rows], labels)
    ):
        return "each of its values has one label"
    if _predicts(labels, cells):
        return "it follows from the label"
    if column.kind == "number" and _in_ranges(column.table.numbers(column.name)[rows], labels):
        return "the label is a range of its values"
    return None


def _predicts(given: Sequence[Hashable], wanted: Sequence[Hashable]) -> bool:
    """Whether the other rows with a row's value tell its answer. A value seen once tells nothing either way."""
    seen: defaultdict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for value, answer in zip(given, wanted, strict=True):
        seen[value][answer] += 1
    shared = [answers for answers in seen.values() if answers.total() > 1]
    overall = Counter(answer for answers in shared for answer in answers.elements())
    if overall.total() < max(ENOUGH_ROWS, len(given) / 2):
        return False
    errors = sum(map(_errors, shared))
    blind_errors = overall.total() - max(overall.values())
    return blind_errors >= 3 and errors <= (1 - EXPLAINED) * blind_errors


def _errors(answers: Counter[Hashable]) -> int:
    """How many of these rows the commonest answer among the others gets wrong."""
    commonest = max(answers.values())
    return answers.total() - commonest if commonest > 1 else answers.total()


def _spells_out(cells: Sequence[str], labels: Sequence[Sequence[str]]) -> bool:
    """Whether nearly every row names its own class, and few name another row's."""

    def share_naming(classes: Sequence[Sequence[str]]) -> float:
        pairs = zip(cells, classes, strict=True)
        found = [bool(own) and f" {_plain(own[0])} " in f" {_plain(cell)} " for cell, own in pairs if cell]
        return sum(found) / len(found) if len(found) >= min(ENOUGH_ROWS, len(cells)) else 0

    shuffled = [labels[row] for row in np.random.default_rng(0).permutation(len(labels))]
    return share_naming(labels) >= EXPLAINED and share_naming(shuffled) < 0.9


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _in_ranges(values: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether the label hardly ever changes when rows are sorted by value."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < max(20, len(values) / 2):
        return False
    order = known[np.lexsort([np.random.default_rng(0).random(len(known)), values[known]])]
    codes = np.unique(labels, return_inverse=True)[1][order]
    by_chance = len(codes) * (1 - ((np.bincount(codes) / len(codes)) ** 2).sum())
    needless = np.count_nonzero(np.diff(codes)) - (len(set(codes)) - 1)
    return by_chance >= 5 and needless <= (1 - EXPLAINED) * by_chance / 2

"""Which labelled nodes train and which are scored. Rows of one item always fall on one side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aghe.errors import AgheError
from aghe.graph.graph import SPLITS, Labels, Nodes
from aghe.io.files import digest_of


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    seed: int = 0


@dataclass(frozen=True)
class CrossValidation:
    repeats: int
    folds: int

    @classmethod
    def parse(cls, text: str) -> "CrossValidation":
        found = re.fullmatch(r"(?:(\d{1,3})\s*[x\u00d7]\s*)?(\d{1,3})", text.strip().lower())
        if not found or int(found[1] or 1) < 1 or int(found[2]) < 2:
            raise AgheError(f'--cv takes REPEATSxFOLDS with 2 folds or more, such as 5x10, not "{text}".')
        return cls(int(found[1] or 1), int(found[2]))

    def __str__(self) -> str:
        return f"cv {self.repeats}x{self.folds}"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        rng, folds = np.random.default_rng(seed), []
        for _ in range(self.repeats):
            rows, turns = _deal(nodes, rng, at_least=self.folds)
            folds += [Fold(rows[turns % self.folds != k], rows[turns % self.folds == k]) for k in range(self.folds)]
        return folds


@dataclass(frozen=True)
class HoldOut:
    share: float

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise AgheError(f"--holdout is the share to score on, between 0 and 1, such as 0.2; not {self.share:g}.")

    def __str__(self) -> str:
        return f"holdout {self.share:g}"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        rows, turns = _deal(
            nodes, np.random.default_rng(seed), at_least=int(np.ceil(1 / min(self.share, 1 - self.share) - 1e-9))
        )
        held = _evenly(turns, self.share)
        return [Fold(rows[~held], rows[held])]


@dataclass(frozen=True)
class GivenSplit:
    """A run for each seed. Where the data names no validation nodes, each draws this share of the training nodes."""

    seeds: tuple[int, ...] = (0,)
    validation: float = 0

    def __str__(self) -> str:
        return "given"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        if nodes.given_split is None or nodes.labels is None:
            raise AgheError('This graph has no given split. Name its column with given_split = "..." in the recipe.')
        train, test = (
            np.flatnonzero(nodes.labels.known & (nodes.given_split == SPLITS.index(part))) for part in ("train", "test")
        )
        train = train[~np.isin(nodes.items()[train], nodes.items()[test])]
        if not len(train) or not len(test):
            raise AgheError(f"The given split has {len(train)} labelled training nodes and {len(test)} test nodes.")
        given = np.flatnonzero(nodes.labels.known & (nodes.given_split == SPLITS.index("validation")))
        folds = [
            Fold(train, test, given[~np.isin(nodes.items()[given], nodes.items()[test])], seed) for seed in self.seeds
        ]
        return [with_validation(nodes, fold, self.validation) for fold in folds] if self.validation else folds


@dataclass(frozen=True)
class EveryNode:
    """Each labelled node from the one of ten folds that left it out; the others from all labelled nodes."""

    def __str__(self) -> str:
        return "every node"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        assert nodes.labels
        folds = CrossValidation(1, min(10, max(2, labelled_items(nodes)))).split(nodes, seed)
        known = nodes.labels.known
        return folds if known.all() else [*folds, Fold(np.flatnonzero(known), np.flatnonzero(~known))]


@dataclass(frozen=True, repr=False)
class OwnFolds:
    """Pairs of training and test rows that the caller chose."""

    pairs: Sequence[tuple[np.ndarray, np.ndarray]]

    def __repr__(self) -> str:
        return f"own folds {digest_of([[rows.tolist() for rows in pair] for pair in self.pairs])[:8]}"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        assert nodes.labels
        for train, test in self.pairs:
            rows = np.concatenate([train, test])
            if (
                rows.dtype.kind not in "iu"
                or not len(train)
                or not len(test)
                or not 0 <= rows.min() <= rows.max() < len(nodes)
            ):
                raise AgheError(f"Each fold needs training and test row numbers from 0 to {len(nodes) - 1}.")
            if not nodes.labels.known[rows].all() or np.isin(nodes.items()[train], nodes.items()[test]).any():
                raise AgheError("A fold holds an unlabelled node, or has one item in both its training and test rows.")
        return [Fold(*pair) for pair in self.pairs]


Protocol = CrossValidation | HoldOut | GivenSplit | EveryNode | OwnFolds


def only(nodes: Nodes, rows: np.ndarray) -> Nodes:
    """The same nodes, with labels on these rows alone."""
    assert nodes.labels
    values = np.full_like(nodes.labels.values, 0 if nodes.labels.multilabel else -1)
    values[rows] = nodes.labels.values[rows]
    return replace(nodes, labels=Labels(nodes.labels.classes, values))


def sampled(nodes: Nodes, count: int, seed: int) -> Nodes:
    """The same nodes, with labels on `count` of them, of each class in proportion."""
    rows, turns = _deal(nodes, np.random.default_rng(seed), at_least=1)
    return only(nodes, rows[_evenly(turns, count / len(rows))])


def with_validation(nodes: Nodes, fold: Fold, share: float) -> Fold:
    if len(fold.validation):
        return fold
    (inner,) = HoldOut(share).split(only(nodes, fold.train), fold.seed)
    return replace(fold, train=inner.train, validation=inner.test)


def labelled_items(nodes: Nodes) -> int:
    return len(np.unique(nodes.items()[nodes.labels.known])) if nodes.labels else 0


def _deal(nodes: Nodes, rng: np.random.Generator, at_least: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled rows, and each one's turn when items are shuffled and lined up class by class.

    Dealing the turns out in order gives stratified folds, however rare a class is.
    """
    assert nodes.labels
    rows = np.flatnonzero(nodes.labels.known)
    _, firsts, item_of = np.unique(nodes.items()[rows], return_index=True, return_inverse=True)
    if len(firsts) < at_least:
        raise AgheError(f"This split needs at least {at_least} labelled items, and there are {len(firsts)}.")
    order = np.lexsort([rng.random(len(firsts)), _strata(nodes.labels)[rows[firsts]]])
    return rows, np.argsort(order)[item_of]


def _evenly(turns: np.ndarray, share: float) -> np.ndarray:
    return np.floor((turns + 1) * share + 0.5) > np.floor(turns * share + 0.5)


def _strata(labels: Labels) -> np.ndarray:
    """A node's class; of several, the rarest."""
    if not labels.multilabel:
        return labels.values
    return labels.values[:, np.argsort(labels.values.sum(axis=0), kind="stable")].argmax(axis=1)

"""Which labelled nodes train and which are scored. Rows of one item always fall on one side."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aghe.errors import AgheError
from aghe.graph.graph import SPLITS, Labels, Nodes
from aghe.io.files import digest_of

PREDICTION_FOLDS = 10


@dataclass(frozen=True)
class Fold:
    """Row numbers of nodes. `seed` tells apart several runs on the same rows."""

    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    seed: int = 0


class FoldProtocol(ABC):
    """A way to draw folds. `str` gives its name in reports."""

    @abstractmethod
    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        """Folds of the labelled `nodes`. The same `seed` gives the same folds."""

    @abstractmethod
    def key(self) -> dict[str, object]:
        """All that its folds depend on besides the nodes and seed, as plain JSON values."""


@dataclass(frozen=True)
class CrossValidation(FoldProtocol):
    """Stratified cross-validation, repeated with new shuffles."""

    repeats: int
    folds: int

    @classmethod
    def parse(cls, text: str) -> "CrossValidation":
        """From the value of --cv: "5x10", or "10" for one repeat."""
        found = re.fullmatch(r"(?:(?P<repeats>\d{1,3})\s*[x\u00d7]\s*)?(?P<folds>\d{1,3})", text.strip().lower())
        if found:
            repeats = int(found["repeats"] or 1)
            folds = int(found["folds"])
            if repeats >= 1 and folds >= 2:
                return cls(repeats, folds)
        raise AgheError(f'--cv takes REPEATSxFOLDS with 2 folds or more, such as 5x10, not "{text}".')

    def __str__(self) -> str:
        return f"cv {self.repeats}x{self.folds}"

    def key(self) -> dict[str, object]:
        return {"repeats": self.repeats, "folds": self.folds}

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        rng = np.random.default_rng(seed)
        folds = []
        for _ in range(self.repeats):
            rows, ranks = _stratified_ranks(nodes, rng, min_items=self.folds)
            fold_of_row = ranks % self.folds
            folds += [Fold(rows[fold_of_row != number], rows[fold_of_row == number]) for number in range(self.folds)]
        return folds


@dataclass(frozen=True)
class HoldOut(FoldProtocol):
    """One stratified fold, which scores on this `share` of the items."""

    share: float

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise AgheError(f"--holdout is the share to score on, between 0 and 1, such as 0.2; not {self.share:g}.")

    def __str__(self) -> str:
        return f"holdout {self.share:g}"

    def key(self) -> dict[str, object]:
        return {"holdout": float(self.share)}

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        smaller_side = min(self.share, 1 - self.share)
        min_items = int(np.ceil(1 / smaller_side - 1e-9))
        rows, ranks = _stratified_ranks(nodes, np.random.default_rng(seed), min_items)
        held_out = _evenly_spaced(ranks, self.share)
        return [Fold(rows[~held_out], rows[held_out])]


@dataclass(frozen=True)
class GivenSplit(FoldProtocol):
    """The split that came with the data.

    Attributes:
        seeds: There is a run on the same split for each.
        validation: Where the data names no validation nodes, each run draws this share of the training nodes.
    """

    seeds: tuple[int, ...] = (0,)
    validation: float = 0

    def __str__(self) -> str:
        return "given"

    def key(self) -> dict[str, object]:
        return {"given_seeds": list(self.seeds), "validation": float(self.validation)}

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        if nodes.given_split is None or nodes.labels is None:
            raise AgheError('This graph has no given split. Name its column with given_split = "..." in the recipe.')
        part_of_row = np.where(nodes.labels.known, nodes.given_split, -1)
        parts = {name: np.flatnonzero(part_of_row == number) for number, name in enumerate(SPLITS)}
        test = parts["test"]
        train = parts["train"][~_shares_item(nodes, parts["train"], test)]
        validation = parts["validation"][~_shares_item(nodes, parts["validation"], test)]
        if not len(train) or not len(test):
            raise AgheError(f"The given split has {len(train)} labelled training nodes and {len(test)} test nodes.")

        folds = [Fold(train, test, validation, run_seed) for run_seed in self.seeds]
        if self.validation:
            return [with_validation(nodes, fold, self.validation) for fold in folds]
        return folds


@dataclass(frozen=True)
class EveryNode(FoldProtocol):
    """Each labelled node is predicted by the one of ten folds that left it out; the others from all labelled nodes."""

    def __str__(self) -> str:
        return "every node"

    def key(self) -> dict[str, object]:
        return {"every_node": PREDICTION_FOLDS}

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        assert nodes.labels
        count = min(PREDICTION_FOLDS, max(2, labelled_items(nodes)))
        folds = CrossValidation(1, count).split(nodes, seed)
        known = nodes.labels.known
        if not known.all():
            folds.append(Fold(np.flatnonzero(known), np.flatnonzero(~known)))
        return folds


@dataclass(frozen=True)
class OwnFolds(FoldProtocol):
    """Pairs of training and test rows that the caller chose."""

    pairs: Sequence[tuple[np.ndarray, np.ndarray]]

    def __str__(self) -> str:
        return f"own folds {self._digest()[:8]}"

    def key(self) -> dict[str, object]:
        return {"rows": self._digest()}

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        assert nodes.labels
        for train, test in self.pairs:
            if not _are_rows(train, nodes) or not _are_rows(test, nodes):
                raise AgheError(f"Each fold needs training and test row numbers from 0 to {len(nodes) - 1}.")
            all_labelled = nodes.labels.known[np.concatenate([train, test])].all()
            if not all_labelled or _shares_item(nodes, train, test).any():
                raise AgheError("A fold holds an unlabelled node, or has one item in both its training and test rows.")
        return [Fold(train, test) for train, test in self.pairs]

    def _digest(self) -> str:
        return digest_of([[train.tolist(), test.tolist()] for train, test in self.pairs])


def labelled_only(nodes: Nodes, rows: np.ndarray) -> Nodes:
    """The same nodes, with labels on these `rows` alone."""
    assert nodes.labels
    no_label = 0 if nodes.labels.multilabel else -1
    values = np.full_like(nodes.labels.values, no_label)
    values[rows] = nodes.labels.values[rows]
    return replace(nodes, labels=Labels(nodes.labels.classes, values))


def sampled(nodes: Nodes, count: int, seed: int) -> Nodes:
    """The same nodes, with labels on `count` of them, drawn by `seed` from each class in proportion."""
    rows, ranks = _stratified_ranks(nodes, np.random.default_rng(seed), min_items=1)
    return labelled_only(nodes, rows[_evenly_spaced(ranks, count / len(rows))])


def with_validation(nodes: Nodes, fold: Fold, share: float) -> Fold:
    """The fold, with this `share` of its training nodes set aside for validation, unless it has some already."""
    if len(fold.validation):
        return fold
    (inner,) = HoldOut(share).split(labelled_only(nodes, fold.train), fold.seed)
    return replace(fold, train=inner.train, validation=inner.test)


def labelled_items(nodes: Nodes) -> int:
    """The number of items with a label. The nodes of a group are one item."""
    if nodes.labels is None:
        return 0
    return len(np.unique(nodes.items()[nodes.labels.known]))


def _are_rows(rows: np.ndarray, nodes: Nodes) -> bool:
    return rows.dtype.kind in "iu" and len(rows) > 0 and rows.min() >= 0 and rows.max() < len(nodes)


def _shares_item(nodes: Nodes, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `rows`, whether its item is also among `others`."""
    items = nodes.items()
    return np.isin(items[rows], items[others])


def _stratified_ranks(nodes: Nodes, rng: np.random.Generator, min_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled rows, and the rank of each one's item when the items are shuffled and lined up class by class.

    Dealing the ranks out in order gives stratified folds, however rare a class is.
    """
    assert nodes.labels
    rows = np.flatnonzero(nodes.labels.known)
    _, first_rows, item_of_row = np.unique(nodes.items()[rows], return_index=True, return_inverse=True)
    if len(first_rows) < min_items:
        raise AgheError(f"This split needs at least {min_items} labelled items, and there are {len(first_rows)}.")
    stratum_of_item = _strata(nodes.labels)[rows[first_rows]]
    lined_up = np.lexsort([rng.random(len(first_rows)), stratum_of_item])
    return rows, np.argsort(lined_up)[item_of_row]


def _evenly_spaced(ranks: np.ndarray, share: float) -> np.ndarray:
    """Marks that `share` of the ranks, at even steps."""
    return np.floor((ranks + 1) * share + 0.5) > np.floor(ranks * share + 0.5)


def _strata(labels: Labels) -> np.ndarray:
    """A node's class; of several, the rarest."""
    if not labels.multilabel:
        return labels.values
    rarest_first = np.argsort(labels.values.sum(axis=0), kind="stable")
    return labels.values[:, rarest_first].argmax(axis=1)

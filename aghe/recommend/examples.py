"""What a ranker learns from: lists of candidates, drawn by the same shortlists that serve requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aghe.compute.linalg import sample_rows
from aghe.graph.histories import Histories
from aghe.recommend.candidates import Query
from aghe.recommend.ranker import Ranker
from aghe.recommend.scorers import Shortlist
from aghe.recommend.users import Pairs

ABSENT = -1e4  # The score of padding.


@dataclass(frozen=True)
class Examples:
    """Lists of candidates, each with at least one that its user took.

    Attributes:
        names: Of the features.
        features: (lists, candidates, features) float16.
        present: (lists, candidates) bool, False for padding.
        hits: (lists, candidates) bool.
        hit_share: Of all the lists that were drawn, the share that had a hit and is here.
    """

    names: Sequence[str]
    features: np.ndarray
    present: np.ndarray
    hits: np.ndarray
    hit_share: float = 1.0

    def __len__(self) -> int:
        return len(self.hits)

    def sample(self, count: int, seed: int) -> "Examples":
        return self.take(sample_rows(len(self), seed, count))

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return replace(self, features=self.features[rows], present=self.present[rows], hits=self.hits[rows])

    def targets(self) -> np.ndarray:
        """(lists, candidates) A user with many hits counts for more than one with few, but not in proportion."""
        return (self.hits / np.sqrt(self.hits.sum(axis=1, keepdims=True))).astype(np.float32)

    def scores(self, ranker: Ranker) -> np.ndarray:
        """(lists, candidates), and very low for padding."""
        columns = self.features.reshape(-1, len(self.names)).T.astype(np.float32)
        return np.where(self.present, ranker.score_columns(columns).reshape(self.hits.shape), ABSENT)

    def discounted_gains(self, scores: np.ndarray) -> np.ndarray:
        """(lists,) How near the top `scores` (lists, candidates) put each list's hits."""
        ranked = np.take_along_axis(self.targets(), np.argsort(-scores, axis=1), axis=1)
        return ranked @ (1 / np.log2(np.arange(ranked.shape[1]) + 2))


@dataclass
class Collector:
    """Gathers the lists that have a hit."""

    drawn: int = 0
    names: list[str] = field(default_factory=list)
    pieces: list[Examples] = field(default_factory=list)

    def add(self, piece: Examples, drawn: int) -> None:
        self.drawn += drawn
        self.names += [name for name in piece.names if name not in self.names]
        self.pieces.append(piece)

    def examples(self) -> Examples:
        count = sum(map(len, self.pieces))
        shape = (count, max((piece.hits.shape[1] for piece in self.pieces), default=0))
        features = np.zeros((*shape, len(self.names)), np.float16)
        present, hits = np.zeros((2, *shape), bool)
        start = 0
        while self.pieces:
            piece = self.pieces.pop(0)
            place = (slice(start, start + len(piece)), slice(piece.hits.shape[1]))
            columns = slice(None) if piece.names == self.names else [self.names.index(name) for name in piece.names]
            features[(*place, columns)] = piece.features
            present[place] = piece.present
            hits[place] = piece.hits
            start += len(piece)
        return Examples(self.names, features, present, hits, count / max(1, self.drawn))


def examples_of(shortlist: Shortlist, query: Query, answers: Histories) -> Examples:
    """The lists for a query's users that hold one of their `answers`."""
    candidates, features = shortlist.describe(query)
    hits = Pairs.of(answers).find(candidates) >= 0
    rows = np.flatnonzero(hits.any(axis=1))
    columns = [np.broadcast_to(values, candidates.shape)[rows] for values in features.values()]
    return Examples(list(features), np.stack(columns, axis=-1, dtype=np.float16), candidates[rows] >= 0, hits[rows])

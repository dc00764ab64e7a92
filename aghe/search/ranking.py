"""Ranked lists as arrays, and as tables."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from aghe.errors import AgheError
from aghe.graph.graph import Nodes

NO_ROW = -1

# For each query, some item rows, as in a CSR matrix: those of query n are rows[starts[n] : starts[n + 1]].
RowLists = tuple[np.ndarray, np.ndarray]


class Ranking(NamedTuple):
    """Each query's items and their scores, both (queries, places). An empty place has NO_ROW and -inf."""

    rows: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, queries: int, places: int) -> "Ranking":
        return cls(np.full((queries, places), NO_ROW, np.int64), np.full((queries, places), -np.inf, np.float32))

    def lengths(self) -> np.ndarray:
        """The number of items that each query has, (queries,)."""
        return (self.rows != NO_ROW).sum(axis=1)

    def best(self, k: int) -> "Ranking":
        """Each query's `k` best items, best first. Of equal scores, the one in the earlier place wins."""
        scores = np.where(self.rows == NO_ROW, -np.inf, self.scores)
        places = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        queries = np.arange(len(scores))[:, None]
        scores = scores[queries, places]
        return Ranking(np.where(scores > -np.inf, self.rows[queries, places], NO_ROW), scores)

    def without(self, excluded: RowLists) -> "Ranking":
        """The same lists, with the places of each query's `excluded` rows emptied."""
        starts, rows = excluded
        if starts[0] == starts[-1]:
            return self
        # A pair of query and row is written as one number, so that all queries are looked up at once.
        queries = np.arange(len(self.rows), dtype=np.int64) << 32
        barred = np.sort(np.repeat(queries, np.diff(starts)) + rows[starts[0] : starts[-1]])
        listed = queries[:, None] + self.rows
        is_barred = barred.take(barred.searchsorted(listed), mode="clip") == listed
        return Ranking(np.where(is_barred, NO_ROW, self.rows), np.where(is_barred, -np.inf, self.scores))

    def put(self, queries: np.ndarray | slice, lists: "Ranking") -> None:
        """Overwrite the first places of those `queries` with the `lists`."""
        places = lists.rows.shape[1]
        self.rows[queries, :places] = lists.rows
        self.scores[queries, :places] = lists.scores


def take_lists(lists: RowLists, queries: np.ndarray) -> RowLists:
    """The lists of those `queries` alone."""
    starts, rows = lists
    sizes = starts[queries + 1] - starts[queries]
    new_starts = np.concatenate([[0], np.cumsum(sizes)])
    positions = np.arange(new_starts[-1]) + np.repeat(starts[queries] - new_starts[:-1], sizes)
    return new_starts, rows[positions]


def no_lists(queries: int) -> RowLists:
    """An empty list for each of that many `queries`."""
    return np.zeros(queries + 1, np.int64), np.zeros(0, np.int64)


def ranked(sources: pa.Array, targets: Nodes, rows: np.ndarray, scores: np.ndarray, **more: ArrayLike) -> pa.Table:
    """Lists as a table of source, target, rank, score and name. A place with a score of -inf is left out.

    Args:
        sources: The id of each query.
        targets: The nodes that are listed.
        rows: Their rows, best first, (queries, places).
        scores: (queries, places).
        more: Further columns, each of that shape, or broadcast to it.
    """
    filled = np.nonzero(scores > -np.inf)
    queries, places = filled
    columns = {
        "source": sources.take(queries),
        "target": targets.ids.take(rows[filled]),
        "rank": places + 1,
        "score": scores[filled],
        "name": targets.names.take(rows[filled]),
    }
    for name, values in more.items():
        columns[name] = np.broadcast_to(values, scores.shape)[filled]
    return pa.table(columns)


def checked_k(k: int) -> int:
    """`k`, if a list can have that length."""
    if k < 1:
        raise AgheError(f"-k must be 1 or more, not {k}.")
    return k

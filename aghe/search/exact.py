"""Exact top-k by inner product, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from aghe.search.ranking import NO_ROW, Ranking, RowLists

if TYPE_CHECKING:
    import torch

SCORES_AT_ONCE = 4_000_000
MIN_COMPILED_SCORES = 2 * SCORES_AT_ONCE  # Fewer are ranked before the compiled kernel has loaded.
MAX_COMPILED_K = 500
TILE = (512, 1024)  # Queries by items: it is still in the processor's cache when its best are picked.


def exact_search(
    queries: np.ndarray, items: np.ndarray, k: int, allowed: np.ndarray | None, excluded: RowLists
) -> Ranking:
    """Each query's best items, (queries, min(k, items)). Of equal scores the earlier row wins.

    Args:
        queries: (queries, width).
        items: (items, width).
        allowed: The items that any query may get, (items,). None allows all.
        excluded: The items that each query may not get.
    """
    k = min(k, len(items))
    result = Ranking.empty(len(queries), k)
    if k == 0:
        return result
    compiled = len(queries) * len(items) > MIN_COMPILED_SCORES and k <= MAX_COMPILED_K
    height, width = TILE if compiled else (max(1, SCORES_AT_ONCE // len(items)), len(items))

    starts, excluded_rows = excluded
    for first in range(0, len(queries), height):
        span = slice(first, first + height)
        batch = queries[span]
        tiles = _score_tiles(batch, items, width, allowed, (starts[first : first + height + 1], excluded_rows))
        rows, scores = _best_of_tiles(tiles, len(batch), k, batch.dtype) if compiled else top_k(next(tiles), k)
        result.put(span, Ranking(np.where(scores > -np.inf, rows, NO_ROW), scores))
    return result


def gpu_search(
    queries: np.ndarray,
    items: np.ndarray,
    k: int,
    allowed: np.ndarray | None,
    excluded: RowLists,
    device: "torch.device",
) -> Ranking:
    """As `exact_search`, on the `device`. Equal scores come in any order."""
    from aghe.compute.gpu import best_columns

    barred = np.zeros(0, np.int64) if allowed is None else np.flatnonzero(~allowed)
    most_excluded = int(np.diff(excluded[0]).max())
    rows, scores = zip(*best_columns(queries, items, k + most_excluded, barred, device), strict=True)
    return Ranking(np.concatenate(rows), np.concatenate(scores)).without(excluded).best(k)


def _score_tiles(
    queries: np.ndarray, items: np.ndarray, width: int, allowed: np.ndarray | None, excluded: RowLists
) -> Iterator[np.ndarray]:
    """The scores of `width` items at a time, (queries, width), with -inf for what a query may not get."""
    starts, rows = excluded
    excluded_rows = rows[starts[0] : starts[-1]]
    excluded_queries = np.repeat(np.arange(len(queries)), np.diff(starts))
    for first in range(0, len(items), width):
        span = slice(first, first + width)
        scores = queries @ items[span].T
        if allowed is not None:
            scores += np.where(allowed[span], np.float32(0), np.float32(-np.inf))
        in_tile = (excluded_rows >= span.start) & (excluded_rows < span.stop)
        scores[excluded_queries[in_tile], excluded_rows[in_tile] - first] = -np.inf
        yield scores


def top_k(scores: np.ndarray, k: int, compiled: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best `k` columns of `scores` and their values, best first. Of equal scores the earlier column wins.

    The `compiled` kernel is faster, but loading it takes longer than a small job does.
    """
    k = min(k, scores.shape[1])
    if compiled and k <= MAX_COMPILED_K:
        return _best_of_tiles([np.ascontiguousarray(scores)], len(scores), k, scores.dtype)
    columns = np.empty((len(scores), k), np.int64)
    for row, own in enumerate(scores):
        kth_best = np.partition(own, -k)[-k]
        contenders = np.flatnonzero(own >= kth_best)
        columns[row] = contenders[np.argsort(-own[contenders], kind="stable")[:k]]
    return columns, np.take_along_axis(scores, columns, axis=1)


def _best_of_tiles(tiles: Iterable[np.ndarray], rows: int, k: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` of the matrix that the `tiles` make side by side."""
    from aghe.search.select import keep_best

    columns = np.zeros((rows, k), np.int64)
    values = np.full((rows, k), -np.inf, dtype)
    first_column = 0
    for tile in tiles:
        keep_best(tile, first_column, columns, values)
        first_column += tile.shape[1]
    return columns, values

"""Exact top-k, a tile of scores at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from aghe.compute.runtime import Runtime, gpu_for

SCORES_AT_ONCE = 4_000_000
TILE = (512, 1024)  # Queries by items: it is still in the processor's cache when its best are picked.
MAX_COMPILED_K = 500

Best = tuple[np.ndarray, np.ndarray]


def top_k(scores: np.ndarray, k: int, compiled: bool = False) -> Best:
    """Each row's best columns and their scores, best first. Of equal scores the earlier column wins.

    The `compiled` kernel is faster, but loading it takes longer than a small job does.
    """
    k = min(k, scores.shape[1])
    if compiled and k <= MAX_COMPILED_K:
        return _best_of([np.ascontiguousarray(scores)], len(scores), k, scores.dtype)
    columns = np.empty((len(scores), k), np.int64)
    for row, own in enumerate(scores):
        good = np.flatnonzero(own >= np.partition(own, -k)[-k])
        columns[row] = good[np.argsort(-own[good], kind="stable")[:k]]
    return columns, np.take_along_axis(scores, columns, axis=1)


def _best_of(tiles: Iterable[np.ndarray], rows: int, k: int, dtype: np.dtype) -> Best:
    from aghe.search.select import keep_best

    columns, values, first = np.zeros((rows, k), np.int64), np.full((rows, k), -np.inf, dtype), 0
    for tile in tiles:
        keep_best(tile, first, columns, values)
        first += tile.shape[1]
    return columns, values


def nearest(
    queries: np.ndarray, items: np.ndarray, k: int, barred: np.ndarray, skip_own: bool, runtime: Runtime
) -> Iterator[Best]:
    """By dot product, for a batch of queries at a time. `barred` is sorted. With `skip_own`, query n is item n."""
    if device := gpu_for(len(queries) * items.size):
        from aghe.compute.gpu import best_columns

        return best_columns(queries, items, k, barred, skip_own, device)
    compiled = len(queries) * len(items) > 2 * SCORES_AT_ONCE and k <= MAX_COMPILED_K
    height, width = TILE if compiled else (max(1, SCORES_AT_ONCE // len(items)), len(items))

    def best(start: int) -> Best:
        own = queries[start : start + height]

        def tiles() -> Iterator[np.ndarray]:
            for first in range(0, len(items), width):
                scores = own @ items[first : first + width].T
                scores[:, barred[slice(*barred.searchsorted([first, first + width]))] - first] = -np.inf
                if skip_own:
                    np.fill_diagonal(scores[max(0, first - start) :, max(0, start - first) :], -np.inf)
                yield scores

        return _best_of(tiles(), len(own), min(k, len(items)), own.dtype) if compiled else top_k(next(tiles()), k)

    return runtime.map(best, range(0, len(queries), height))

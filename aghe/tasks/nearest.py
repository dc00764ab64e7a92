"""Exact top-k, a block of scores at a time."""

from collections.abc import Iterator

import numpy as np

SCORES_AT_ONCE = 4_000_000


def top_k(scores: np.ndarray, k: int, compiled: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best columns and their scores, best first. Of equal scores the earlier column wins.

    The `compiled` kernel is faster, but loading it takes longer than a small job does.
    """
    k = min(k, scores.shape[1])
    if compiled and k <= 500:
        from aghe.tasks.select import select

        return select(np.ascontiguousarray(scores), k)
    columns = np.empty((len(scores), k), np.int64)
    for row, own in enumerate(scores):
        good = np.flatnonzero(own >= np.partition(own, -k)[-k])
        columns[row] = good[np.argsort(-own[good], kind="stable")[:k]]
    return columns, np.take_along_axis(scores, columns, axis=1)


def nearest(
    queries: np.ndarray, items: np.ndarray, k: int, barred: np.ndarray, skip_own: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """By dot product, for a batch of queries at a time. With `skip_own`, query n is item n."""
    size = max(64, SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), size):
        scores = queries[start : start + size] @ items.T
        scores[:, barred] = -np.inf
        if skip_own:
            np.fill_diagonal(scores[:, start:], -np.inf)
        yield top_k(scores, k, compiled=len(queries) * len(items) > 2 * SCORES_AT_ONCE)

"""Kernels over rows of scores. Each does in one or two passes what numpy does in seven."""

import numba
import numpy as np
from numba.extending import register_jitable


@register_jitable
def compress(scores: np.ndarray) -> np.ndarray:
    """Like a logarithm for large scores, which sparse signals have, but quick."""
    return scores / np.sqrt(np.float32(1) + np.abs(scores))


@numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
def standardised(scores: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """The `pool` columns, with each row's mean 0 and deviation 1."""
    result = np.empty((len(scores), len(pool)), np.float32)
    for row in range(len(scores)):
        source, own, total, squares = scores[row], result[row], 0.0, np.float32(0)
        for index in range(len(pool)):
            own[index] = source[np.uint32(pool[index])]
        for index in range(len(own)):
            total += own[index]
        mean = np.float32(total / len(own))
        for index in range(len(own)):
            squares += (own[index] - mean) ** 2
        spread = np.sqrt(squares / len(own))
        scale = np.float32(1 / spread if spread > 1e-9 else 0)
        for index in range(len(own)):
            own[index] = (own[index] - mean) * scale
    return result


@numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
def add_weighted(total: np.ndarray, scores: np.ndarray, plain: np.float32, damped: np.float32) -> None:
    """A single row of `scores` serves all rows of `total`."""
    for row in range(len(total)):
        own, into = scores[row % len(scores)], total[row]
        for index in range(len(into)):
            into[index] += plain * own[index] + damped * compress(own[index])

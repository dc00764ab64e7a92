"""Weighted means over neighbours, one hop at a time."""

from collections.abc import Iterable, Sequence

import numba
import numpy as np
from scipy.sparse import csr_array

from aghe.block import Block


def neighbour_mean(sources: Iterable[tuple[csr_array, Block]], own: Block | None = None) -> Block:
    """The mean of the present rows that any of the matrices point at, and of the node's `own` row."""
    sums, weights = (None, None) if own is None else (own.values.copy(), own.present.astype(np.float32))
    for matrix, block in sources:
        if sums is None or weights is None:
            sums = np.zeros((matrix.shape[0], block.values.shape[1]), np.float32)
            weights = np.zeros(matrix.shape[0], np.float32)
        _accumulate(
            matrix.indptr, matrix.indices, matrix.data, _frozen(block.values), _frozen(block.present), sums, weights
        )
    assert sums is not None and weights is not None
    present = weights > 0
    sums /= np.where(present, weights, 1)[:, None]
    return Block(sums, present)


def along(matrices: Sequence[csr_array], block: Block) -> Block:
    """Carry a block from the end of a metapath to its start, right to left, so no product of matrices is formed."""
    for matrix in reversed(matrices):
        block = neighbour_mean([(matrix, block)])
    return block


def _frozen(values: np.ndarray) -> np.ndarray:
    # numba would compile once for memory-mapped arrays and again for writable ones.
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


@numba.njit(parallel=True, fastmath=True, cache=True)
def _accumulate(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    present: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    # Hubs come first in most tables, so runs of rows are dealt out in turn to balance the threads.
    run, hands = 16, 256
    for hand in numba.prange(hands):
        for first in range(hand * run, len(sums), hands * run):
            for row in range(first, min(first + run, len(sums))):
                total, into = 0.0, sums[row]
                for entry in range(starts[row], starts[row + 1]):
                    if present[columns[entry]]:
                        weight, other = weights[entry], values[columns[entry]]
                        total += weight
                        for index in range(len(into)):
                            into[index] += weight * other[index]
                totals[row] += total

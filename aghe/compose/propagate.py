"""Weighted means over neighbours, one hop at a time."""

from collections.abc import Sequence

import numba
import numpy as np
from scipy.sparse import csr_array

from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import gpu_for

PEER_DOUBT = 2.0  # A mean over peers is shrunk as if this much weight stood at zero beside it.


def neighbour_mean(sources: Sequence[tuple[csr_array, MaskedMatrix]], own: MaskedMatrix | None = None) -> MaskedMatrix:
    """The mean of the present rows that any of the matrices point at, and of the node's `own` row."""
    if own is None:
        sums, weights = _zeros(sources[0][0].shape[0], sources[0][1].values.shape[1])
    else:
        sums, weights = own.values.copy(), own.present.astype(np.float32)
    for number, (matrix, block) in enumerate(sources, start=1):
        _add(matrix, block, sums, weights, divide=number == len(sources))
    return MaskedMatrix(sums, weights > 0)


def peer_mean(
    direct: Sequence[csr_array], shared: Sequence[tuple[csr_array, csr_array]], values: np.ndarray
) -> MaskedMatrix:
    """The mean over a node's peers: those it links to `direct`ly, and the others at each neighbour that it shares.

    `shared` has each relation there and back. The node itself is left out, or a lone film would be its own peer.
    """
    everyone = MaskedMatrix(values, np.ones(len(values), bool))
    sums, weights = _zeros(*values.shape)
    for matrix in direct:
        _add(matrix, everyone, sums, weights)
    returning = np.zeros(len(values), np.float32)
    for there, back in shared:
        pooled, sizes = _zeros(back.shape[0], values.shape[1])
        _add(back, everyone, pooled, sizes)
        share = 1 / np.maximum(sizes, 1)
        pooled *= share[:, None]
        _add(there, MaskedMatrix(pooled, sizes > 0), sums, np.zeros_like(weights))
        weights += there @ (sizes * share)
        returning += there.power(2) @ share
    weights = np.maximum(weights - returning, 0)
    for start in range(0, len(values), 65_536):
        span = slice(start, start + 65_536)
        sums[span] -= returning[span, None] * values[span]
    sums *= ((weights > 1e-4) / (weights + PEER_DOUBT))[:, None]
    return MaskedMatrix(sums, weights > 1e-4)


def _zeros(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((rows, width), np.float32), np.zeros(rows, np.float32)


def _add(matrix: csr_array, block: MaskedMatrix, sums: np.ndarray, weights: np.ndarray, divide: bool = False) -> None:
    """With `divide`, the sums become means, while each row is still in the processor's cache."""
    if device := gpu_for(matrix.nnz * sums.shape[1]):
        from aghe.compute.gpu import add_product

        add_product(matrix, block.values, sums, device)
        weights += matrix @ block.present
        sums /= np.where(divide & (weights > 0), weights, 1)[:, None]
    else:
        values, present = _frozen(block.values), _frozen(block.present)
        _accumulate(matrix.indptr, matrix.indices, matrix.data, values, present, sums, weights, divide)


def along(matrices: Sequence[csr_array], block: MaskedMatrix) -> MaskedMatrix:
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
    divide: bool,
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
                if divide and totals[row] > 0:
                    scale = np.float32(1) / totals[row]
                    for index in range(len(into)):
                        into[index] *= scale

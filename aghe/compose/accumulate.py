"""The kernel behind `propagate`: a sparse matrix times a dense one with missing rows."""

import numba
import numpy as np
from scipy.sparse import csr_array

from aghe.compute.matrix import MaskedMatrix

# Hubs come first in most tables, so short runs of rows are dealt out to the tasks in turn, to balance the threads.
RUN = 16
TASKS = 256


def accumulate(
    adjacency: csr_array, neighbours: MaskedMatrix, sums: np.ndarray, totals: np.ndarray, then_divide: bool
) -> None:
    """Add each node's present neighbours to its row of `sums`, and their weights to `totals`.

    Args:
        adjacency: The weights, (nodes, neighbours).
        neighbours: Their values, (neighbours, width).
        sums: (nodes, width), changed in place.
        totals: (nodes,), changed in place.
        then_divide: Whether each row of `sums` is then divided by its total.
    """
    values = _read_only(neighbours.values)
    present = _read_only(neighbours.present)
    _accumulate(adjacency.indptr, adjacency.indices, adjacency.data, values, present, sums, totals, then_divide)


def _read_only(values: np.ndarray) -> np.ndarray:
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
    then_divide: bool,
) -> None:
    for task in numba.prange(TASKS):
        for first in range(task * RUN, len(sums), TASKS * RUN):
            for row in range(first, min(first + RUN, len(sums))):
                total = 0.0
                row_sum = sums[row]
                for entry in range(starts[row], starts[row + 1]):
                    if present[columns[entry]]:
                        weight = weights[entry]
                        neighbour = values[columns[entry]]
                        total += weight
                        for index in range(len(row_sum)):
                            row_sum[index] += weight * neighbour[index]
                totals[row] += total
                if then_divide and totals[row] > 0:
                    scale = np.float32(1) / totals[row]
                    for index in range(len(row_sum)):
                        row_sum[index] *= scale

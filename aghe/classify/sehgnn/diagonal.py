"""The diagonal of a product of sparse matrices, without forming the product."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

ENTRIES_AT_ONCE = 20_000_000


def product_diagonal(matrices: Sequence[csr_array]) -> np.ndarray:
    """The diagonal, (nodes,), of the product of `matrices`, which is (nodes, nodes).

    The product is cut into L R where those two are sparsest. Its diagonal is then rowsum(L * R.T).
    """
    if len(matrices) == 1:
        return matrices[0].diagonal()
    transposed = [matrix.T.tocsr() for matrix in reversed(matrices)]
    cuts = [(matrices[:cut], transposed[: len(matrices) - cut]) for cut in range(1, len(matrices))]
    left, right = min(cuts, key=lambda halves: sum(_row_sizes(half).sum() for half in halves))

    count = matrices[0].shape[0]
    batch_of_row = np.cumsum(_row_sizes(left) + _row_sizes(right)) // ENTRIES_AT_ONCE
    diagonal = np.zeros(count)
    for rows in np.split(np.arange(count), np.flatnonzero(np.diff(batch_of_row)) + 1):
        diagonal[rows] = (_product_rows(left, rows) * _product_rows(right, rows)).sum(axis=1)
    return diagonal


def _row_sizes(matrices: Sequence[csr_array]) -> np.ndarray:
    """An upper bound on the number of entries in each row of the product."""
    columns = matrices[-1].shape[1]
    sizes = np.ones(columns)
    for matrix in reversed(matrices):
        sizes = (matrix != 0) @ sizes
    return np.minimum(sizes, columns)


def _product_rows(matrices: Sequence[csr_array], rows: np.ndarray) -> csr_array:
    product = matrices[0][rows]
    for matrix in matrices[1:]:
        product = product @ matrix
    return product

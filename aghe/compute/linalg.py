"""Centring, scaling, kernels and principal axes."""

from typing import Any

import numpy as np

FIT_ROWS = 50_000  # Means and axes settle long before this many rows.
EXACT_WIDTH = 2500


def sample_rows(count: int, seed: int, limit: int = FIT_ROWS) -> np.ndarray:
    """Up to `limit` of `count` row numbers, drawn with `seed`, in order."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean row of `values`, and the factor that makes their total variance 1: 0 where all rows are alike."""
    if not values.size:
        return np.zeros(values.shape[1], np.float32), 0.0
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = values - mean
    variance = float(np.einsum("ij,ij->i", centred, centred).mean(dtype=np.float64))
    # Rounding noise must not be blown up into a feature.
    varies = variance > 1e-11 * float(mean @ mean)
    scale = variance**-0.5 if varies else 0.0
    return mean, scale


def add_scaled(into: np.ndarray, factor: float, values: np.ndarray) -> None:
    """`into += factor * values`, in pieces, so that no second matrix of that size is made."""
    for start in range(0, len(into), FIT_ROWS):
        into[start : start + FIT_ROWS] += np.float32(factor) * values[start : start + FIT_ROWS]


def unit_rows(values: np.ndarray) -> np.ndarray:
    """`values`, (rows, width), with each row scaled to length 1. A row of zeros stays so."""
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def mean_of_runs(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(runs, width): the mean of each run of rows of `values`. `sizes` has their lengths, and none is 0."""
    starts = np.cumsum(sizes) - sizes
    return np.add.reduceat(values, starts) / sizes[:, None].astype(np.float32)


def rbf(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    kernel = left @ right.T
    kernel *= 2
    kernel -= np.einsum("ij,ij->i", left, left)[:, None]
    kernel -= np.einsum("ij,ij->i", right, right)
    kernel *= gamma
    return np.exp(kernel, out=kernel)


def row_normalised(matrix: Any) -> Any:
    """A float64 copy of the CSR `matrix` in which each row that has entries sums to 1."""
    precise = matrix.astype(np.float64)
    precise.data /= np.repeat(precise.sum(axis=1), np.diff(precise.indptr))
    return precise


def principal_axes(values: Any, count: int, seed: int) -> np.ndarray:
    """The top right singular vectors, as columns: (width, up to `count`).

    Args:
        values: (rows, width), dense or sparse. It is not centred here.
        count: How many axes are wanted.
        seed: For the randomised method, which a wide matrix gets.
    """
    count = min(count, *values.shape)
    if values.shape[1] <= min(EXACT_WIDTH, 4 * values.shape[0]):
        products = values.T @ values
        dense = products if isinstance(products, np.ndarray) else products.toarray()
        _, weakest_first = np.linalg.eigh(dense.astype(np.float64))
        axes = weakest_first[:, ::-1][:, :count]
    else:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(values, count, n_iter=4, random_state=seed)[2].T
    # An axis's sign is arbitrary; fixing it makes runs comparable.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return (axes * signs).astype(np.float32)

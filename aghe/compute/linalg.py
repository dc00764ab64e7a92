"""Centring, scaling, kernels and principal axes."""

from typing import Any

import numpy as np

FIT_ROWS = 50_000  # Means and axes settle long before this many rows.
EXACT_WIDTH = 2500


def sample_rows(count: int, seed: int, limit: int = FIT_ROWS) -> np.ndarray:
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean, and the factor that makes the total variance 1. It is 0 where all rows are alike."""
    if not values.size:
        return np.zeros(values.shape[1], np.float32), 0.0
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = values - mean
    variance = float(np.einsum("ij,ij->i", centred, centred).mean(dtype=np.float64))
    # Rounding noise must not be blown up into a feature.
    return mean, variance**-0.5 if variance > 1e-11 * float(mean @ mean) else 0.0


def add_scaled(into: np.ndarray, factor: float, values: np.ndarray) -> None:
    """In pieces, so that no second matrix of that size is made."""
    for start in range(0, len(into), FIT_ROWS):
        into[start : start + FIT_ROWS] += np.float32(factor) * values[start : start + FIT_ROWS]


def unit_rows(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def rbf(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    kernel = left @ right.T
    kernel *= 2
    kernel -= np.einsum("ij,ij->i", left, left)[:, None]
    kernel -= np.einsum("ij,ij->i", right, right)
    kernel *= gamma
    return np.exp(kernel, out=kernel)


def row_normalised(matrix: Any) -> Any:
    precise = matrix.astype(np.float64)
    precise.data /= np.repeat(precise.sum(axis=1), np.diff(precise.indptr))
    return precise


def principal_axes(values: Any, count: int, seed: int) -> np.ndarray:
    """Up to `count` top right singular vectors, as columns. `values` may be sparse, and is not centred here."""
    count = min(count, *values.shape)
    if values.shape[1] <= min(EXACT_WIDTH, 4 * values.shape[0]):
        products = values.T @ values
        dense = products if isinstance(products, np.ndarray) else products.toarray()
        axes = np.linalg.eigh(dense.astype(np.float64))[1][:, ::-1][:, :count]
    else:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(values, count, n_iter=4, random_state=seed)[2].T
    # An axis's sign is arbitrary; fixing it makes runs comparable.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return (axes * signs).astype(np.float32)

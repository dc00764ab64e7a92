"""Places on a plane for vectors: neighbours pull together and random pairs push apart, as in UMAP.

Points are complex numbers, so that both coordinates move in one operation.
"""

import numpy as np

from aghe.compute.linalg import principal_axes

EPOCHS = 150
PUSHES_PER_NEIGHBOUR = 3


def lay_out(vectors: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Coordinates (items, 2) from 0 to 1 for `vectors` (items, width). `neighbours` (items, k) has the nearest rows."""
    rng = np.random.default_rng(0)
    count = len(vectors)
    points = _principal_plane(vectors) + rng.normal(0, 0.01, count)
    for rate in np.linspace(0.25, 0.01, EPOCHS):
        strangers = rng.integers(count, size=(count, PUSHES_PER_NEIGHBOUR * neighbours.shape[1]))
        points += rate * (_attraction(points, neighbours) + _repulsion(points, strangers))
    plane = np.column_stack([points.real, points.imag])
    plane -= plane.min(axis=0)
    return plane / np.maximum(plane.max(axis=0), 1e-9)


def _principal_plane(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    projected = centred @ principal_axes(centred, 2, 0)
    # Vectors of rank below two have fewer axes.
    plane = np.pad(projected, [(0, 0), (0, 2)])[:, :2]
    return (plane[:, 0] + 1j * plane[:, 1]) * 5 / (plane.std() or 1)


def _attraction(points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The total pull on each point. A point and its neighbour pull each other equally."""
    count = len(points)
    own = np.repeat(np.arange(count), neighbours.shape[1])
    near = neighbours.ravel()
    gaps = points[near] - points[own]
    pulls = 2 * gaps / (1 + np.abs(gaps) ** 2)
    return _sum_by_row(own, pulls, count) - _sum_by_row(near, pulls, count)


def _repulsion(points: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    """The total push on each point from its `strangers` (items, pushes)."""
    gaps = points[:, None] - points[strangers]
    squares = np.abs(gaps) ** 2
    return (4 * gaps / ((0.1 + squares) * (1 + squares))).sum(axis=1)


def _sum_by_row(rows: np.ndarray, forces: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(rows, forces.real, count) + 1j * np.bincount(rows, forces.imag, count)

"""Places on a plane for vectors: neighbours pull together and random pairs push apart, as in UMAP."""

import numpy as np

from aghe.compute.linalg import principal_axes

EPOCHS = 150
PUSHES = 3


def lay_out(vectors: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Coordinates from 0 to 1. `neighbours` has each row's nearest rows."""
    count, rng = len(vectors), np.random.default_rng(0)
    centred = vectors - vectors.mean(axis=0)
    start = np.pad(centred @ principal_axes(centred, 2, 0), [(0, 0), (0, 2)])
    # As complex numbers, both coordinates move in one operation.
    points = (start[:, 0] + 1j * start[:, 1]) * 5 / (start[:, :2].std() or 1) + rng.normal(0, 0.01, count)
    own, near = np.repeat(np.arange(count), neighbours.shape[1]), neighbours.ravel()

    def total(rows: np.ndarray, forces: np.ndarray) -> np.ndarray:
        return np.bincount(rows, forces.real, count) + 1j * np.bincount(rows, forces.imag, count)

    for rate in np.linspace(0.25, 0.01, EPOCHS):
        gaps = points[near] - points[own]
        pulls = 2 * gaps / (1 + np.abs(gaps) ** 2)
        gaps = points[:, None] - points[rng.integers(count, size=(count, PUSHES * neighbours.shape[1]))]
        squares = np.abs(gaps) ** 2
        points += rate * (
            total(own, pulls) - total(near, pulls) + (4 * gaps / ((0.1 + squares) * (1 + squares))).sum(axis=1)
        )
    plane = np.column_stack([points.real, points.imag])
    plane -= plane.min(axis=0)
    return plane / np.maximum(plane.max(axis=0), 1e-9)

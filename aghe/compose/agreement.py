"""The directions on which a node's modalities agree, by regularised canonical correlation.

What a poster and a plot both say is mostly what the item is; what only one says is often its style or noise.
"""

from collections.abc import Mapping

import numpy as np

from aghe.compute.linalg import sample_rows

MIN_WIDTH = 16  # A few numbers or categories are too narrow to be a view.
DIRECTIONS = 128


def fit_agreement(views: Mapping[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """A projection for each centred view. The sum of the projected views is their agreement."""
    rows = sample_rows(len(next(iter(views.values()))), seed)
    whitenings = []
    for values in views.values():
        spread, axes = np.linalg.eigh(values[rows].T @ values[rows] / len(rows))
        whitenings.append(axes / np.sqrt(np.maximum(spread, 0) + spread.mean() + 1e-12))
    joined = np.hstack([values[rows] @ whitening for values, whitening in zip(views.values(), whitenings, strict=True)])
    owner = np.repeat(np.arange(len(views)), [len(whitening) for whitening in whitenings])
    strength, directions = np.linalg.eigh(joined.T @ joined / len(rows) * (owner[:, None] != owner))
    weighted = directions[:, -DIRECTIONS:] * np.maximum(strength[-DIRECTIONS:], 0)
    return {
        name: whitening @ weighted[owner == number]
        for number, (name, whitening) in enumerate(zip(views, whitenings, strict=True))
    }

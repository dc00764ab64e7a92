"""The directions on which a node's modalities agree, by regularised canonical correlation.

What a poster and a plot both say is mostly what the item is; what only one says is often its style or noise.
"""

from collections.abc import Mapping

import numpy as np

from aghe.compute.linalg import sample_rows

MIN_WIDTH = 16  # A few numbers or categories are too narrow to be a view.
DIRECTIONS = 128


def fit_agreement(views: Mapping[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """A projection for each view, (its width, up to DIRECTIONS). The sum of the projected views is their agreement.

    Args:
        views: Centred matrices, each (nodes, its width), by name.
        seed: Samples the nodes where they are many.
    """
    matrices = list(views.values())
    rows = sample_rows(len(matrices[0]), seed)
    whitenings = [_whitening(values, rows) for values in matrices]
    whitened = np.hstack([values[rows] @ whitening for values, whitening in zip(matrices, whitenings, strict=True)])

    # Only covariance between columns of different views is agreement.
    view_of_column = np.repeat(np.arange(len(views)), [len(whitening) for whitening in whitenings])
    covariance = whitened.T @ whitened / len(rows)
    strengths, directions = np.linalg.eigh(covariance * (view_of_column[:, None] != view_of_column))

    strongest = directions[:, -DIRECTIONS:] * np.maximum(strengths[-DIRECTIONS:], 0)
    return {name: whitenings[number] @ strongest[view_of_column == number] for number, name in enumerate(views)}


def _whitening(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A (width, width) matrix that evens out the variances. Their mean is added to each, so noise is not blown up."""
    variances, axes = np.linalg.eigh(values[rows].T @ values[rows] / len(rows))
    return axes / np.sqrt(np.maximum(variances, 0) + variances.mean() + 1e-12)

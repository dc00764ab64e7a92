"""Standardising a matrix some of whose rows are missing."""

from dataclasses import dataclass

import numpy as np

from aghe.compute.linalg import centre_and_scale, sample_rows
from aghe.compute.matrix import MaskedMatrix


@dataclass(frozen=True)
class Scaler:
    """Subtracts `mean` (columns,) and multiplies by `scale`: one factor for all columns, so that angles are kept."""

    mean: np.ndarray
    scale: float

    @classmethod
    def fit(cls, matrix: MaskedMatrix, seed: int) -> "Scaler":
        """The scaler that gives the present rows a total variance of 1. `seed` samples them where they are many."""
        present = np.flatnonzero(matrix.present)
        sample = present[sample_rows(len(present), seed)]
        return cls(*centre_and_scale(matrix.values[sample]))

    def transform(self, matrix: MaskedMatrix, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A standardised copy of those `rows`, (rows, columns). A missing row stands at the mean, which is zero."""
        values = matrix.values[rows] - self.mean
        values *= matrix.present[rows, None] * np.float32(self.scale)
        return values


def standardised(matrix: MaskedMatrix, seed: int) -> np.ndarray:
    """`Scaler.fit` and `transform` in one step, for a scaler that need not be kept."""
    return Scaler.fit(matrix, seed).transform(matrix)

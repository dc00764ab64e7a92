"""The Nyström approximation of an RBF kernel (Williams and Seeger 2001)."""

from dataclasses import dataclass

import numpy as np

from aghe.compute.linalg import rbf, sample_rows


@dataclass(frozen=True)
class NystromBasis:
    """Describes a row by its kernel values with a few `landmarks`, (landmarks, columns)."""

    landmarks: np.ndarray
    gamma: float

    @classmethod
    def fit(cls, values: np.ndarray, count: int, gamma: float, seed: int) -> "NystromBasis":
        """Draw up to `count` rows of `values` as landmarks. The kernel is exp(-gamma * squared distance)."""
        return cls(values[sample_rows(len(values), seed, count)], gamma)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """The kernel between `values` (rows, columns) and the landmarks, (rows, landmarks)."""
        return rbf(values, self.landmarks, self.gamma)

    def gram(self) -> np.ndarray:
        """The kernel among the landmarks, (landmarks, landmarks), in double precision."""
        precise = self.landmarks.astype(np.float64)
        return rbf(precise, precise, self.gamma)

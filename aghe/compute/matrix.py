"""A matrix with a row for each node, some of which may be missing."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class MaskedMatrix:
    """A row that is not `present` is all zeros, and takes no part in any mean."""

    values: np.ndarray
    present: np.ndarray

    @classmethod
    def spread(cls, values: np.ndarray, present: np.ndarray) -> "MaskedMatrix":
        """From the values of the present rows alone."""
        full = np.zeros((len(present), values.shape[1]), np.float32)
        full[present] = values
        return cls(full, present)

    def save(self, stem: Path) -> None:
        np.save(f"{stem}.npy", self.values)
        np.save(f"{stem}.present.npy", self.present)

    @classmethod
    def load(cls, stem: Path) -> "MaskedMatrix":
        return cls(np.asarray(np.load(f"{stem}.npy", mmap_mode="r")), np.load(f"{stem}.present.npy"))

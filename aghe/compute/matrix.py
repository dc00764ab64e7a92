"""A matrix with a row for each node, some of which may be missing."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class MaskedMatrix:
    """A row that is not `present` is all zeros, and takes no part in any mean."""

    values: np.ndarray  # (rows, width), float32.
    present: np.ndarray  # (rows,), bool.

    @classmethod
    def spread(cls, values: np.ndarray, present: np.ndarray) -> "MaskedMatrix":
        """From the `values` of just the rows that `present` marks."""
        full = np.zeros((len(present), values.shape[1]), np.float32)
        full[present] = values
        return cls(full, present)

    def save(self, stem: Path) -> None:
        """Write two .npy files whose names begin with `stem`."""
        np.save(f"{stem}.npy", self.values)
        np.save(f"{stem}.present.npy", self.present)

    @classmethod
    def load(cls, stem: Path) -> "MaskedMatrix":
        """What `save` wrote at `stem`. The values are mapped, read-only, and not copied into memory."""
        return cls(np.asarray(np.load(f"{stem}.npy", mmap_mode="r")), np.load(f"{stem}.present.npy"))

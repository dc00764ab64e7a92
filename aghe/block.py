"""A matrix with a row for each node, some of which may be missing; and fitted state on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from aghe.files import read_json, write_json

State = dict[str, Any]  # Arrays, and whatever JSON can hold.


@dataclass(frozen=True)
class Block:
    """A row that is not `present` is all zeros, and takes no part in any mean."""

    values: np.ndarray
    present: np.ndarray

    @classmethod
    def spread(cls, values: np.ndarray, present: np.ndarray) -> "Block":
        """From the values of the present rows alone."""
        full = np.zeros((len(present), values.shape[1]), np.float32)
        full[present] = values
        return cls(full, present)

    def save(self, stem: Path) -> None:
        np.save(f"{stem}.npy", self.values)
        np.save(f"{stem}.present.npy", self.present)

    @classmethod
    def load(cls, stem: Path) -> "Block":
        return cls(np.asarray(np.load(f"{stem}.npy", mmap_mode="r")), np.load(f"{stem}.present.npy"))


def save_state(state: State, stem: Path) -> None:
    arrays = {name: np.ascontiguousarray(value) for name, value in state.items() if isinstance(value, np.ndarray)}
    safetensors.numpy.save_file(arrays, f"{stem}.safetensors")
    write_json(Path(f"{stem}.json"), {name: value for name, value in state.items() if name not in arrays})


def load_state(stem: Path) -> State:
    return {**safetensors.numpy.load_file(f"{stem}.safetensors"), **read_json(Path(f"{stem}.json"))}

"""A matrix with a row for each node, some of which may be missing; and fitted state on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from aghe.files import read_json, write_json

State = dict[str, Any]  # Dense and sparse arrays, and whatever JSON can hold.
SPARSE_PARTS = ("data", "indices", "indptr")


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
    arrays, plain, shapes = {}, {}, {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value)
        elif hasattr(value, "tocsr"):
            matrix, shapes[name] = value.tocsr(), value.shape
            arrays |= {f"{name}/{part}": np.ascontiguousarray(getattr(matrix, part)) for part in SPARSE_PARTS}
        else:
            plain[name] = value
    safetensors.numpy.save_file(arrays, f"{stem}.safetensors")
    write_json(
        Path(f"{stem}.json"),
        {"values": plain, "sparse": {name: list(map(int, shape)) for name, shape in shapes.items()}},
    )


def load_state(stem: Path) -> State:
    state, saved = safetensors.numpy.load_file(f"{stem}.safetensors"), read_json(Path(f"{stem}.json"))
    for name, shape in saved["sparse"].items():
        from scipy.sparse import csr_array

        state[name] = csr_array(tuple(state.pop(f"{name}/{part}") for part in SPARSE_PARTS), shape=shape)
    return state | saved["values"]

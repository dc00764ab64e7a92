"""Fitted state on disk: arrays as safetensors, and the rest as JSON."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from aghe.io.files import read_json, write_json

State = dict[str, Any]  # Dense and sparse arrays, and whatever JSON can hold.
SPARSE_PARTS = ("data", "indices", "indptr")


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
    try:
        safetensors.numpy.save_file(arrays, f"{stem}.safetensors")
    except safetensors.SafetensorError as error:  # It has no other error for a full disk.
        raise OSError(f"{stem}.safetensors cannot be written: {error}") from None
    write_json(
        Path(f"{stem}.json"),
        {"values": plain, "sparse": {name: list(map(int, shape)) for name, shape in shapes.items()}},
    )


def load_state(stem: Path) -> State:
    """The state that `save_state` wrote to the two files whose names begin with `stem`."""
    state: State = safetensors.numpy.load_file(f"{stem}.safetensors")
    saved = read_json(Path(f"{stem}.json"))
    for name, shape in saved["sparse"].items():
        from scipy.sparse import csr_array

        parts = tuple(state.pop(f"{name}/{part}") for part in SPARSE_PARTS)
        state[name] = csr_array(parts, shape=shape)
    return state | saved["values"]

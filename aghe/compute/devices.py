"""Choosing the device that torch works on."""

import ctypes.util
import sys
from functools import cache
from typing import TYPE_CHECKING

from aghe.errors import AgheError

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda", "mps")


def choose_device(name: str) -> "torch.device":
    """The device that `name`, one of `DEVICES`, stands for here. "auto" prefers a GPU."""
    import torch

    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(device for device, found in usable.items() if found))
    if not usable[name]:
        raise AgheError(f"torch finds no {name} device on this machine. Use --device cpu or auto.")
    return torch.device(name)


@cache
def has_cuda_driver() -> bool:
    """Whether NVIDIA's driver is installed. Asking torch would cost two seconds on every machine that has no GPU."""
    return bool(ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda"))

"""Choosing the device that torch works on."""

import ctypes.util
import logging
import sys
from functools import cache
from typing import TYPE_CHECKING

from aghe.errors import AgheError

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda", "mps")


log = logging.getLogger(__name__)


def choose_device(name: str) -> "torch.device":
    """The device that `name`, one of `DEVICES`, stands for here. "auto" prefers a GPU that torch can run."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    chosen = next(device for device in present if present[device]) if name == "auto" else name
    if not present[chosen]:
        raise AgheError(f"torch finds no {name} device on this machine. Use --device cpu or auto.")
    fault = _cuda_fault() if chosen == "cuda" else None
    if fault is None:
        return torch.device(chosen)
    if name != "auto":
        raise AgheError(f"{fault} Or use --device cpu.")
    _warn_once(f"{fault} The CPU is used instead.")
    return torch.device("cpu")


def _cuda_fault() -> str | None:
    """Why the GPU cannot be used. torch calls it available even when its build has no kernels for that card."""
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        return (
            f"torch {torch.__version__} cannot run on this GPU ({cause:.200}). "
            "An older card needs a build of torch for an older CUDA."
        )
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


@cache
def has_cuda_driver() -> bool:
    """Whether NVIDIA's driver is installed. Asking torch would cost two seconds on every machine that has no GPU."""
    return bool(ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda"))

"""How work is run, as opposed to what is computed: nothing here enters a result's key."""

import ctypes.util
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tqdm import tqdm

from aghe.errors import AgheError, check_choice

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda", "mps")

GPU_WORK = 5e9  # Multiply-adds. A smaller step is over before torch has loaded and its arrays are copied.
Item = TypeVar("Item")
Value = TypeVar("Value")

_in_force: ContextVar["Runtime | None"] = ContextVar("runtime", default=None)


def cache_folder() -> Path:
    if moved := os.environ.get("AGHE_CACHE"):
        return Path(moved).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aghe"


def gpu_for(work: float) -> "torch.device | None":
    """The CUDA device of the runtime in force, for a step of array code that is large enough to gain from it."""
    runtime = _in_force.get()
    if work < GPU_WORK or runtime is None or not (runtime.device == "cuda" or (runtime.device == "auto" and _driver())):
        return None
    return device if (device := runtime.torch_device()).type == "cuda" else None


@cache
def _driver() -> bool:
    """Asking torch would cost two seconds on every machine that has no GPU."""
    return bool(ctypes.util.find_library("nvcuda" if sys.platform == "win32" else "cuda"))


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Runtime:
    device: str = "auto"
    threads: int = field(default_factory=available_cores)
    offline: bool = False
    show_progress: bool = False
    ray: str | None = None  # The address of a cluster that backbones run on, or "local".

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        if self.threads < 1:
            raise AgheError(f"threads must be 1 or more, not {self.threads}.")
        if self.device in ("cuda", "mps"):
            self.torch_device()

    def torch_device(self) -> "torch.device":
        import torch

        torch.set_num_threads(self.threads)
        usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if self.device == "auto":
            return torch.device(next(name for name, found in usable.items() if found))
        if not usable[self.device]:
            raise AgheError(f"torch finds no {self.device} device on this machine. Use --device cpu or auto.")
        return torch.device(self.device)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Offer `device` to `gpu_for`, and hold BLAS and Arrow to `threads`; torch and numba are held later."""
        import pyarrow
        from threadpoolctl import threadpool_limits

        before, token = pyarrow.cpu_count(), _in_force.set(self)
        pyarrow.set_cpu_count(self.threads)
        try:
            with threadpool_limits(self.threads, user_api="blas"):
                yield
        finally:
            pyarrow.set_cpu_count(before)
            _in_force.reset(token)

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """In order, on threads, with few results waiting. BLAS gets one thread, as the items fill the cores."""
        if len(items) < 2 or self.threads == 1:
            yield from map(function, items)
            return
        from threadpoolctl import threadpool_limits

        with ThreadPoolExecutor(self.threads) as pool, threadpool_limits(1, user_api="blas"):
            running: deque[Future[Value]] = deque()
            try:
                for number, item in enumerate(items, start=1):
                    running.append(pool.submit(function, item))
                    while len(running) > (self.threads if number < len(items) else 0):
                        yield running.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def limit_numba_threads(self) -> None:
        import numba

        numba.set_num_threads(min(self.threads, numba.config.NUMBA_NUM_THREADS))

    def progress(self, title: str, total: int, unit: str, after: float = 1) -> tqdm:
        """A bar on stderr with the time left, once the work has taken `after` seconds. A log file gets few updates."""
        return tqdm(
            desc=title,
            total=total,
            delay=after,
            unit=f" {unit}",
            disable=not self.show_progress or total == 0,
            mininterval=0.2 if sys.stderr.isatty() else 5,
            bar_format="{desc}: {percentage:3.0f}% {n:,}/{total:,}{unit}, {elapsed} spent, {remaining} left",
        )

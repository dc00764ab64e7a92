"""How work is run, as opposed to what is computed: nothing here enters a result's key."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tqdm import tqdm

from aghe.compute.devices import DEVICES, choose_device, has_cuda_driver
from aghe.compute.threads import available_cores, blas_threads, limit_numba, limit_torch, limited
from aghe.errors import AgheError, check_choice

if TYPE_CHECKING:
    import torch

GPU_WORK = 5e9  # Multiply-adds. A smaller step is over before torch has loaded and its arrays are copied.
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")

Item = TypeVar("Item")
Value = TypeVar("Value")

_in_force: ContextVar["Runtime | None"] = ContextVar("runtime", default=None)


@dataclass(frozen=True)
class Runtime:
    """The device, threads and network that the work may use.

    Attributes:
        device: "cpu", "cuda", "mps", or "auto" for a GPU where there is one.
        threads: The most threads to compute on. The default is one for each core.
        offline: Make no network request, and use only the models and images that are already here.
        show_progress: Draw progress bars on stderr.
        ray: The address of a Ray cluster to spread work over, or "local" to start one on this machine.
        keep_queries: Keep the vector of a text that is searched for among the workspace's results, as `aghe search`
            does, so that asking again loads no model. A server would fill the disk with them.
    """

    device: str = "auto"
    threads: int = field(default_factory=available_cores)
    offline: bool = False
    show_progress: bool = False
    ray: str | None = None
    keep_queries: bool = False

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        if self.threads < 1:
            raise AgheError(f"threads must be 1 or more, not {self.threads}.")
        if self.local_device in ("cuda", "mps"):
            choose_device(self.local_device)

    @property
    def local_device(self) -> str:
        """`device`, for this machine. The driver of a cluster of GPUs needs none itself."""
        drives_gpus = self.device == "cuda" and self.ray not in (None, "local")
        return "auto" if drives_gpus else self.device

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Offer `device` to `gpu_for`, and limit the libraries' threads. Every public call runs inside this."""
        _ask_torch_for_huge_pages()
        token = _in_force.set(self)
        try:
            with limited(self.threads):
                yield
        finally:
            _in_force.reset(token)

    def torch_device(self) -> "torch.device":
        """The device for torch's work. This also holds torch to `threads`, until `in_force` ends."""
        limit_torch(self.threads)
        return choose_device(self.local_device)

    def limit_numba_threads(self) -> None:
        """Hold numba to `threads`, until `in_force` ends."""
        limit_numba(self.threads)

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Generator[Value, None, None]:
        """`function` of each of `items`, in order, on threads, with few results waiting."""
        if len(items) < 2 or self.threads == 1:
            yield from map(function, items)
            return
        running: deque[Future[Value]] = deque()
        # The items fill the cores, so BLAS gets one thread.
        with blas_threads(1), ThreadPoolExecutor(self.threads) as pool:
            try:
                for item in items:
                    running.append(pool.submit(function, item))
                    if len(running) > self.threads:
                        yield running.popleft().result()
                while running:
                    yield running.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def progress(self, title: str, total: int, unit: str, after: float = 1) -> tqdm:
        """A bar on stderr that counts `total` of `unit`, shown once the work has taken `after` seconds."""
        return tqdm(
            desc=title,
            total=total,
            delay=after,
            unit=f" {unit}",
            disable=not self.show_progress or total == 0,
            mininterval=0.2 if sys.stderr.isatty() else 5,  # A log file gets few updates.
            bar_format="{desc}: {percentage:3.0f}% {n:,}/{total:,}{unit}, {elapsed} spent, {remaining} left",
        )


@cache
def _ask_torch_for_huge_pages() -> None:
    """As NumPy does unasked. On small pages, a large model spends half of each step in page faults.

    torch reads the variable at its first allocation, and warns where the kernel has no such pages.
    """
    if HUGE_PAGES.is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def gpu_for(work: float) -> "torch.device | None":
    """The CUDA device of the runtime in force, if a step of `work` multiply-adds is large enough to gain from it."""
    runtime = _in_force.get()
    if runtime is None or work < GPU_WORK:
        return None
    may_have_cuda = runtime.local_device == "cuda" or (runtime.local_device == "auto" and has_cuda_driver())
    if not may_have_cuda:
        return None
    device = runtime.torch_device()
    return device if device.type == "cuda" else None


def cache_folder() -> Path:
    """The user's cache, which all workspaces share."""
    if chosen := os.environ.get("AGHE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aghe"

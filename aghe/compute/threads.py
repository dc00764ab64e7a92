"""Limits on the threads of the libraries that aghe calls, which are lifted when the call ends."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

# For the call that is running: how to put back each library that it has limited since it began.
_undo: ContextVar[dict[str, Callable[[], None]] | None] = ContextVar("undo", default=None)


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class SharedLimit:
    """A limit on a pool of threads that the whole process shares.

    Calls from several threads may overlap. The latest one's limit holds, and the last to end lifts it. Asking for the
    limit that already holds costs nothing.
    """

    def __init__(self, limit: Callable[[int], AbstractContextManager[Any]]) -> None:
        self._limit = limit
        self._lock = threading.RLock()
        self._requests: list[int] = []
        self._current: int | None = None
        self._applied = ExitStack()

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        try:
            with self._lock:
                self._requests.append(threads)
                self._apply_latest()
            yield
        finally:
            with self._lock:
                self._requests.remove(threads)
                self._apply_latest()

    def _apply_latest(self) -> None:
        latest = self._requests[-1] if self._requests else None
        if latest == self._current:
            return
        self._applied.close()
        if latest is not None:
            self._applied.enter_context(self._limit(latest))
        self._current = latest


@SharedLimit
def blas_threads(threads: int) -> AbstractContextManager[Any]:
    """Hold every copy of BLAS that is loaded to `threads`, or to fewer where the user has set that.

    OpenBLAS before 0.3.29 crashes when it is given more threads than it started with.
    """
    pools = _thread_pools(len(sys.modules))
    too_wide = [pool["filepath"] for pool in pools.select(user_api="blas").info() if pool["num_threads"] > threads]
    return pools.select(filepath=too_wide).limit(limits=threads)


@lru_cache(1)
def _thread_pools(imported_modules: int) -> Any:
    """Finding the libraries takes milliseconds, so it is done again only after an import, which may have loaded one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@SharedLimit
@contextmanager
def arrow_threads(threads: int) -> Iterator[None]:
    """Hold Arrow to `threads`."""
    import pyarrow

    before = pyarrow.cpu_count()
    pyarrow.set_cpu_count(threads)
    yield
    pyarrow.set_cpu_count(before)


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Hold BLAS and Arrow to `threads`, and on leaving also undo `limit_torch` and `limit_numba`.

    Those two take seconds to import, so the code that needs them limits them.
    """
    if threads < available_cores():
        # SciPy has a copy of BLAS of its own, which can be limited only once it is loaded.
        import scipy.linalg  # noqa: F401

    undo: dict[str, Callable[[], None]] = {}
    token = _undo.set(undo)
    if "torch" in sys.modules:
        _remember("torch")  # Starting numba's threads changes the OpenMP that it shares with torch.
    try:
        with blas_threads(threads), arrow_threads(threads):
            yield
    finally:
        _undo.reset(token)
        for put_back in undo.values():
            put_back()


def limit_torch(threads: int) -> None:
    """Hold torch to `threads`, until the enclosing `limited` ends."""
    import torch

    _remember("torch")
    torch.set_num_threads(threads)


def limit_numba(threads: int) -> None:
    """Hold numba to `threads`, until the enclosing `limited` ends."""
    import numba

    _remember("numba")
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))


def _remember(name: str) -> None:
    library = sys.modules[name]
    undo = _undo.get()
    if undo is not None and name not in undo:
        undo[name] = partial(library.set_num_threads, library.get_num_threads())

"""Running each contestant in a process of its own, and printing how they compare.

A benchmark is a module with `main(large)`, listed in run.py. It imports heavy libraries inside the functions that run
`apart`, so that no process is charged for another's memory.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar
from unittest import mock

DATA = Path(os.environ.get("AGHE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
OUTPUT = Path("output.txt")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Run:
    """What one contestant took.

    Attributes:
        quality: How good its result was, in words.
        share: A contestant that would take hours does this share of the work, and its time is scaled up.
        gigabytes: Its peak memory.
        score: The figure in `quality`, where another benchmark checks it.
    """

    seconds: float
    quality: str = ""
    share: float = 1
    gigabytes: float = 0
    score: float = 0

    @property
    def whole_seconds(self) -> float:
        return self.seconds / self.share

    def __str__(self) -> str:
        parts = [f"{self.whole_seconds:.2f} s"]
        if self.gigabytes:
            parts.append(f"{self.gigabytes:.2f} GB")
        if self.quality:
            parts.append(self.quality)
        if self.share < 1:
            parts.append(f"scaled from {self.share:.1%} of the work")
        return ", ".join(parts)

    def then(self, other: "Run") -> "Run":
        """Both, one after the other."""
        return Run(self.seconds + other.seconds, other.quality, gigabytes=max(self.gigabytes, other.gigabytes))


def timed(work: Callable[[], Value]) -> tuple[float, Value]:
    """The seconds that `work` takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def apart(function: Callable[..., Value], *arguments: object) -> Value:
    """Call `function` in a fresh process, so that it gains nothing from another's imports. A `Run` gets its peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., object], *arguments: object) -> object:
    result = function(*arguments)
    if isinstance(result, Run):
        return replace(result, gigabytes=_peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF)))
    return result


def _peak_gigabytes(usage: resource.struct_rusage) -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * unit / 1e9


def python(*arguments: object) -> Run:
    """From the interpreter's start to its end. What it printed is left in OUTPUT."""
    with OUTPUT.open("w") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    if status:
        raise RuntimeError(f"{arguments} failed:\n{OUTPUT.read_text()[-3000:]}")
    return Run(seconds, gigabytes=_peak_gigabytes(usage))


def aghe(*arguments: object) -> Run:
    """One command, as a user would run it."""
    return python("-m", "aghe", *arguments)


@contextmanager
def cache_in(folder: str, variable: str = "AGHE_CACHE") -> Iterator[None]:
    """Use a cache of its own, so that nothing is found there the first time."""
    with mock.patch.dict(os.environ, {variable: str(Path(folder).absolute())}):
        yield


def compare(step: str, ours: Run, peers: dict[str, Run] | None = None) -> None:
    """Print our run, and each peer's with how many times as long it took."""
    print(f"{step}\n  aghe: {ours}", flush=True)
    for name, run in (peers or {}).items():
        print(f"  {name}: {run}. Ratio {run.whole_seconds / ours.whole_seconds:.1f}", flush=True)

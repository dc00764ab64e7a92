"""Running each contestant in a process of its own, and printing how they compare."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("AGHE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()


@dataclass(frozen=True)
class Run:
    """A peer that would take hours does a `share` of the work, and its time is scaled up."""

    seconds: float
    quality: str = ""
    share: float = 1
    gigabytes: float = 0
    score: float = 0  # The figure in `quality`, where another benchmark checks it.

    def __str__(self) -> str:
        scaled = f"scaled from {self.share:.1%} of the work" if self.share < 1 else ""
        memory = f"{self.gigabytes:.2f} GB" if self.gigabytes else ""
        parts = [f"{self.seconds / self.share:.2f} s", memory, self.quality, scaled]
        return ", ".join(filter(None, parts))

    def then(self, other: "Run") -> "Run":
        return Run(self.seconds + other.seconds, other.quality, gigabytes=max(self.gigabytes, other.gigabytes))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a fresh process, so that no contestant gains from another's imports or is charged for its memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., Any], *arguments: Any) -> Any:
    import resource

    result = function(*arguments)
    peak = _gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    return replace(result, gigabytes=peak) if isinstance(result, Run) else result


def _gigabytes(usage: Any) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def python(*arguments: Any) -> Run:
    """From the interpreter's start to its end. What it printed is left in output.txt."""
    with Path("output.txt").open("w") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    if status:
        raise RuntimeError(f"{arguments} failed:\n{Path('output.txt').read_text()[-3000:]}")
    return Run(seconds, gigabytes=_gigabytes(usage))


def aghe(*arguments: Any) -> Run:
    return python("-m", "aghe", *arguments)


def compare(step: str, ours: Run, peers: dict[str, Run] | None = None) -> None:
    print(f"{step}\n  aghe: {ours}")
    for name, run in (peers or {}).items():
        print(f"  {name}: {run}. Ratio {run.seconds / run.share / (ours.seconds / ours.share):.1f}")
    sys.stdout.flush()

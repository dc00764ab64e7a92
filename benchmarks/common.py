"""Timing, printing and generated graphs for the benchmarks."""

import os
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(os.environ.get("AGHE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_gb(who: int = resource.RUSAGE_SELF) -> float:
    """As Linux reports it."""
    return resource.getrusage(who).ru_maxrss / 1e6


def compare(step: str, ours: float, peer: str, theirs: float, quality: str = "") -> None:
    print(f"{step}: aghe {ours:.2f} s, {peer} {theirs:.2f} s, ratio {theirs / ours:.1f}. {quality}", flush=True)


def clicks(users: int, items: int, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Power-law popularity. Four clicks in five fall in the user's own one of 500 tastes."""
    rng = np.random.default_rng(seed)
    user = (users * rng.random(count) ** 1.5).astype(np.int32)
    taste = np.where(rng.random(count) < 0.8, user % 500, rng.integers(500, size=count))
    return user, ((items // 500 * rng.random(count) ** 3).astype(np.int32) * 500 + taste).astype(np.int32)

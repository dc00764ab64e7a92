"""Refusing work that cannot fit in memory or on disk, before it starts."""

import shutil
from contextlib import suppress
from pathlib import Path

from aghe.errors import AgheError

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> int:
    """All that the machine or its container has, since what other programs hold now may be freed."""
    import psutil

    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def check_memory(work: str, needed: float, advice: str) -> None:
    """Refuse the `work` so named if the bytes `needed` are more than there are, and give `advice`."""
    limit = memory_limit()
    if needed > limit:
        raise AgheError(f"{work} needs {_size(needed)} of memory or more, and there is {_size(limit)}. {advice}")


def check_disk(work: str, needed: float, folder: Path, advice: str) -> None:
    """As `check_memory`, for the disk that holds `folder`, which need not exist yet."""
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise AgheError(
            f"{work} needs {_size(needed)} of disk or more, and {existing} has {_size(free)} free. {advice}"
        )


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"

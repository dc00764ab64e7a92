"""A stage of the work, and the folder of files that it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Writes its files into the folder that it is handed, and returns what JSON can say of them.
Compute = Callable[[Path], Mapping[str, Any]]


@dataclass(frozen=True)
class Stage:
    """Raise `version` when a change to the code changes what the stage computes, so that no stale result is used."""

    name: str
    version: int = 1


@dataclass(frozen=True)
class Result:
    """What one stage computed from one set of inputs. It never changes once it is written."""

    folder: Path
    info: Mapping[str, Any]
    checksum: str  # Of all its files and its info.

    @property
    def key(self) -> str:
        return self.folder.name

"""A folder of results, each named by a hash of what it was computed from."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from aghe.errors import AgheError
from aghe.files import digest_of, read_json, scratch_beside, write_json

FORMAT = 1
DEFAULT_PARENT = Path("artifacts")
LAST_BUILT = DEFAULT_PARENT / ".last-built"
STATE_FILE = "workspace.json"
OWN_NAMES = (STATE_FILE, "results", "evaluation.json", "evaluation.csv")


@dataclass(frozen=True)
class Result:
    folder: Path
    info: dict[str, Any]

    @property
    def key(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def create(cls, path: Path) -> "Workspace":
        """Open the workspace at `path`, or start one where it would overwrite nothing."""
        workspace = cls(path.absolute())
        if (path / STATE_FILE).is_file():
            workspace.state()
        elif path.is_file() or any((path / name).exists() for name in OWN_NAMES):
            raise AgheError(f"{path} holds files that aghe did not write. Choose another --workspace.")
        else:
            write_json(path / STATE_FILE, {"aghe_workspace_format": FORMAT})
        return workspace

    @classmethod
    def find(cls, path: Path | None) -> "Workspace":
        """The workspace at `path`, or else the one last built from the current folder."""
        if path is None:
            if not LAST_BUILT.is_file():
                raise AgheError("No graph has been built from this folder. Run build-graph, or give --workspace.")
            path = Path(LAST_BUILT.read_text(encoding="utf-8"))
        workspace = cls(path.absolute())
        if not (path / STATE_FILE).is_file() or "source" not in workspace.state():
            raise AgheError(f"{path} holds no graph. Run: aghe build-graph RECIPE --workspace {path}")
        return workspace

    def mark_last_built(self) -> None:
        inside = self.path.is_relative_to(Path.cwd())
        # From a read-only folder, later commands name the workspace themselves.
        with suppress(OSError):
            DEFAULT_PARENT.mkdir(exist_ok=True)
            LAST_BUILT.write_text(os.path.relpath(self.path) if inside else str(self.path), encoding="utf-8")

    def state(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = read_json(self.path / STATE_FILE)
            version = state["aghe_workspace_format"]
        except (ValueError, KeyError, TypeError):
            raise AgheError(f"{self.path / STATE_FILE} is damaged, or aghe did not write it.") from None
        if version > FORMAT:
            raise AgheError(f"{self.path} has format {version}; this aghe reads up to {FORMAT}. Upgrade aghe.")
        return state

    def remember(self, **entries: Any) -> None:
        with self.lock("state"):
            state = self.state()
            if state != state | entries:
                write_json(self.path / STATE_FILE, state | entries)

    def lock(self, name: str) -> FileLock:
        (self.path / "results" / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / "results" / ".locks" / name)

    @staticmethod
    def key(kind: str, inputs: Any) -> str:
        return f"{kind}-{digest_of(inputs)}"

    def stored(self, key: str) -> Result | None:
        """The result, if all its files are there at the size they were written."""
        folder = self.path / "results" / key
        with suppress(FileNotFoundError, ValueError):
            record = read_json(folder / "result.json")
            if all((folder / name).stat().st_size == size for name, size in record["sizes"].items()):
                return Result(folder, record["info"])
        return None

    def result(self, key: str, compute: Callable[[Path], dict[str, Any]]) -> Result:
        """The stored result, or else the one that `compute` writes into the folder it is handed."""
        if found := self.stored(key):
            return found
        folder = self.path / "results" / key
        with self.lock(key):
            if found := self.stored(key):
                return found
            scratch = scratch_beside(folder)
            scratch.mkdir()
            try:
                info = compute(scratch)
                files = sorted(path for path in scratch.rglob("*") if path.is_file())
                sizes = {path.relative_to(scratch).as_posix(): path.stat().st_size for path in files}
                write_json(scratch / "result.json", {"info": info, "sizes": sizes})
                shutil.rmtree(folder, ignore_errors=True)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        return Result(folder, read_json(folder / "result.json")["info"])

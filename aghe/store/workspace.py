"""A folder of results, each named by a hash of what it was computed from."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from aghe.errors import AgheError
from aghe.io.files import digest_of, read_json, scratch_beside, write_json

FORMAT = 1
METHODS = 1  # Enters every key. Raise it when a change to the code changes what a stage computes.
DEFAULT_PARENT = Path("artifacts")
LAST_BUILT = DEFAULT_PARENT / ".last-built"
STATE_FILE = "workspace.json"
OWN_NAMES = (STATE_FILE, "results", "additions", "report.html", "evaluation.json", "evaluation.csv")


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
    _used: set[str] = field(default_factory=set)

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

    def record_use(self, context: str) -> None:
        """Note which results have been asked for under a graph and settings, for `clean` to keep."""
        with self.lock("used"):
            if new := self._used - (earlier := self.used_in(context)):
                write_json(self.path / "results" / ".used" / context, sorted(earlier | new))
        self._used.clear()

    def used_in(self, context: str) -> "set[str]":
        with suppress(FileNotFoundError, ValueError):
            return set(read_json(self.path / "results" / ".used" / context))
        return set()

    def lock(self, name: str) -> FileLock:
        (self.path / "results" / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / "results" / ".locks" / name)

    def key(self, kind: str, inputs: Any) -> str:
        """The name of a result. Where `add` or `update` has carried one over to these inputs, it is that one's."""
        key, carried = f"{kind}-{digest_of([METHODS, inputs])}", self.state().get("carried", {})
        while key in carried and self.stored(carried[key]):
            key = carried[key]
        return key

    def carry(self, key: str, earlier: Result, compute: Callable[[Path], dict[str, Any]], how: Any = None) -> Result:
        """Let what `compute` makes of an earlier result stand for `key` from now on."""
        carried = f"{key.rpartition('-')[0]}-{digest_of([key, earlier.key, how])}"
        result = self.result(carried, lambda folder: compute(folder) | {"carried_from": earlier.key})
        self.remember(carried=self.state().get("carried", {}) | {key: carried})
        return result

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
        self._used.add(key)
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

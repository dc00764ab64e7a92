"""A workspace: the folder that holds a project's spaces, its added rows, and a cache of results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from aghe.errors import AgheError
from aghe.io.cache import file_digests
from aghe.io.files import read_json, write_json
from aghe.io.result import Result
from aghe.store.relocation import relocate
from aghe.store.results import ResultStore
from aghe.store.spaces import Ref
from aghe.store.state import FORMAT, AddedFile, WorkspaceState

DEFAULT_PARENT = Path("artifacts")
LAST_BUILT = DEFAULT_PARENT / ".last-built"
STATE_FILE = "workspace.json"
OWN_NAMES = ("results", "spaces", "scores", "additions", "report.html", "evaluation.json", "evaluation.csv")


class Workspace:
    """`cache` may be deleted at any time. `durable` holds what spaces are made of, which cannot be computed again."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.normpath(path.absolute()))
        self.cache = ResultStore(self.path / "results", self.path / ".locks")
        self.durable = ResultStore(self.path / "spaces", self.path / ".locks")
        self._lock = FileLock(self.path / ".locks" / STATE_FILE)

    @classmethod
    def create(cls, path: Path) -> "Workspace":
        """Open the workspace at `path`, or start one where it would overwrite nothing."""
        workspace = cls(path)
        if not workspace.exists():
            taken = path.is_file() or any((path / name).exists() for name in OWN_NAMES)
            if taken and not workspace.exists():  # Another command may have started it just now.
                raise AgheError(f"{path} holds files that aghe did not write. Choose another --workspace.")
            with workspace.locked():
                if not workspace.exists():
                    workspace._save(WorkspaceState(location=workspace.path))
        workspace.state()
        return workspace

    @classmethod
    def find(cls, path: Path | None) -> "Workspace":
        """The workspace at `path`, or else the one last built from the current folder."""
        if path is None:
            if not LAST_BUILT.is_file():
                raise AgheError("No graph has been built from this folder. Run build-graph, or give --workspace.")
            path = Path(LAST_BUILT.read_text(encoding="utf-8"))
        workspace = cls(path)
        if not workspace.exists() or workspace.state().source is None:
            raise AgheError(f"{path} holds no graph. Run: aghe build-graph RECIPE --workspace {path}")
        return workspace

    def exists(self) -> bool:
        return (self.path / STATE_FILE).is_file()

    def shown_path(self) -> Path:
        """Relative where the workspace lies below the current folder."""
        return self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path

    def mark_last_built(self) -> None:
        # From a read-only folder, later commands name the workspace themselves.
        with suppress(OSError):
            DEFAULT_PARENT.mkdir(exist_ok=True)
            LAST_BUILT.write_text(str(self.shown_path()), encoding="utf-8")

    def state(self) -> WorkspaceState:
        """As it is on disk now. An older format is migrated first."""
        saved = self._read()
        if saved["aghe_workspace_format"] < FORMAT:
            saved = self._migrate()
        try:
            state = WorkspaceState.model_validate(saved)
        except ValidationError:
            raise self._damaged() from None
        if state.current is not None and state.current not in state.spaces:
            raise self._damaged()
        if state.location != self.path:
            relocate(state, self.path)
        return state

    def size(self) -> int:
        """In bytes. Another command may be removing files meanwhile."""
        total = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def stamp(self) -> bytes:
        """Changes whenever the state does, and costs little to read."""
        return (self.path / STATE_FILE).read_bytes()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands from changing the state. It may be nested."""
        (self.path / ".locks").mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    @contextmanager
    def changing(self) -> Iterator[WorkspaceState]:
        """The state, read under the lock. What the block makes of it is saved if the block finishes."""
        with self.locked():
            state = self.state()
            yield state
            if state.model_dump(mode="json") != self._read():
                self._save(state)

    def resolve(self, ref: Ref) -> Result | None:
        """The very result that a space refers to, or None where it is missing or damaged."""
        result = self.durable.get(ref.key)
        return result if result and result.checksum == ref.checksum else None

    def require(self, ref: Ref) -> Result:
        result = self.resolve(ref)
        if result is None:
            raise AgheError(
                f"{self.durable.folder / ref.key} is damaged or missing. Restore it from a backup, "
                "or run `aghe embed --fresh`, which starts a new space."
            )
        return result

    def path_of(self, added: AddedFile) -> Path:
        return self.path / "additions" / added.path

    def is_whole(self, added: AddedFile) -> bool:
        path = self.path_of(added)
        return path.is_file() and file_digests([path]) == [added.digest]

    def _read(self) -> dict[str, Any]:
        try:
            saved: dict[str, Any] = read_json(self.path / STATE_FILE)
            is_newer = saved["aghe_workspace_format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise self._damaged() from None
        if is_newer:
            found = saved["aghe_workspace_format"]
            raise AgheError(f"{self.path} has format {found}; this aghe reads up to {FORMAT}. Upgrade aghe.")
        return saved

    def _migrate(self) -> dict[str, Any]:
        from aghe.store.migrations import from_format_1

        with self.locked():
            saved = self._read()
            if saved["aghe_workspace_format"] == 1:
                self._save(from_format_1(saved, self.path, self.durable))
            return self._read()

    def _save(self, state: WorkspaceState) -> None:
        write_json(self.path / STATE_FILE, state.model_dump(mode="json"))

    def _damaged(self) -> AgheError:
        return AgheError(f"{self.path / STATE_FILE} is damaged, or aghe did not write it.")

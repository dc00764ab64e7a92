"""`aghe clean`, and the record of use that tells it which cached results to keep."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from aghe.io.files import read_json, write_json
from aghe.results import Cleaned
from aghe.store.state import WorkspaceState
from aghe.store.workspace import Workspace

# A result's folder, or one that a killed command left half written.
RESULT_FOLDER = re.compile(r"\.?(?P<key>[a-z0-9-]+-[0-9a-f]{20})(\.[0-9a-f]{8}\.partial)?")


def record_use(workspace: Workspace, name: str, keys: Iterable[str]) -> None:
    """Note that the results with these `keys` were used under the graph and settings that `name` stands for."""
    with workspace.cache.lock("used"):
        earlier = used_under(workspace, name)
        if not earlier.issuperset(keys):
            write_json(workspace.cache.folder / ".used" / name, sorted(earlier.union(keys)))


def used_under(workspace: Workspace, name: str) -> set[str]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return set(read_json(workspace.cache.folder / ".used" / name))
    return set()


def clean(workspace: Workspace, used: set[str], dry_run: bool) -> Cleaned:
    """Remove earlier spaces, and every result that is neither part of the current space nor in `used`."""
    with workspace.locked():
        state = workspace.state()
        earlier_spaces = [space for space in state.spaces if space != state.current]
        if not dry_run:
            # They are forgotten first, so that a kill leaves no space with parts missing.
            with workspace.changing() as changed:
                changed.spaces = {id: space for id, space in changed.spaces.items() if id not in earlier_spaces}

        needed = used | _keys_in(state)
        space_ids = {held.space for held in state.space.compositions.values()} if state.space else set()
        removed: dict[str, int] = {}
        kept = 0
        for folder, key in _result_folders(workspace):
            is_needed = key in needed or not space_ids.isdisjoint(key.split("-"))
            if is_needed and folder.name == key:
                kept += 1
                continue
            # A result that another command is writing holds its lock.
            with suppress(Timeout), workspace.cache.lock(key).acquire(timeout=0):
                size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
                removed[folder.name] = removed.get(folder.name, 0) + size
                if not dry_run:
                    shutil.rmtree(folder)
    return Cleaned(removed=removed, bytes=sum(removed.values()), kept=kept, spaces=earlier_spaces, dry_run=dry_run)


def _keys_in(state: WorkspaceState) -> set[str]:
    keys = [state.graph]
    if state.source:
        keys += [state.source.graph, *state.source.frames.values()]
    if state.space:
        keys += [ref.key for ref in state.space.refs()]
    return set(filter(None, keys))


def _result_folders(workspace: Workspace) -> list[tuple[Path, str]]:
    """Each folder that aghe wrote, with its key. Whatever else lies there is left alone."""
    paths = sorted([*workspace.cache.folder.glob("*"), *workspace.durable.folder.glob("*")])
    matches = [(path, RESULT_FOLDER.fullmatch(path.name)) for path in paths if path.is_dir()]
    return [(path, match["key"]) for path, match in matches if match]

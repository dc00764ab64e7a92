"""`aghe add` and `aghe withdraw`: rows that live in the workspace, until their table has them."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.compose.embedded import Embedding
from aghe.errors import AgheError, check_choice, nearest, some
from aghe.io.files import replacing, sha256_of
from aghe.io.tables.additions import Addition, read_addition
from aghe.io.tables.formats import read_frame
from aghe.io.tables.text import column_key
from aghe.io.tables.usage import used_columns
from aghe.pipeline.spaces.following import InSpace
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.recipe.recipe import Recipe
from aghe.store.state import AddedFile
from aghe.store.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


def add(tracker: SpaceTracker, file: Path, table: str | None) -> list[Embedding]:
    """Place the rows of `file` in the current space. Rows and vectors are kept together, or not at all."""
    if not file.is_file():
        raise AgheError(f"There is no file {file}.")
    workspace = tracker.workspace
    with tracker.runtime.in_force(), workspace.locked():
        current = _followed(tracker)
        if not current.recipe.tables or tracker.source.graph:
            raise AgheError("This graph was not built from tables with aghe's own encoders, so it takes no added rows.")
        added = _copy_in(workspace, file, _table_of(current.recipe, file, table))
        try:
            with workspace.changing() as state:
                current.state = state
                state.additions.append(added)
                placement = current.placement(
                    current.stored(), current.inputs(added).build(), refresh=True, strict=True
                )
                if not placement.graph_changed:
                    raise AgheError(f"{file.name} adds nothing: the graph has its rows already, or leaves them out.")
                return current.place_and_report(placement, frozen=True)
        finally:
            if added.path not in [kept.path for kept in workspace.state().additions]:
                workspace.path_of(added).unlink()


def withdraw(tracker: SpaceTracker, names: Sequence[str]) -> list[Embedding]:
    """Take added rows out of the graph again. `names` are ids, type:id, or whole additions as `info` lists them."""
    workspace = tracker.workspace
    with tracker.runtime.in_force(), workspace.locked():
        # A lost addition would stop everything that follows, so it goes first.
        with workspace.changing() as state:
            lost = [added for added in state.additions if added.path in names and not workspace.is_whole(added)]
            state.additions = [added for added in state.additions if added not in lost]
        names = [name for name in names if name not in [added.path for added in lost]]
        current = _followed(tracker)
        with workspace.changing() as state:
            current.state = state
            rows_by_id = current.inputs().build().info.get("added_ids", {})
            for name in dict.fromkeys(names):
                _retire(state.additions, rows_by_id, name, list(current.recipe.nodes))
            placement = current.placement(current.stored(), current.inputs().build(), refresh=False, strict=True)
            return current.place_and_report(placement, frozen=True)


def write_frame(frame: "pd.DataFrame", folder: Path) -> Path:
    """A frame as a file in `folder`, for `add`."""
    sheet = read_frame(frame)
    pq.write_table(pa.table(sheet.columns, sheet.names), folder / "frame.parquet")
    return folder / "frame.parquet"


def _followed(tracker: SpaceTracker) -> InSpace:
    """Changes to the tables are followed first, so that the nodes which then stand still are up to date."""
    with tracker.workspace.changing() as state:
        current = tracker.in_space(state)
        current.follow(strict=True)
    return current


def _copy_in(workspace: Workspace, file: Path, table: str) -> AddedFile:
    earlier = (workspace.path / "additions" / table).glob("[0-9]" * 5 + "-*")
    number = max((int(path.name[:5]) for path in earlier), default=0) + 1
    added = AddedFile(table=table, name=f"{number:05}-{file.name}", digest=sha256_of(file))
    with replacing(workspace.path_of(added)) as scratch:
        shutil.copyfile(file, scratch)
    return added


def _table_of(recipe: Recipe, file: Path, table: str | None) -> str:
    """The table named, or the one of which the file has most columns."""
    if table:
        check_choice("table", table, recipe.tables)
        return table
    tables = sorted({node.table for node in recipe.nodes.values()} | {edge.table for edge in recipe.edges.values()})
    if len(tables) == 1:
        return tables[0]
    shared = {name: _shared_columns(recipe, name, file) for name in tables}
    best = [name for name in tables if shared[name] == max(shared.values())]
    if len(best) > 1:
        raise AgheError(
            f"The columns of {file.name} do not say which table it adds to. Name it with --table: {some(tables, 9)}."
        )
    return best[0]


def _shared_columns(recipe: Recipe, table: str, file: Path) -> int:
    used = [column for _, column in used_columns(recipe, table)]
    try:
        rows = read_addition(Addition(file), recipe.tables[table], None, used)
    except AgheError:
        return 0
    return len(set(map(column_key, used)) & set(map(column_key, rows.columns))) if rows.has_header else 0


def _retire(
    additions: list[AddedFile], rows_by_id: dict[str, dict[str, list[int]]], name: str, types: list[str]
) -> None:
    """`rows_by_id` has, for each addition, the rows of each node that it adds."""
    prefix, _, rest = name.partition(":")
    ids = [name, rest] if prefix in types else [name]
    for added in additions:
        if name == added.path:
            additions.remove(added)
            return
    found = [
        (added, rows_by_id[added.path][id]) for added in additions for id in ids if id in rows_by_id.get(added.path, {})
    ]
    if not found:
        known = [*(id for rows in rows_by_id.values() for id in rows), *(added.path for added in additions)]
        raise AgheError(
            f'"{name}" is not among the added rows. {nearest(name, known)} '
            "To remove an item of a table, change the table and run `aghe update`."
        )
    if len(found) > 1:
        raise AgheError(f'"{name}" was added to several tables. Name the addition: {some([a.path for a, _ in found])}.')
    added, rows = found[0]
    added.retired = sorted({*added.retired, *rows})

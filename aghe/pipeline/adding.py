"""Keeping the file of an `aghe add` in the workspace, where every later build reads it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.errors import AgheError, check_choice, some
from aghe.io.files import replacing
from aghe.io.tables.formats import read_frame
from aghe.io.tables.load import load_table
from aghe.io.tables.notes import Notes
from aghe.io.tables.prepare import derive, used_columns
from aghe.io.tables.table import Table
from aghe.io.tables.text import column_key
from aghe.pipeline.context import Context
from aghe.pipeline.job import Job
from aghe.pipeline.source import ADDITIONS

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def adding(context: Context, rows: "str | Path | pd.DataFrame", table: str | None) -> Iterator[None]:
    """The rows are kept only if the block finishes."""
    job = context.job()
    with TemporaryDirectory() as folder:
        file = Path(rows) if isinstance(rows, str | Path) else Path(folder, "frame.parquet")
        if not isinstance(rows, str | Path):
            sheet = read_frame(rows)
            pq.write_table(pa.table(sheet.columns, sheet.names), file)
        if not file.is_file():
            raise AgheError(f"There is no file {file}.")
        name, found = _table_of(job, file, table)
        _refuse_known_ids(job, name, found)
        home = job.workspace.path / ADDITIONS / name
        kept = home / f"{max((int(path.name[:5]) for path in home.glob('[0-9]*')), default=0) + 1:05}-{file.name}"
        with replacing(kept) as scratch:
            shutil.copyfile(file, scratch)
    try:
        yield
    except BaseException:
        kept.unlink()
        raise


def _table_of(job: Job, file: Path, table: str | None) -> tuple[str, Table]:
    """The table named, or the one of which the file has most columns."""
    recipe = job.recipe
    if not recipe.tables or "graph" in job.source.frame_names:
        raise AgheError("This graph was not built from tables with aghe's own encoders, so rows cannot be added to it.")
    if table:
        check_choice("table", table, recipe.tables)
    own = {node.table for node in recipe.nodes.values()} | {edge.table for edge in recipe.edges.values()}
    options = []
    for name in [table] if table else sorted(own):
        expected = {column_key(column) for _, column in used_columns(recipe, name)}
        try:
            rows = load_table([file], file.name, recipe.tables[name], expected, Notes())
        except AgheError:
            if table or len(own) == 1:
                raise
            continue
        options.append(
            (len(expected & set(map(column_key, rows.columns))) * (rows.has_header or bool(table)), name, rows)
        )
    options.sort(key=lambda option: -option[0])
    if not options or not options[0][0] or (options[1:] and options[0][0] == options[1][0]):
        raise AgheError(
            f"The columns of {file.name} do not say which table it adds to. "
            f"Name it with --table: {some(sorted(own), 9)}."
        )
    return options[0][1:]


def _refuse_known_ids(job: Job, name: str, rows: Table) -> None:
    known_then = job.workspace.state().get("space", {}).get("graph") == job.built.key
    for node_type, spec in job.recipe.nodes.items():
        # After an add that was killed, its rows are in the graph but have no vectors, and may be given again.
        if spec.table == name and spec.id and spec.unknown == "drop" and known_then:
            derived = job.recipe.tables[name].derive.get(spec.id)
            ids = (derive(rows, spec.id, derived) if derived else rows).text(spec.id)
            if ids.null_count:
                raise AgheError(f'{rows.file} has {ids.null_count:,} rows with no "{spec.id}".')
            if known := ids.filter(job.graph.nodes[node_type].rows_of(ids) >= 0).to_pylist():
                raise AgheError(
                    f"{rows.file} has {node_type} ids that are in the graph already: {some(known)}. "
                    "To change an item, change its table and run `aghe update`."
                )

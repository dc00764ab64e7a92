"""nodes/<type>.csv and edges/<relation>.csv, for spreadsheets."""

import json
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.export.tables import all_tables, free_name

# A spreadsheet takes any of these for a formula, unless it is a plain number.
FORMULA = r"^[\s]*[=+\-@]"
# An id must stay exact for programs, so it is guarded only where it could call something.
CALL = r"^\s*(=|[+\-@].*[(|!])"
NUMBER = r"^[+\-]?\d+(\.\d+)?$"
ID_COLUMNS = ("id", "source", "target", "user_id", "asin")  # The last two are MMRec's.


def write(dataset: Dataset, folder: Path) -> None:
    for table in all_tables(dataset):
        vectors = dataset.vectors(table.name) if table.kind == "nodes" else {}
        pieces = (_with_dimensions(piece, vectors) for piece in table.pieces())
        write_csv(pieces, folder / table.kind / f"{table.name}.csv")


FORMAT = Format(
    write,
    loading="import pandas as pd\n"
    'nodes = pd.read_csv(f"nodes/{node_type}.csv", dtype={"id": str}, keep_default_na=False)',
    remark="The files are UTF-8.",
)


def write_csv(pieces: Iterable[pa.Table], path: Path, separator: str = ",") -> None:
    """Write one table as UTF-8. Text that a spreadsheet would run gets an apostrophe before it.

    Args:
        pieces: Its rows, in tables that have the same columns.
        path: The file. Its folder is made if need be.
        separator: What stands between cells.
    """
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            table = _guarded(piece)
            if number == 0:
                file.write(_header(table.column_names, separator))
            pyarrow.csv.write_csv(table, file, options)


def _header(names: list[str], separator: str) -> bytes:
    """Arrow would quote every name, and plain ones read better without."""
    cells = [name if name.replace("_", "").isalnum() else '"' + name.replace('"', '""') + '"' for name in names]
    return (separator.join(cells) + "\n").encode()


def _with_dimensions(table: pa.Table, vectors: Container[str]) -> pa.Table:
    """The table with a column for each dimension of its `vectors`."""
    columns = {}
    for name in table.column_names:
        if name in vectors:
            matrix = pc.list_flatten(table[name]).cast(pa.float32()).to_numpy().reshape(len(table), -1)
            for dimension, values in enumerate(matrix.T):
                columns[f"{name}_{dimension}"] = pa.array(values)
        else:
            columns[free_name(name, columns)] = table[name]
    return pa.table(columns)


def _guarded(table: pa.Table) -> pa.Table:
    names = _guard(pa.array(table.column_names), FORMULA).to_pylist()
    columns = [_guard(_plain(table[name]), CALL if name in ID_COLUMNS else FORMULA) for name in table.column_names]
    return pa.table(columns, names=names)


def _plain(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Categories as their values, and lists and the like as JSON."""
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.array(map(_as_json, column.to_pylist()), pa.string())
    return column


def _as_json(cell: Any) -> str | None:
    return None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)


def _guard(cells: pa.Array, pattern: str) -> pa.Array:
    """Put an apostrophe before the text cells that match `pattern` and are not plain numbers."""
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    risky = pc.and_not(pc.match_substring_regex(cells, f"(?s){pattern}"), pc.match_substring_regex(cells, NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)

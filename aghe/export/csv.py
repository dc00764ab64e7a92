"""nodes/<type>.csv and edges/<relation>.csv, for spreadsheets."""

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aghe.export.dataset import Dataset
from aghe.export.tables import all_tables
from aghe.graph.graph import is_list

# A spreadsheet takes any of these for a formula, unless it is a plain number.
FORMULA = r"^[\s]*[=+\-@]"
# An id must stay exact for programs, so it is guarded only where it could call something.
CALL = r"^\s*(=|[+\-@].*[(|!])"
NUMBER = r"^[+\-]?\d+(\.\d+)?$"
ID_COLUMNS = ("id", "source", "target")


def write(dataset: Dataset, folder: Path) -> None:
    for kind, name, pieces in all_tables(dataset):
        write_csv(pieces, folder / kind / f"{name}.csv")


def write_csv(pieces: Iterable[pa.Table], path: Path, guarded: bool = True, separator: str = ",") -> None:
    """With `guarded`, text that a spreadsheet would run gets an apostrophe before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            columns = dict(pair for name in piece.column_names for pair in _flat(name, piece[name].combine_chunks()))
            if guarded:
                names = _guard(pa.array(list(columns)), FORMULA).to_pylist()
                columns = {
                    name: _guard(cells, CALL if name in ID_COLUMNS else FORMULA)
                    for name, cells in zip(names, columns.values(), strict=True)
                }
            if not number:
                quoted = (
                    name if name.replace("_", "").isalnum() else '"' + name.replace('"', '""') + '"' for name in columns
                )
                file.write((separator.join(quoted) + "\n").encode())
            pyarrow.csv.write_csv(
                pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
            )


def _flat(name: str, column: pa.Array) -> list[tuple[str, pa.Array]]:
    """A vector becomes a column for each dimension, and any other list JSON."""
    if is_list(column) and name.startswith("embedding"):
        matrix = column.flatten().cast(pa.float32()).to_numpy().reshape(len(column), -1)
        return [(f"{name}_{index}", pa.array(values)) for index, values in enumerate(matrix.T)]
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        cells = (
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()
        )
        return [(name, pa.array(cells, pa.string()))]
    return [(name, column)]


def _guard(cells: pa.Array, pattern: str) -> pa.Array:
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    risky = pc.and_not(pc.match_substring_regex(cells, f"(?s){pattern}"), pc.match_substring_regex(cells, NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)

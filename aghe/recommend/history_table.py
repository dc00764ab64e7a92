"""The table that `recommend --histories` takes: source, target and perhaps time."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from aghe.errors import AgheError, some
from aghe.io.tables.formats import read_frame
from aghe.io.tables.load import frame_table, load_table, refuse_empty
from aghe.io.tables.notes import Notes
from aghe.io.tables.table import Table
from aghe.io.tables.text import flags
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    import pandas as pd

NAME = "histories"
COLUMNS = ("source", "target")


@dataclass(frozen=True)
class HistoryTable:
    """A row for each link. Without `times`, each source's rows are oldest first."""

    sources: pa.Array
    targets: pa.Array
    times: np.ndarray | None

    @classmethod
    def read(cls, given: "str | Path | pd.DataFrame") -> "HistoryTable":
        """From a file in any format that a recipe's table may have, or from a frame."""
        if not isinstance(given, str | Path):
            table = frame_table(read_frame(given), NAME, TableSpec(), COLUMNS, Notes())
            refuse_empty(table)
        elif Path(given).is_file():
            table = load_table([Path(given)], NAME, TableSpec(), COLUMNS, Notes())
        else:
            raise AgheError(f"There is no file {given}, for --histories.")
        if not all(map(table.find, COLUMNS)):
            raise AgheError(f"{table.file} needs the columns source and target, and has {some(list(table.columns))}.")
        times = table.seconds("time", strict=True) if table.find("time") else None
        return cls(_ids(table, "source"), _ids(table, "target"), times)


def _ids(table: Table, name: str) -> pa.Array:
    ids = table.text(name)
    if ids.null_count:
        raise AgheError(f"{table.place(int(flags(ids.is_null()).argmax()))} has no {name}.")
    return ids

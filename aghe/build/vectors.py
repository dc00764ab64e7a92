"""Vectors that the user brings, from a column or from a `.npy` file."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.content import vector_lists
from aghe.errors import AgheError
from aghe.graph.graph import Content, is_list, positions_of_ids
from aghe.io.tables.formats import read_lines
from aghe.io.tables.table import Table
from aghe.io.tables.text import TEXT, as_text, map_distinct
from aghe.recipe.data import VectorSpec

_NUMBER = re.compile(r"[^\s,;\[\]()]+")


def vector_content(table: Table, spec: VectorSpec, ids: pa.Array, folder: Path) -> Content:
    """A vector or null for each row of `table`. A file in `folder` is matched to the rows by their `ids`."""
    vectors = _column_vectors(table, spec.column) if spec.column else _file_vectors(table, spec, ids, folder)
    return Content("vectors", pa.table({"vector": vectors}))


def _column_vectors(table: Table, name: str) -> pa.Array:
    cells = table.column(name).cells
    try:
        if not is_list(cells):
            cells = map_distinct(table.text(name), _NUMBER.findall, pa.large_list(TEXT))
        cells = cells.cast(pa.large_list(pa.float32()))
    except pa.ArrowException as error:
        raise AgheError(f'{table.file}, column "{name}" does not hold lists of numbers: {error}') from None
    sizes = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = np.flatnonzero(sizes)
    if not len(filled):
        return cells
    width = sizes[filled[0]]
    odd = filled[sizes[filled] != width]
    if len(odd):
        raise table.refuse(odd[0], name, f"has {sizes[odd[0]]} numbers, and the first vector has {width}.")
    matrix = cells.flatten().to_numpy(zero_copy_only=False).reshape(len(filled), -1)
    matrix_rows = np.full(len(cells), -1)
    matrix_rows[filled] = np.arange(len(filled))
    return _vector_column(table, name, matrix, matrix_rows)


def _file_vectors(table: Table, spec: VectorSpec, ids: pa.Array, folder: Path) -> pa.Array:
    path, ids_path = str(spec.path), str(spec.ids)
    try:
        matrix = np.load(folder / path, allow_pickle=False).astype(np.float32, copy=False)
    except (ValueError, EOFError, AttributeError) as error:
        raise AgheError(f"{path} is not a .npy matrix of numbers: {error}") from None
    lines = read_lines(folder / ids_path)
    if matrix.ndim != 2 or len(matrix) != len(lines):
        raise AgheError(
            f"{path} has the shape {matrix.shape}, and {ids_path} has {len(lines):,} ids, one for each row."
        )
    rows = positions_of_ids(as_text(pa.array(lines, TEXT)), ids)
    if (rows < 0).all():
        raise AgheError(f'No id in {ids_path} (such as "{lines[0]}") is an id in {table.file} (such as "{ids[0]}").')
    table.notes.count(path, "vectors left out, as their id is unknown or repeated", len(lines) - int((rows >= 0).sum()))
    return _vector_column(table, path, matrix, rows)


def _vector_column(table: Table, name: str, matrix: np.ndarray, rows: np.ndarray) -> pa.Array:
    """`matrix` is (vectors, width). `rows` (nodes,) has each node's row of it, or -1."""
    broken = ~np.isfinite(matrix).all(axis=1)
    table.notes.count(name, "vectors with NaN or infinity, taken as missing", int(broken.sum()))
    return vector_lists(matrix).take(pa.array(rows, mask=(rows < 0) | broken[rows]))

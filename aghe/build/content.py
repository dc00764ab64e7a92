"""Columns of a table as the raw content of nodes and edges."""

import re
from functools import reduce
from itertools import product
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError
from aghe.graph.graph import Content, is_list, positions_in
from aghe.io.images.references import is_url
from aghe.io.tables.formats import read_lines
from aghe.io.tables.prepare import template_parts
from aghe.io.tables.table import Table
from aghe.io.tables.text import (
    MISSING_WORDS,
    TEXT,
    as_text,
    flags,
    map_distinct,
    regroup,
    strip_markup,
    value_key,
    written_lists,
)
from aghe.recipe.data import ContentSpec, NodeSpec, VectorSpec


def column_content(table: Table, spec: ContentSpec) -> dict[str, Content]:
    content = {
        name if name == "text" else f"text_{name}": Content("text", pa.table({"text": _passage(table, columns)}))
        for name, columns in spec.text.items()
        if columns
    }
    numbers = {name: table.numbers(name) for name in spec.numbers}
    numbers |= {name: table.seconds(name) for name in spec.dates}
    if numbers:
        columns = {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
        content["numbers"] = Content("numbers", pa.table(columns))
    categories = {}
    for category in spec.categories:
        rows, items = table.items(category.column, category.split, MISSING_WORDS)
        categories[category.column] = regroup(rows, map_distinct(items, value_key), len(table))
    if categories:
        content["categories"] = Content("categories", pa.table(categories))
    return content


def _passage(table: Table, columns: list[str]) -> pa.Array:
    def text(name: str) -> pa.Array:
        lists = written_lists(table.column(name).cells)
        return strip_markup(table.text(name) if lists is None else as_text(lists))

    def join(left: pa.Array, right: pa.Array) -> pa.Array:
        return pc.coalesce(pc.binary_join_element_wise(left, right, pa.scalar(". ", TEXT)), left, right)

    return reduce(join, map(text, columns))


def image_content(table: Table, spec: NodeSpec) -> Content:
    """Each node's image paths or URLs. A list cell fills the template once for each of its items."""
    references: list[list[str]] = [[] for _ in range(len(table))]
    for template in spec.image:
        pieces = []
        for fixed, column in template_parts(template):
            pieces.append([[fixed]] * len(table))
            if column:
                rows, cells = table.items(column, spec.image_split, MISSING_WORDS)
                if is_url(template):
                    cells = map_distinct(cells, quote)
                pieces.append(regroup(rows, cells, len(table)).to_pylist())
        for found, *choices in zip(references, *pieces, strict=True):
            found.extend(map("".join, product(*choices)))
    distinct = [list(dict.fromkeys(found)) for found in references]
    return Content("image", pa.table({"reference": pa.array(distinct, pa.large_list(TEXT))}))


def vector_content(table: Table, spec: VectorSpec, ids: pa.Array, folder: Path) -> Content:
    vectors = _column_vectors(table, spec.column) if spec.column else _file_vectors(table, spec, ids, folder)
    return Content("vectors", pa.table({"vector": vectors}))


def _column_vectors(table: Table, name: str) -> pa.Array:
    cells = table.column(name).cells
    try:
        if not is_list(cells):
            cells = map_distinct(
                table.text(name), lambda cell: re.findall(r"[^\s,;\[\]()]+", cell), pa.large_list(TEXT)
            )
        cells = cells.cast(pa.large_list(pa.float32()))
    except pa.ArrowException as error:
        raise AgheError(f'{table.file}, column "{name}" does not hold lists of numbers: {error}') from None
    sizes = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = np.flatnonzero(sizes)
    if not len(filled):
        return cells
    if len(odd := filled[sizes[filled] != sizes[filled[0]]]):
        raise table.refuse(odd[0], name, f"has {sizes[odd[0]]} numbers, and the first vector has {sizes[filled[0]]}.")
    matrix = cells.flatten().to_numpy(zero_copy_only=False).reshape(len(filled), -1)
    return _vector_column(table, name, matrix, np.where(sizes > 0, np.cumsum(sizes > 0) - 1, -1))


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
    rows = positions_in(as_text(pa.array(lines, TEXT)), ids)
    if (rows < 0).all():
        raise AgheError(f'No id in {ids_path} (such as "{lines[0]}") is an id in {table.file} (such as "{ids[0]}").')
    table.notes.count(path, "vectors left out, as their id is unknown or repeated", len(lines) - int((rows >= 0).sum()))
    return _vector_column(table, path, matrix, rows)


def _vector_column(table: Table, name: str, matrix: np.ndarray, rows: np.ndarray) -> pa.Array:
    broken = ~np.isfinite(matrix).all(axis=1)
    table.notes.count(name, "vectors with NaN or infinity, taken as missing", int(broken.sum()))
    return vector_lists(matrix).take(pa.array(rows, mask=(rows < 0) | broken[rows]))


def vector_lists(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.LargeListArray.from_arrays(offsets, pa.array(matrix.reshape(-1)))


def subgraph_content(table: Table, spec: NodeSpec, ids: pa.Array) -> Content:
    """The edges of each node's own small graph, as two lists of names."""
    assert spec.subgraph
    owner, source, target = (
        table.text(str(name)) for name in (spec.subgraph.owner, spec.subgraph.source, spec.subgraph.target)
    )
    rows = positions_in(ids, owner)
    usable = (rows >= 0) & flags(source.is_valid()) & flags(target.is_valid())
    table.notes.count(table.file, "subgraph edges dropped for an unknown owner or an empty end", int((~usable).sum()))
    ends = {"source": source, "target": target}
    return Content(
        "subgraph", pa.table({k: regroup(rows[usable], v.filter(usable), len(ids)) for k, v in ends.items()})
    )

"""Columns of a table as the raw content of nodes and edges."""

from functools import reduce
from itertools import product
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.graph.graph import Content, positions_of_ids
from aghe.io.images.references import is_url
from aghe.io.tables.table import Table
from aghe.io.tables.text import TEXT, as_text, flags, map_distinct, regroup, strip_markup, value_key
from aghe.io.tables.usage import template_parts
from aghe.recipe.data import ContentSpec, NodeSpec, SubgraphSpec


def column_content(table: Table, spec: ContentSpec) -> dict[str, Content]:
    """The text, numbers and categories that `spec` names, with a row for each row of `table`."""
    content = {}
    for passage, titles in spec.text.items():
        if titles:
            key = "text" if passage == "text" else f"text_{passage}"
            content[key] = Content("text", pa.table({"text": _passage(table, titles)}))

    numbers = {name: table.numbers(name) for name in spec.numbers}
    numbers |= {name: table.seconds(name) for name in spec.dates}
    if numbers:
        columns = {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
        content["numbers"] = Content("numbers", pa.table(columns))

    categories = {}
    for category in spec.categories:
        rows, items = table.items(category.column, category.split, table.missing_words)
        categories[category.column] = regroup(rows, map_distinct(items, value_key), len(table))
    if categories:
        content["categories"] = Content("categories", pa.table(categories))
    return content


def _passage(table: Table, columns: list[str]) -> pa.Array:
    def text(name: str) -> pa.Array:
        return strip_markup(as_text(table.cells(name), table.spec.missing))

    def join(left: pa.Array, right: pa.Array) -> pa.Array:
        return pc.coalesce(pc.binary_join_element_wise(left, right, pa.scalar(". ", TEXT)), left, right)

    return reduce(join, map(text, columns))


def image_content(table: Table, spec: NodeSpec) -> Content:
    """Each node's image paths or URLs, from all of its templates."""
    references: list[list[str]] = [[] for _ in range(len(table))]
    for template in spec.image:
        for own, filled in zip(references, _filled(template, table, spec.image_split), strict=True):
            own.extend(filled)
    distinct = [list(dict.fromkeys(own)) for own in references]
    return Content("image", pa.table({"reference": pa.array(distinct, pa.large_list(TEXT))}))


def _filled(template: str, table: Table, split: str | None) -> list[list[str]]:
    """The template as each row fills it: once for each item of a list cell, and never for an empty one."""
    pieces = []  # For each piece of the template, each row's choices.
    for fixed, column in template_parts(template):
        pieces.append([[fixed]] * len(table))
        if column:
            rows, cells = table.items(column, split, table.missing_words)
            if is_url(template):
                cells = map_distinct(cells, quote)
            pieces.append(regroup(rows, cells, len(table)).to_pylist())
    return [["".join(choice) for choice in product(*choices)] for choices in zip(*pieces, strict=True)]


def subgraph_content(table: Table, spec: SubgraphSpec, ids: pa.Array) -> Content:
    """The edges in `table` of the small graph that each of `ids` owns, as two lists of names."""
    owners = positions_of_ids(ids, table.text(str(spec.owner)))
    ends = {"source": table.text(str(spec.source)), "target": table.text(str(spec.target))}
    usable = (owners >= 0) & flags(ends["source"].is_valid()) & flags(ends["target"].is_valid())
    table.notes.count(table.file, "subgraph edges dropped for an unknown owner or an empty end", int((~usable).sum()))
    lists = {side: regroup(owners[usable], names.filter(usable), len(ids)) for side, names in ends.items()}
    return Content("subgraph", pa.table(lists))


def vector_lists(matrix: np.ndarray) -> pa.Array:
    """A matrix (rows, width) as a column with a list for each row."""
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.LargeListArray.from_arrays(offsets, pa.array(matrix.reshape(-1)))

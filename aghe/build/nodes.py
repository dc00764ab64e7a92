"""One node type from its table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.content import column_content, image_content, subgraph_content
from aghe.build.labels import read_given_split, read_labels
from aghe.build.merging import merge_rows, without_log_columns
from aghe.build.vectors import vector_content
from aghe.errors import AgheError
from aghe.graph.graph import Content, Labels, Nodes
from aghe.graph.ids import distinct_ids
from aghe.io.tables.prepare import Tables
from aghe.io.tables.table import Table
from aghe.io.tables.text import TEXT, flags, strip_markup
from aghe.recipe.data import NodeSpec


def build_nodes(name: str, spec: NodeSpec, table: Table, tables: Tables) -> Nodes:
    """A node for each id in a table.

    Args:
        name: The node type.
        spec: Its keys in the recipe.
        table: Its table.
        tables: All the recipe's tables, for subgraphs and the folder of vector files.
    """
    if spec.merge == "usual":
        table = without_log_columns(table, tables.recipe, name)
    table, ids = _one_row_for_each_id(table, spec, name)
    content = _content(name, spec, table, ids, tables)
    groups = None
    if spec.group:
        groups = _groups(table.text(spec.group))
        table.notes.count(name, "rows that repeat an item, kept in one fold with it", len(ids) - len(np.unique(groups)))
    return Nodes(
        ids=ids,
        names=_names(table.text(spec.name), ids) if spec.name else ids,
        source=_source_columns(table, spec),
        content=content,
        labels=read_labels(table, spec.label) if spec.label else None,
        groups=groups,
        given_split=read_given_split(table, spec.given_split) if spec.given_split else None,
    )


def _content(name: str, spec: NodeSpec, table: Table, ids: pa.Array, tables: Tables) -> dict[str, Content]:
    content = column_content(table, spec)
    if spec.image:
        content["image"] = image_content(table, spec)
    for number, vectors in enumerate(spec.vectors, start=1):
        key = "vectors" if number == 1 else f"vectors_{number}"
        content[key] = vector_content(table, vectors, ids, tables.folder)
    if spec.subgraph and spec.subgraph.table:
        edge_table = tables.get(spec.subgraph.table)
        if edge_table is not None:
            content["subgraph"] = subgraph_content(edge_table, spec.subgraph, ids)
    for key in list(content):
        if not content[key].filled().any():
            table.notes.say(name, f"no node has any {key}, so it is skipped")
            del content[key]
    return content


def _one_row_for_each_id(table: Table, spec: NodeSpec, name: str) -> tuple[Table, pa.Array]:
    """Rows with one id become one node. `spec.merge` says which of their cells each column takes."""
    ids, codes = distinct_ids(table.row_ids(spec.id))
    if not len(ids):
        raise AgheError(f'{table.file}: the id column "{spec.id}" is empty (nodes.{name}.id).')
    if len(ids) == len(table):
        return table, ids
    if spec.merge == "first":
        _note_merges(table, name, ids, codes)
    result = merge_rows(table, codes, len(ids), usual=spec.merge == "usual")
    if spec.label:
        kept = result.text(spec.label.column).take(pa.array(codes, mask=codes < 0))
        differing = flags(pc.not_equal(pc.utf8_lower(kept), pc.utf8_lower(table.text(spec.label.column))))
        table.notes.count(name, "merged rows whose label differs from the first, which is kept", int(differing.sum()))
    return result, ids


def _note_merges(table: Table, name: str, ids: pa.Array, codes: np.ndarray) -> None:
    nameless = np.flatnonzero(codes < 0)
    table.notes.count(name, "rows dropped for having no id", len(nameless), [table.place(p) for p in nameless[:3]])
    repeated = ids.filter(np.bincount(codes[codes >= 0]) > 1)[:3].to_pylist()
    merged = len(table) - len(nameless) - len(ids)
    table.notes.count(name, "rows merged into an earlier row with the same id", merged, repeated)


def _names(cells: pa.Array, ids: pa.Array) -> pa.Array:
    """Names as a user would type them. A node with none is named by its id."""
    return pc.coalesce(pc.replace_substring(strip_markup(cells), "\N{NO-BREAK SPACE}", " "), ids)


def _groups(values: pa.Array) -> np.ndarray:
    """(rows,) A number for each distinct value. A row with no value is a group of its own."""
    codes = values.dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64)
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _source_columns(table: Table, spec: NodeSpec) -> pa.Table:
    """The table's own columns, which exports carry along."""
    numeric = {table.find(name) for name in spec.numbers}
    columns = {}
    for title, column in table.columns.items():
        if title in numeric:
            columns[title] = pa.array(table.numbers(title), from_pandas=True)
        elif column.origins:
            columns[title] = table.text(title) if column.cells.type == TEXT else column.cells
    return pa.table(columns)


def bare_nodes(ids: pa.Array) -> Nodes:
    """Nodes of a type with no table, named by their ids."""
    return Nodes(ids=ids, names=_names(ids, ids))


def with_more(nodes: Nodes, ids: pa.Array) -> Nodes:
    """The same nodes, then one with no content, label or split for each new id."""
    added = bare_nodes(ids)
    extra = len(ids)
    rows = pa.concat_arrays([pa.array(np.arange(len(nodes))), pa.nulls(extra, pa.int64())])

    def padded(values: np.ndarray) -> np.ndarray:
        gap = np.full((extra, *values.shape[1:]), 0 if values.dtype == bool else -1, values.dtype)
        return np.concatenate([values, gap])

    return Nodes(
        ids=pa.concat_arrays([nodes.ids, added.ids]),
        names=pa.concat_arrays([nodes.names, added.names]),
        source=nodes.source.take(rows) if nodes.source.num_columns else nodes.source,
        content={name: part.take(rows) for name, part in nodes.content.items()},
        labels=nodes.labels and Labels(nodes.labels.classes, padded(nodes.labels.values)),
        groups=None if nodes.groups is None else np.append(nodes.groups, nodes.groups.max() + 1 + np.arange(extra)),
        given_split=None if nodes.given_split is None else padded(nodes.given_split),
    )

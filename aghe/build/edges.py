"""One relation from its table."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from aghe.build.content import column_content
from aghe.build.nodes import bare_nodes, with_more
from aghe.errors import AgheError
from aghe.graph.graph import Edges, Nodes, is_list
from aghe.io.tables.table import Table
from aghe.io.tables.text import MISSING_WORDS, TEXT, explode
from aghe.recipe.data import EdgeSpec, End, NodeSpec


@dataclass(frozen=True)
class _Mentions:
    """The ids that one end of a relation names: `codes` point into `ids`, and `rows` rise."""

    rows: np.ndarray
    codes: np.ndarray
    ids: pa.Array


def build_edges(
    name: str, spec: EdgeSpec, table: Table, nodes: dict[str, Nodes], node_specs: Mapping[str, NodeSpec]
) -> Edges:
    """Also adds to `nodes` the ids that it meets of types with no table, or whose `unknown` is "add"."""
    ends = (spec.source, spec.target)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        source, target = pool.map(lambda end: _mentions(table, end, node_specs.get(end.type)), ends)
    rows, codes = _pairs(source, target, len(table))
    table.notes.count(
        name, "rows with an empty end, which give no edge", int((np.bincount(rows, minlength=len(table)) == 0).sum())
    )
    closed = [end.type in node_specs and node_specs[end.type].unknown == "drop" for end in ends]

    for side, (end, mentions) in enumerate(zip(ends, (source, target), strict=True)):
        if closed[side] and not (known := (nodes[end.type].rows_of(mentions.ids) >= 0)[codes[side]]).all():
            examples = mentions.ids.take(np.unique(codes[side][~known])[:3]).to_pylist()
            if not known.any():
                raise AgheError(
                    f'No id in {table.file} (such as "{examples[0]}") is an id of {end.type} (such as '
                    f'"{nodes[end.type].ids[0]}"), so edges.{name} would be empty. Ids are compared as text.'
                )
            table.notes.count(name, f"edges dropped for an unknown {end.type}", int((~known).sum()), examples)
            rows, codes = rows[known], [column[known] for column in codes]

    for side, (end, mentions) in enumerate(zip(ends, (source, target), strict=True)):
        if not closed[side]:
            used = mentions.ids.filter(np.bincount(codes[side], minlength=len(mentions.ids)) > 0).unique()
            if end.type not in nodes:
                nodes[end.type] = bare_nodes(used)
            elif len(new := used.filter(nodes[end.type].rows_of(used) < 0)):
                nodes[end.type] = with_more(nodes[end.type], new)
        codes[side] = nodes[end.type].rows_of(mentions.ids)[codes[side]]

    edges = Edges(
        source_type=spec.source.type,
        target_type=spec.target.type,
        source=codes[0],
        target=codes[1],
        weight=_weights(table, spec.weight, name)[rows] if spec.weight else None,
        time=table.seconds(spec.time, strict=True)[rows] if spec.time else None,
        content={
            part: replace(content, columns=content.columns.take(rows))
            for part, content in column_content(table, spec).items()
            if content.filled().any()
        },
        damping=spec.damping,
        undirected=spec.undirected,
    )
    if spec.repeats == "merge" and (repeats := _repeats(edges)).any():
        table.notes.count(name, "repeats of an edge merged into it", int(repeats.sum()))
        edges = edges.take(np.flatnonzero(~repeats))
    return edges


def _mentions(table: Table, end: End, node: NodeSpec | None) -> _Mentions:
    missing = [*table.spec.missing, *(() if node else MISSING_WORDS)]
    columns = [table.column(name).cells for name in end.column] or ([table.row_ids(node.id)] if node else [])
    found = [_column_mentions(cells, end.split, missing) for cells in columns]
    if len(found) == 1:
        return found[0]
    starts = np.cumsum([0, *(len(part.ids) for part in found)])
    rows = np.concatenate([part.rows for part in found])
    codes = np.concatenate([part.codes + start for part, start in zip(found, starts, strict=False)])
    order = np.argsort(rows, kind="stable")
    return _Mentions(rows[order], codes[order], pa.concat_arrays([part.ids for part in found]))


def _column_mentions(cells: pa.Array, split: str | None, missing: list[str]) -> _Mentions:
    if is_list(cells):
        rows, items = explode(cells, split, missing)
        encoded = items.dictionary_encode()
        return _Mentions(rows, encoded.indices.to_numpy(), encoded.dictionary)
    # Interactions name few ids many times, so each distinct cell is tidied and split once.
    encoded = cells.dictionary_encode(null_encoding="encode")
    owners, ids = explode(encoded.dictionary, split, missing)
    rows, codes = _matches(encoded.indices.to_numpy(), owners, len(encoded.dictionary))
    return _Mentions(rows, codes, ids.cast(TEXT))


def _matches(keys: np.ndarray, rising: np.ndarray, key_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of every pair of equal values in `keys` and `rising`."""
    sizes = np.bincount(rising, minlength=key_count)
    if (sizes == 1).all():
        return np.arange(len(keys)), keys
    counts = sizes[keys]
    left = np.repeat(np.arange(len(keys)), counts)
    shifts = (np.cumsum(sizes) - sizes)[keys] - (np.cumsum(counts) - counts)
    return left, np.arange(len(left)) + shifts[left]


def _pairs(source: _Mentions, target: _Mentions, row_count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each source of a row with each target of that row."""
    # With one source and one target in every row, as in most interaction tables, nothing needs gathering.
    if len(source.rows) == row_count and np.array_equal(source.rows, target.rows) and np.diff(source.rows).all():
        return source.rows, [source.codes, target.codes]
    left, right = _matches(source.rows, target.rows, row_count)
    return source.rows[left], [source.codes[left], target.codes[right]]


def _weights(table: Table, column: str, relation: str) -> np.ndarray:
    weights = table.numbers(column, strict=True)
    if (negative := weights < 0).any():
        cause = f"is negative, and a weight cannot be. Filter such rows out, or list it in edges.{relation}.numbers."
        raise table.refuse(int(negative.argmax()), column, cause)
    table.notes.count(relation, "rows with no weight, which count as the median", int(np.isnan(weights).sum()))
    table.notes.count(relation, "rows of weight 0, which walks and means pass over", int((weights == 0).sum()))
    return weights


def _repeats(edges: Edges) -> np.ndarray:
    """Which edges equal an earlier one in their ends, weight, time and features."""
    pairs = edges.source.astype(np.int64) << 32 | edges.target
    # Ends, weight and time are hashed into one number, so that few edges need comparing in full.
    mixed = pairs.copy()
    for values in (values for values in (edges.weight, edges.time) if values is not None):
        mixed *= 0x5851F42D4C957F2D
        mixed += values.astype(np.float64, copy=False).view(np.int64)
    ordered = np.sort(mixed)
    doubled = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    repeats = np.zeros(len(edges), bool)
    if len(doubled):
        import pandas as pd

        suspects = np.flatnonzero(pd.Series(mixed).isin(doubled))
        fields = [values[suspects] for values in (pairs, edges.weight, edges.time) if values is not None]
        for part in edges.content.values():
            fields += [list(map(str, column.take(suspects).to_pylist())) for column in part.columns.columns]
        repeats[suspects] = pd.DataFrame(dict(enumerate(fields))).duplicated()
    return repeats

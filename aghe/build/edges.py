"""One relation from its table."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from aghe.build.content import column_content
from aghe.build.mentions import Mentions, paired, read_mentions
from aghe.build.nodes import bare_nodes, with_more
from aghe.build.repeats import find_repeats
from aghe.errors import AgheError
from aghe.graph.graph import Edges, Nodes
from aghe.io.tables.table import Table
from aghe.recipe.data import EdgeSpec, NodeSpec


def build_edges(
    name: str, spec: EdgeSpec, table: Table, nodes: dict[str, Nodes], node_specs: Mapping[str, NodeSpec]
) -> Edges:
    """The edges that the rows of a table give.

    Args:
        name: The relation's name.
        spec: Its keys in the recipe.
        table: Its table.
        nodes: The nodes so far, by type. New ids are added to it, of types with no table or with `unknown = "add"`.
        node_specs: The recipe's keys for the types that have a table.
    """
    source, target = _ends(name, spec, table, node_specs)
    closed_types = {node_type for node_type, node in node_specs.items() if node.unknown == "drop"}

    for side, end in enumerate((spec.source, spec.target)):
        if end.type in closed_types:
            known = _known(name, table, (source, target)[side], end.type, nodes[end.type])
            if not known.all():
                source, target = source.take(known), target.take(known)
    for end, mentions in ((spec.source, source), (spec.target, target)):
        if end.type not in closed_types:
            nodes[end.type] = _with_ids(nodes.get(end.type), mentions.used_ids())

    rows = source.rows
    edges = Edges(
        source_type=spec.source.type,
        target_type=spec.target.type,
        source=nodes[spec.source.type].rows_of(source.ids)[source.codes],
        target=nodes[spec.target.type].rows_of(target.ids)[target.codes],
        weight=_weights(table, spec.weight, name)[rows] if spec.weight else None,
        time=table.seconds(spec.time, strict=True)[rows] if spec.time else None,
        content={
            part: values.take(rows) for part, values in column_content(table, spec).items() if values.filled().any()
        },
        damping=spec.damping,
        undirected=spec.undirected,
    )
    if spec.repeats == "keep":
        return edges
    repeats = find_repeats(edges)
    table.notes.count(name, "repeats of an edge merged into it", int(repeats.sum()))
    return edges.take(np.flatnonzero(~repeats)) if repeats.any() else edges


def _ends(name: str, spec: EdgeSpec, table: Table, node_specs: Mapping[str, NodeSpec]) -> tuple[Mentions, Mentions]:
    """The source and the target of each edge."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        sources = pool.submit(read_mentions, table, spec.source, node_specs.get(spec.source.type))
        targets = pool.submit(read_mentions, table, spec.target, node_specs.get(spec.target.type))
    source, target = paired(sources.result(), targets.result(), len(table))
    edges_of_row = np.bincount(source.rows, minlength=len(table))
    table.notes.count(name, "rows with an empty end, which give no edge", int((edges_of_row == 0).sum()))
    return source, target


def _known(relation: str, table: Table, mentions: Mentions, node_type: str, nodes: Nodes) -> np.ndarray:
    """(mentions,) Which name one of the nodes. The others are counted in the notes."""
    known = (nodes.rows_of(mentions.ids) >= 0)[mentions.codes]
    if known.all():
        return known
    examples = mentions.ids.take(np.unique(mentions.codes[~known])[:3]).to_pylist()
    if not known.any():
        raise AgheError(
            f'No id in {table.file} (such as "{examples[0]}") is an id of {node_type} (such as '
            f'"{nodes.ids[0]}"), so edges.{relation} would be empty. Ids are compared as text.'
        )
    table.notes.count(relation, f"edges dropped for an unknown {node_type}", int((~known).sum()), examples)
    return known


def _with_ids(nodes: Nodes | None, ids: pa.Array) -> Nodes:
    if nodes is None:
        return bare_nodes(ids)
    new_ids = ids.filter(nodes.rows_of(ids) < 0)
    return with_more(nodes, new_ids) if len(new_ids) else nodes


def _weights(table: Table, column: str, relation: str) -> np.ndarray:
    weights = table.numbers(column, strict=True)
    negative = weights < 0
    if negative.any():
        cause = f"is negative, and a weight cannot be. Filter such rows out, or list it in edges.{relation}.numbers."
        raise table.refuse(int(negative.argmax()), column, cause)
    table.notes.count(relation, "rows with no weight, which count as the median", int(np.isnan(weights).sum()))
    table.notes.count(relation, "rows of weight 0, which walks and means pass over", int((weights == 0).sum()))
    return weights

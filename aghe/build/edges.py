"""One relation from its table."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from aghe.build.content import column_content
from aghe.build.feedback.judge import with_feedback
from aghe.build.leaks import label_origins
from aghe.build.mentions import Mentions, paired, read_mentions, without_missing_words
from aghe.build.nodes import bare_nodes, with_more
from aghe.build.repeats import may_be_visits, merge_repeats
from aghe.build.unknown_ids import known_mentions, padded
from aghe.graph.graph import Edges, Nodes
from aghe.io.tables.prepare import Tables
from aghe.io.tables.table import Table
from aghe.recipe.data import EdgeSpec, NodeSpec
from aghe.recipe.recipe import Recipe

OWN_ROW_SHARE = 0.9  # A table with more nodes of a type than this share of its rows describes those nodes.


def build_edges(name: str, table: Table, nodes: dict[str, Nodes], tables: Tables) -> Edges:
    """The edges that the rows of a table give.

    Args:
        name: The relation's name.
        table: Its table.
        nodes: The nodes so far, by type. New ids are added to it, of types with no table or with `unknown = "add"`.
        tables: The recipe and all its tables.
    """
    spec = tables.recipe.edges[name]
    node_specs = {node_type: node for node_type, node in tables.recipe.nodes.items() if tables.get(node.table)}
    source, target = _ends(name, spec, table, nodes, node_specs)
    closed_types = {node_type for node_type, node in node_specs.items() if node.unknown == "drop"}

    for side, end in enumerate((spec.source, spec.target)):
        if end.type in closed_types:
            known = known_mentions(name, table, (source, target)[side], end.type, nodes[end.type])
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
    if not len(edges):
        return edges
    is_log = spec.feedback.kind != "none" and _is_log(spec, table, edges, tables.recipe)
    edges = with_feedback(name, spec, table, edges, rows, is_log, label_origins(tables))
    if spec.repeats == "keep":
        return edges
    are_visits = is_log and not spec.weight and may_be_visits(edges)
    return merge_repeats(name, edges, spec.repeats == "count" or (spec.repeats == "auto" and are_visits), table.notes)


def _is_log(spec: EdgeSpec, table: Table, edges: Edges, recipe: Recipe) -> bool:
    """Whether the rows are things that happened between the two ends, and not a description of one of them."""
    ends = ((spec.source, edges.source), (spec.target, edges.target))
    node_types = [node_type for node_type, node in recipe.nodes.items() if node.table == spec.table]
    for end, nodes in ends:
        if not end.column or (end.type in node_types and _distinct(nodes) > OWN_ROW_SHARE * len(table)):
            return False
    if spec.weight or spec.time:
        return True
    if any(end.split or len(end.column) > 1 for end, _ in ends):
        return False
    if not node_types and sum(edge.table == spec.table for edge in recipe.edges.values()) == 1:
        return True
    # A flat log also gives each item its brand. There, one end settles the other.
    pairs = len(np.unique(edges.pair_codes()))
    return all(pairs > 1.1 * _distinct(nodes) for _, nodes in ends)


def _distinct(nodes: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(nodes)))


def _ends(
    name: str, spec: EdgeSpec, table: Table, nodes: Mapping[str, Nodes], node_specs: Mapping[str, NodeSpec]
) -> tuple[Mentions, Mentions]:
    """The source and the target of each edge."""
    ends = (spec.source, spec.target)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        found = list(pool.map(lambda end: read_mentions(table, end, node_specs.get(end.type)), ends))
    for side, end in enumerate(ends):
        if end.type not in node_specs:
            found[side] = without_missing_words(name, table, found[side], may_be_users=side == 0 and not end.split)
        elif node_specs[end.type].pad_ids:
            found[side] = padded(found[side], nodes[end.type])
    source, target = paired(found[0], found[1], len(table))
    edges_of_row = np.bincount(source.rows, minlength=len(table))
    table.notes.count(name, "rows with an empty end, which give no edge", int((edges_of_row == 0).sum()))
    return source, target


def _with_ids(nodes: Nodes | None, ids: pa.Array) -> Nodes:
    if nodes is None:
        return bare_nodes(ids)
    new_ids = ids.filter(nodes.rows_of(ids) < 0)
    return with_more(nodes, new_ids) if len(new_ids) else nodes


def _weights(table: Table, column: str, relation: str) -> np.ndarray:
    weights = table.numbers(column, strict=True)
    table.notes.count(relation, "rows with no weight, which count as the median", int(np.isnan(weights).sum()))
    return weights

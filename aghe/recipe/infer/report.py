"""`init` checks its own work: it builds the recipe, and reports what will be recommended to whom."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pyarrow.compute as pc

from aghe.graph.graph import Graph, positions_in
from aghe.graph.ids import id_keys
from aghe.recipe.infer.schema import Log, Schema
from aghe.recipe.infer.source import Source

SUSPECT_SHARE = 0.5  # With fewer of a log's rows used, it may have been misread.


class TableReport(TypedDict):
    """`used` has the role of each column, and `left_out` the reason for each other."""

    rows: int
    used: dict[str, str]
    left_out: dict[str, str]


class RecommendReport(TypedDict):
    """`users` and `items` are node types, and `columns` has the log's column for each role, or None."""

    relation: str
    users: str
    items: str
    user_count: int
    item_count: int
    links: int
    columns: dict[str, str | None]
    examples: list[str]  # The names of the items with most links.
    rows: int
    rows_used: int
    rows_dropped: dict[str, int]  # By cause.


class InitReport(TypedDict):
    """`unsure` names each choice that the files could not settle; `notes` say what was done to them."""

    recipe: str
    tables: dict[str, TableReport]
    skipped: list[str]
    labelled: bool
    nodes: dict[str, int]
    edges: dict[str, int]
    recommend: RecommendReport | None
    notes: list[str]
    unsure: list[str]


def table_reports(sources: Sequence[Source]) -> dict[str, TableReport]:
    return {source.name: {"rows": len(source), "used": source.used, "left_out": source.left_out} for source in sources}


def check_log(schema: Schema, log: Log, graph: Graph) -> RecommendReport:
    """Account for every row of the log, and add a doubt to the schema if too few became links."""
    spec, edges = schema.edges[log.relation], graph.edges[log.relation]
    dropped = _dropped_rows(schema, log, graph)
    used = len(log.source) - sum(dropped.values())
    if used < SUSPECT_SHARE * len(log.source):
        cause = max(dropped, key=lambda cause: dropped[cause])
        schema.doubts.append(
            f"Only {used / len(log.source):.0%} of the rows of {log.source.name} give a link: there are "
            f"{dropped[cause]:,} {cause}. Check its columns, or state them with --user and --item."
        )
    links_of_items = np.bincount(edges.target, minlength=len(graph.nodes[edges.target_type]))
    commonest = np.argsort(-links_of_items, kind="stable")[:3]
    return {
        "relation": log.relation,
        "users": edges.source_type,
        "items": edges.target_type,
        "user_count": len(graph.nodes[edges.source_type]),
        "item_count": len(graph.nodes[edges.target_type]),
        "links": len(edges),
        "columns": {"user": log.user, "item": log.item, "time": spec.time, "weight": spec.weight},
        "examples": graph.nodes[edges.target_type].names.take(commonest).to_pylist(),
        "rows": len(log.source),
        "rows_used": used,
        "rows_dropped": dropped,
    }


def _dropped_rows(schema: Schema, log: Log, graph: Graph) -> dict[str, int]:
    """How many rows give no link, each counted under the first cause that it has."""
    source, spec = log.source, schema.edges[log.relation]
    causes = {}
    for end, column in ((spec.source, log.user), (spec.target, log.item)):
        causes[f"with no {end.type}"] = ~source.values(column).filled_rows(len(source))
    causes |= source.filtered
    for end in (spec.source, spec.target):
        values = source.values(end.column[0])
        ids, wanted = id_keys(graph.nodes[end.type].ids), values.distinct
        if any(entity.name == end.type and entity.spec.pad_ids for entity in schema.entities):
            ids, wanted = pc.utf8_ltrim(ids, "0"), pc.utf8_ltrim(wanted, "0")
        known = positions_in(ids, wanted) >= 0
        causes[f"with an unknown {end.type}"] = ~values.rows_with(known, len(source))

    counts = {}
    counted = np.zeros(len(source), bool)
    for cause, rows in causes.items():
        counts[cause] = int((rows & ~counted).sum())
        counted |= rows
    return {cause: count for cause, count in counts.items() if count}

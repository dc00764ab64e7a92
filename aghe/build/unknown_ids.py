"""Ids in a relation's table that their type's own table lacks: how many, why, and the remedy."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.mentions import Mentions
from aghe.errors import AgheError
from aghe.graph.graph import Nodes, positions_in
from aghe.graph.ids import id_keys
from aghe.io.tables.table import Table
from aghe.io.tables.text import flags

MANY = 0.1  # From this share of a relation's edges, a loss with no evident cause is worth advice too.
_ROUNDED = r"^\d([.,]\d+)?E\+\d+$"


def padded(mentions: Mentions, nodes: Nodes) -> Mentions:
    """The mentions, with each unknown id spelled as the node from which only leading zeros part it."""
    rows = nodes.rows_of(mentions.ids)
    rows = np.where(rows >= 0, rows, positions_in(_without_zeros(nodes.ids), _without_zeros(mentions.ids)))
    return replace(mentions, ids=pc.coalesce(nodes.ids.take(pa.array(rows, mask=rows < 0)), mentions.ids))


def known_mentions(relation: str, table: Table, mentions: Mentions, node_type: str, nodes: Nodes) -> np.ndarray:
    """(mentions,) Which name one of `nodes`. The others are counted in the table's notes, and refused if all."""
    known = (nodes.rows_of(mentions.ids) >= 0)[mentions.codes]
    if known.all():
        return known
    unknown = mentions.take(~known).used_ids()
    cause = _cause(unknown, node_type, nodes)
    if not known.any():
        raise AgheError(
            f'No id in {table.file} (such as "{unknown[0]}") is an id of {node_type} (such as "{nodes.ids[0]}"), '
            f"so edges.{relation} would be empty. Ids are compared as text.{f' {cause}.' if cause else ''}"
        )
    dropped = int((~known).sum())
    table.notes.count(relation, f"edges dropped for an unknown {node_type}", dropped, unknown[:3].to_pylist())
    if cause:
        table.notes.say(relation, cause)
    elif dropped >= MANY * len(known):
        advice = f'Check that both tables use one kind of id, or keep them with nodes.{node_type}.unknown = "add"'
        table.notes.say(relation, f"that is {dropped / len(known):.0%} of its edges. {advice}")
    return known


def _cause(unknown: pa.Array, node_type: str, nodes: Nodes) -> str | None:
    """What keeps the `unknown` ids from the nodes', if that is evident, and the remedy."""
    differences = (
        (_without_zeros, "leading zeros, which spreadsheets drop", f"Set nodes.{node_type}.pad_ids = true"),
        (pc.utf8_lower, "letter case", "Write them alike in both tables"),
    )
    for key, difference, remedy in differences:
        rows = positions_in(key(nodes.ids), key(unknown))
        near = np.flatnonzero(rows >= 0)
        if len(near):
            example = f'"{unknown[near[0]]}" and "{nodes.ids[rows[near[0]]]}"'
            return (
                f"{len(near):,} of {len(unknown):,} unknown ids differ from an id of {node_type} only by {difference}, "
                f"such as {example}. {remedy}"
            )
    for ids in (unknown, nodes.ids):
        rounded = ids.filter(flags(pc.match_substring_regex(ids, _ROUNDED)))
        if len(rounded):
            return (
                f'A spreadsheet has rounded ids such as "{rounded[0]}". Save the table again with that column as text'
            )
    return None


def _without_zeros(ids: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(id_keys(ids), "0")

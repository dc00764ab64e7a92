"""Finding the node that a user means."""

import difflib
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, some
from aghe.graph.graph import Graph
from aghe.io.tables.text import flags, tidy


def matches(graph: Graph, wanted: str, types: Collection[str], by_name: bool = True) -> list[tuple[str, int]]:
    """Type and row of each node with that id, or else that name. `wanted` may be written type:id."""
    wanted = tidy(wanted)
    prefix, _, rest = wanted.partition(":")
    readings = [([prefix], rest)] if rest and prefix in types else []
    for column in ("ids", "names") if by_name else ("ids",):
        for own_types, text in (*readings, (list(types), wanted)):
            found = []
            for name in own_types:
                values = getattr(graph.nodes[name], column)
                values, text = (pc.utf8_lower(values), text.lower()) if column == "names" else (values, text)
                found += [
                    (name, int(row)) for row in np.flatnonzero(flags(pc.equal(values, pa.scalar(text, values.type))))
                ]
            if found:
                return found
    return []


def find_node(graph: Graph, wanted: str, types: Collection[str]) -> tuple[str, int]:
    def written(found: list[tuple[str, int]]) -> list[str]:
        return [f"{name}:{graph.nodes[name].ids[row]} ({graph.nodes[name].names[row]})" for name, row in found]

    found = matches(graph, wanted, types)
    if len(found) > 1:
        raise AgheError(f'"{wanted}" fits several nodes. Write one of: {some(written(found), 6)}.')
    if found:
        return found[0]
    text = wanted.partition(":")[2] if wanted.partition(":")[0] in types else wanted
    near = [
        (name, int(row))
        for name in types
        for row in np.flatnonzero(
            flags(pc.match_substring(graph.nodes[name].names, text[:5].strip(), ignore_case=True))
        )[:2000]
    ]
    near.sort(
        key=lambda node: (
            -difflib.SequenceMatcher(None, text.lower(), str(graph.nodes[node[0]].names[node[1]]).lower()).ratio()
        )
    )
    raise AgheError(
        f'There is no node with the id or name "{wanted}".'
        + (f" Did you mean {', '.join(written(near[:3]))}?" if near else "")
    )

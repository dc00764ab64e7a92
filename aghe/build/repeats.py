"""Edges that a table gives more than once."""

from dataclasses import replace

import numpy as np

from aghe.graph.graph import Edges
from aghe.io.tables.notes import Notes

SECONDS_A_DAY = 86_400
_HASH_MULTIPLIER = 0x5851F42D4C957F2D


def may_be_visits(edges: Edges) -> bool:
    """Whether equal rows can be separate visits. With a time of day, they are one visit written twice."""
    if edges.source_type == edges.target_type or edges.feedback_rule == "ratings":
        return False
    return edges.time is None or not np.nan_to_num(edges.time % SECONDS_A_DAY).any()


def merge_repeats(name: str, edges: Edges, count: bool, notes: Notes) -> Edges:
    """One edge for those that are equal in their ends, weight, time, feedback and features.

    Args:
        name: The relation's name.
        edges: Its edges.
        count: Whether the weight of an edge is multiplied by how often it was given.
        notes: Receives the number of repeats.
    """
    suspects, groups = _equal_groups(edges)
    sizes = np.bincount(groups)
    repeats = len(suspects) - len(sizes)
    if not repeats:
        return edges
    if edges.feedback_rule == "ratings" and edges.time is None:  # The last row is the latest rating.
        standing = np.zeros(len(sizes), np.int64)
        np.maximum.at(standing, groups, suspects)
    else:
        standing = np.full(len(sizes), len(edges))
        np.minimum.at(standing, groups, suspects)

    if count:
        weight = edges.weights().astype(np.float64)
        weight[standing] *= sizes
        edges = replace(edges, weight=weight)
    fate = "counted in its weight, as repeated visits" if count else "merged into it"
    notes.count(name, f"repeats of an edge {fate}", repeats)
    keep = np.ones(len(edges), bool)
    keep[suspects] = False
    keep[standing] = True
    return edges.take(np.flatnonzero(keep))


def _equal_groups(edges: Edges) -> tuple[np.ndarray, np.ndarray]:
    """The edges that may equal another, and for each a number from 0 that it shares with those that it does equal."""
    pairs = edges.pair_codes()
    numbers = [values for values in (edges.weight, edges.time, edges.feedback) if values is not None]
    suspects = _sharing_a_hash(pairs, numbers)
    if not len(suspects):
        return suspects, suspects
    import pandas as pd

    fields = [values[suspects] for values in (pairs, *numbers)]
    for part in edges.content.values():
        for column in part.columns.take(suspects).columns:
            fields.append(np.array([str(cell) for cell in column.to_pylist()], object))
    frame = pd.DataFrame(dict(enumerate(fields)))
    return suspects, frame.groupby(list(frame.columns), sort=False, dropna=False).ngroup().to_numpy()


def _sharing_a_hash(pairs: np.ndarray, numbers: list[np.ndarray]) -> np.ndarray:
    """Sorting one hash of each edge is quick, and leaves few to compare in full."""
    hashes = pairs.copy()
    for values in numbers:
        hashes *= _HASH_MULTIPLIER
        hashes += values.astype(np.float64, copy=False).view(np.int64)
    ordered = np.sort(hashes)
    doubled = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(doubled):
        return np.arange(0)
    import pandas as pd

    return np.flatnonzero(pd.Series(hashes).isin(doubled))

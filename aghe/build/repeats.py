"""Edges that a table gives more than once."""

import numpy as np

from aghe.graph.graph import Edges

_HASH_MULTIPLIER = 0x5851F42D4C957F2D


def find_repeats(edges: Edges) -> np.ndarray:
    """(edges,) Which edges equal an earlier one in their ends, weight, time and features."""
    pairs = edges.pair_codes()
    numbers = [values for values in (edges.weight, edges.time) if values is not None]
    repeats = np.zeros(len(edges), bool)
    suspects = _sharing_a_hash(pairs, numbers)
    if len(suspects):
        import pandas as pd

        fields = [values[suspects] for values in (pairs, *numbers)]
        for part in edges.content.values():
            for column in part.columns.take(suspects).columns:
                fields.append(np.array([str(cell) for cell in column.to_pylist()], object))
        repeats[suspects] = pd.DataFrame(dict(enumerate(fields))).duplicated()
    return repeats


def _sharing_a_hash(pairs: np.ndarray, numbers: list[np.ndarray]) -> np.ndarray:
    """The edges that may equal another. Sorting one hash of each is quick, and leaves few to compare in full."""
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

"""Ranked lists as tables, and the arguments that they share."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.errors import AgheError, some
from aghe.graph.graph import Nodes
from aghe.io.tables.text import TEXT, tidy

log = logging.getLogger(__name__)


def ranked(sources: pa.Array, targets: Nodes, columns: np.ndarray, scores: np.ndarray, **more: Any) -> pa.Table:
    """A row for each finite score. Each of `more` has the shape of `scores`, or broadcasts to it."""
    rows, ranks = np.nonzero(scores > -np.inf)
    own = {"source": sources.take(rows), "target": targets.ids.take(columns[rows, ranks]), "rank": ranks + 1}
    own |= {"score": scores[rows, ranks], "name": targets.names.take(columns[rows, ranks])}
    return pa.table(own | {name: np.broadcast_to(values, scores.shape)[rows, ranks] for name, values in more.items()})


def checked_k(k: int) -> int:
    if k < 1:
        raise AgheError(f"-k must be 1 or more, not {k}.")
    return k


def rows_among(nodes: Nodes, node_type: str, ids: Sequence[Any], what: str) -> np.ndarray:
    """The rows of the ids that are known, in their order."""
    texts = [text for text in (tidy(str(one)) for one in ids) if text]
    rows = nodes.rows_of(pa.array(texts, TEXT))
    rows = np.where(
        rows < 0, nodes.rows_of(pa.array([text.removeprefix(f"{node_type}:") for text in texts], TEXT)), rows
    )
    if (rows < 0).all():
        raise AgheError(f"None of the ids in {what} ({some(texts) or 'it is empty'}) is a {node_type}.")
    if (rows < 0).any():
        log.warning(
            "Passed over in %s, as no %s has the id: %s",
            what,
            node_type,
            some([t for t, row in zip(texts, rows, strict=True) if row < 0]),
        )
    return rows[rows >= 0]

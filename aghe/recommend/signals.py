"""The signals that a recommender blends. Each scores all items as a history times a chain of matrices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from aghe.compute.linalg import row_normalised, unit_rows
from aghe.graph.graph import Graph
from aghe.recommend.links import HALF_LIVES, Links, Target

EVERYONE = "everyone"  # In place of a history: the same scores for all users.
USER = "user"  # In place of a history: the user's own row.


@dataclass(frozen=True)
class Signal:
    """`for_cold` says whether it can score an item that has no links, and `embedded` whether it uses embeddings."""

    name: str
    histories: Sequence[str]
    chain: Sequence[Any]
    for_cold: bool = False
    embedded: bool = False

    def scores(self, history: str, links: Links, users: np.ndarray, known: bool = True) -> np.ndarray:
        if history == EVERYONE:
            return np.broadcast_to(self.chain[0], (len(users), links.shape[1]))
        if history == USER:
            start, rest = self.chain[0][users] * known, self.chain[1:]
        else:
            start, rest = links.histories(history, users), self.chain
        product = reduce(lambda left, right: left @ right, rest, start)
        return (product.toarray() if sparse.issparse(product) else product).astype(np.float32, copy=False)


def history_kinds(links: Links) -> list[str]:
    weighted = links.level.min() < links.level.max()
    return ["all", *(["weighted"] if weighted else []), *(HALF_LIVES if links.time is not None else [])]


def collaborative_signals(links: Links, ease_penalty: float | None) -> Iterator[Signal]:
    from aghe.recommend.collaborative import ease, item_neighbours, next_items

    kinds = history_kinds(links)
    if ease_penalty:
        yield Signal("ease", kinds, ease(links, ease_penalty))
    yield Signal(
        "neighbours",
        [kind for kind in kinds if not ease_penalty or kind in ("all", "weighted", "recent")],
        [item_neighbours(links)],
    )
    yield Signal("popular", [EVERYONE], [np.log1p(links.popularity)])
    if links.time is not None:
        yield Signal("sequence", list(HALF_LIVES), [next_items(links)])
        ages = (np.nanmax(links.time) - links.time) / (np.nanmax(links.time) - np.nanmin(links.time) or 1)
        fading = np.bincount(links.items, np.nan_to_num(0.5 ** (ages / 0.05)) * links.strength, links.shape[1])
        yield Signal("trending", [EVERYONE], [np.log1p(fading).astype(np.float32)])
        yield Signal("same period", ["last"], _same_period(links))


def _same_period(links: Links, periods: int = 64) -> list[Any]:
    """Items that others chose in the same stretch of time as the history's were."""
    assert links.time is not None
    times = np.nan_to_num(links.time, nan=np.nanmin(links.time))
    period = np.quantile(times[:: max(1, len(times) // 100_000)], np.linspace(0, 1, periods + 1)[1:-1]).searchsorted(
        times
    )
    counts = sparse.csr_array((links.strength, (links.items, period)), shape=(links.shape[1], periods)).toarray()
    return [counts / (links.popularity[:, None] + 1), np.ascontiguousarray(counts.T)]


def graph_signals(graph: Graph, target: Target, links: Links) -> Iterator[Signal]:
    """Metapaths from a user to an item, other than through the target relations themselves."""
    kinds, popularity = brief_histories(links), links.popularity
    for step in graph.schema.steps_from(target.items):
        if step.relation in target.siblings(graph.schema):
            continue
        there = graph.adjacency(step)
        back = sparse.diags_array((there.sum(axis=0) + 1) ** -0.5) @ graph.adjacency(step.reversed())
        chain = [there] if step.end == target.items else [there, back.astype(np.float32).tocsr()]
        yield Signal(f"shares {step.name}", kinds, chain, for_cold=True)
    for step in graph.schema.steps_from(target.users):
        if step.relation in target.relations:
            continue
        first = graph.adjacency(step)
        if step.end == target.items:
            yield Signal(f"own {step.name}", [USER], [first], for_cold=True)
        if step.end == target.users:
            yield Signal(f"through {step.name}", [USER], [first, (links.matrix * (popularity + 1) ** -0.25).tocsr()])
        elif step.end != target.items:
            pooled = row_normalised(graph.adjacency(step.reversed())).astype(np.float32) @ links.matrix
            yield Signal(f"through {step.name}", [USER], [first, pooled])


def walk_signals(vectors: np.ndarray, links: Links) -> Iterator[Signal]:
    """Cosine to the history's mean; and the same after whitening, which tells near tastes apart."""
    warm = links.popularity > 0
    unit = unit_rows(vectors - vectors[warm].mean(axis=0))
    spread, axes = np.linalg.eigh(unit[warm].T @ unit[warm])
    white = unit_rows(unit @ (axes / np.sqrt(np.maximum(spread, 0) + 0.1 * spread.mean() + 1e-9)))
    for name, values in (("walks", unit), ("whitened walks", white)):
        yield Signal(name, brief_histories(links), [values, values.T], embedded=True)


def brief_histories(links: Links) -> list[str]:
    return ["all", "recent"] if links.time is not None else history_kinds(links)

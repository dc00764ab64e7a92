"""The signals that a recommender blends. Each scores all items as a history times a chain of matrices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from aghe.graph.graph import Graph
from aghe.linalg import centre_and_scale, rbf, row_normalised, sample_rows, unit_rows
from aghe.tasks.recommend.links import HALF_LIVES, Links, Target

EVERYONE = "everyone"  # In place of a history: the same scores for all users.
USER = "user"  # In place of a history: the user's own row.
LANDMARKS = 768
BASIS_BYTES = 4e8


@dataclass(frozen=True)
class Signal:
    """`for_cold` says whether it can score an item that has no links."""

    name: str
    histories: Sequence[str]
    chain: Sequence[Any]
    for_cold: bool = False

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
    from aghe.tasks.recommend.collaborative import ease, item_neighbours, next_items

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
    kinds, popularity = _brief(links), links.popularity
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
    unit = unit_rows(vectors - vectors[links.popularity > 0].mean(axis=0))
    yield Signal("walks", _brief(links), [unit, unit.T])


def content_bases(vectors: Mapping[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """For each kind of item vector, itself, and features whose products approximate an RBF kernel on it."""
    bases = {}
    for name, values in vectors.items():
        mean, scale = centre_and_scale(values[sample_rows(len(values), seed)])
        if not scale:
            continue
        values = (values - mean) * np.float32(scale)
        if name == "content":
            bases[name] = values
        landmarks = np.unique(
            values[sample_rows(len(values), seed, int(np.clip(BASIS_BYTES / 4 / len(values), 64, LANDMARKS)))], axis=0
        )
        spectrum, axes = np.linalg.eigh(rbf(landmarks.astype(np.float64), landmarks.astype(np.float64), 1.0))
        whitening = (axes / np.sqrt(np.maximum(spectrum, 1e-3)))[:, spectrum > 1e-3].astype(np.float32)
        bases[f"{name} kernel"] = rbf(values, landmarks, 1.0) @ whitening
    return bases


def content_signals(bases: Mapping[str, np.ndarray], links: Links) -> Iterator[Signal]:
    """Ridge regression from each item's basis onto a user's history, and onto popularity."""
    warm = np.flatnonzero(links.popularity)
    for name, basis in bases.items():
        centred = basis - basis[warm].mean(axis=0)
        known = centred[warm]
        gram = (known.T @ known).astype(np.float64)
        solver = np.linalg.inv(gram + (RIDGE * np.trace(gram) / len(warm) + 1e-6) * np.eye(len(gram))).astype(
            np.float32
        )
        yield Signal(name, _brief(links), [centred, solver, centred.T], for_cold=True)
        for title, values in (("popular", np.log(links.popularity[warm])), ("hit", np.sqrt(links.popularity[warm]))):
            yield Signal(f"{title} by {name}", [EVERYONE], [centred @ (solver @ (known.T @ values))], for_cold=True)


RIDGE = 10.0


def _brief(links: Links) -> list[str]:
    return ["all", "recent"] if links.time is not None else history_kinds(links)

"""Random walks that follow metapaths. Nodes of all types share one numbering here."""

from collections.abc import Iterator, Sequence

import numba
import numpy as np

from aghe.compose.random import alias_tables, below, draw, pick
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, rotations

CHUNK_POSITIONS = 1 << 22


class Walker:
    """Every node with an edge to follow starts a walk on each metapath that passes through its type."""

    def __init__(self, graph: Graph, cycles: Sequence[Metapath]) -> None:
        sizes = [len(nodes) for nodes in graph.nodes.values()]
        self.type_starts = np.cumsum([0, *sizes])
        first_node = dict(zip(graph.nodes, self.type_starts.tolist(), strict=False))

        # All steps' adjacency lists lie end to end; a node's list under a step is row `shift[step] + node`.
        matrices = {step: graph.adjacency(step) for cycle in cycles for step in cycle}
        degrees = {step: np.diff(matrix.indptr) for step, matrix in matrices.items()}
        first_rows = np.cumsum([0, *map(len, degrees.values())])
        shift = {step: row - first_node[step.start] for step, row in zip(matrices, first_rows, strict=False)}
        self._starts = np.concatenate([[0], *degrees.values()]).cumsum()
        self._neighbours = np.concatenate(
            [matrix.indices + first_node[step.end] for step, matrix in matrices.items()], dtype=np.int32
        )
        weights = np.concatenate([matrix.data for matrix in matrices.values()])
        uniform = not len(weights) or weights.min() == weights.max()
        self._keep, self._alias = alias_tables(
            *((self._starts[:1], weights[:0]) if uniform else (self._starts, weights))
        )

        routes = [route for cycle in cycles for route in entries(cycle)]
        self._route_lengths = np.array([len(route) for route in routes])
        self._route_shifts = np.zeros((len(routes), self._route_lengths.max()), np.int64)
        for number, route in enumerate(routes):
            self._route_shifts[number, : len(route)] = [shift[step] for step in route]
        origins = [np.flatnonzero(degrees[route[0]]) + first_node[route[0].start] for route in routes]
        self._origins = np.concatenate(origins, dtype=np.int32)
        self._origin_routes = np.repeat(np.arange(len(routes), dtype=np.int32), list(map(len, origins)))

    def walks_per_round(self, probabilities: np.ndarray | None = None) -> float:
        return len(self._origins) if probabilities is None else float(probabilities[self._origins].sum())

    def walks(
        self, rounds: int, length: int, seed: int, probabilities: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Chunks of walks, a row each, filled with -1 after a dead end.

        Each round is in a new order. With `probabilities`, a node starts a walk only that often.
        """
        rng = np.random.default_rng(seed)
        willing = (
            np.arange(len(self._origins)) if probabilities is None else np.flatnonzero(probabilities[self._origins])
        )
        # A small graph takes several rounds at once, so that a chunk is worth a call.
        together = max(1, min(rounds, CHUNK_POSITIONS // 16 // max(1, length * len(willing))))
        for done in range(0, rounds, together):
            order = np.concatenate([rng.permutation(willing) for _ in range(min(together, rounds - done))])
            if probabilities is not None:
                order = order[rng.random(len(order)) < probabilities[self._origins[order]]]
            for start in range(0, len(order), size := CHUNK_POSITIONS // length):
                chosen = order[start : start + size]
                walks = np.full((len(chosen), length), -1, np.int32)
                walks[:, 0] = self._origins[chosen]
                routes = (self._origin_routes[chosen], self._route_shifts, self._route_lengths)
                lists = (self._starts, self._neighbours, self._keep, self._alias)
                _walk(walks, routes, lists, rng.integers(1 << 63))
                yield walks


def entries(cycle: Metapath) -> list[Metapath]:
    """The cycle as entered at each of its node types."""
    by_type: dict[str, Metapath] = {}
    for rotation in rotations(cycle):
        by_type.setdefault(rotation[0].start, rotation)
    return list(by_type.values())


@numba.njit(parallel=True, cache=True)
def _walk(walks: np.ndarray, routes: tuple, lists: tuple, seed: np.uint64) -> None:
    route_of, shifts, lengths = routes
    starts, neighbours, keep, alias = lists
    # Walks advance side by side in small groups, so that their cache misses overlap.
    group = 64
    for first in numba.prange((len(walks) + group - 1) // group):
        for position in range(1, walks.shape[1]):
            for walk in range(first * group, min((first + 1) * group, len(walks))):
                node, route = walks[walk, position - 1], route_of[walk]
                if node < 0:
                    continue
                row = node + shifts[route, np.uint32(position - 1) % np.uint32(lengths[route])]
                start, stop = starts[row], starts[row + 1]
                if stop > start:
                    bits = draw(seed, walk * walks.shape[1] + position)
                    slot = pick(bits, start, stop, keep, alias) if len(keep) else start + below(bits, stop - start)
                    walks[walk, position] = neighbours[slot]

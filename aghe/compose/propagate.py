"""Weighted means over neighbours, one hop at a time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import gpu_for

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PEER_PRIOR = 2.0  # A mean over peers is shrunk as if this much weight stood at zero beside it.
MIN_PEER_WEIGHT = 1e-4  # Less is what rounding leaves when a node is taken away from itself.
ROWS_AT_ONCE = 65_536

# An adjacency matrix (nodes, neighbours), and the neighbours' values (neighbours, width).
Source = tuple["csr_array", MaskedMatrix]


def neighbour_mean(sources: Sequence[Source], own: MaskedMatrix | None = None) -> MaskedMatrix:
    """Each node's weighted mean of its neighbours' present rows, (nodes, width).

    Args:
        sources: One for each relation. All their neighbours enter one mean.
        own: The nodes' own values, (nodes, width), to be counted with a weight of 1.
    """
    if own is None:
        adjacency, neighbours = sources[0]
        total = _WeightedSum.zeros(adjacency.shape[0], neighbours.values.shape[1])
    else:
        total = _WeightedSum(own.values.copy(), own.present.astype(np.float32))
    for number, (adjacency, neighbours) in enumerate(sources, start=1):
        total.add(adjacency, neighbours, then_divide=number == len(sources))
    return MaskedMatrix(total.sums, total.weights > 0)


def mean_along(adjacencies: Sequence["csr_array"], values: MaskedMatrix) -> MaskedMatrix:
    """Carry `values` from the end of a metapath to its start, (start nodes, width).

    `adjacencies` has a matrix for each step. They are applied right to left, so no product of matrices is formed.
    """
    for adjacency in reversed(adjacencies):
        values = neighbour_mean([(adjacency, values)])
    return values


def peer_mean(
    direct: Sequence["csr_array"], shared: Sequence[tuple["csr_array", "csr_array"]], values: np.ndarray
) -> MaskedMatrix:
    """The mean over each node's peers, (nodes, width). The node is left out, or a lone film would be its own peer.

    Args:
        direct: The relations within the type, each (nodes, nodes). Whoever a node links to is its peer.
        shared: The other relations, each there (nodes, neighbours) and back. Nodes that share a neighbour are peers.
        values: What is averaged, (nodes, width).
    """
    everyone = MaskedMatrix(values, np.ones(len(values), bool))
    peers = _WeightedSum.zeros(*values.shape)
    for adjacency in direct:
        peers.add(adjacency, everyone)

    own_weights = np.zeros(len(values), np.float32)  # With which each node comes back to itself.
    for there, back in shared:
        # Each neighbour pools its nodes, so that a hub counts no more than any other.
        pools = _WeightedSum.zeros(back.shape[0], values.shape[1])
        pools.add(back, everyone)
        share = 1 / np.maximum(pools.weights, 1)
        pools.sums *= share[:, None]

        # A pool's weight is not that of its edge, so it is added apart.
        pool_weights = peers.weights + there @ (pools.weights * share)
        peers.add(there, MaskedMatrix(pools.sums, pools.weights > 0))
        peers.weights = pool_weights
        own_weights += there.power(2) @ share

    for start in range(0, len(values), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        peers.sums[span] -= own_weights[span, None] * values[span]
    weights = np.maximum(peers.weights - own_weights, 0)
    has_peers = weights > MIN_PEER_WEIGHT
    peers.sums *= (has_peers / (weights + PEER_PRIOR))[:, None]
    return MaskedMatrix(peers.sums, has_peers)


class _WeightedSum:
    """For each node, the `sums` (nodes, width) of weighted rows, and the sum of their `weights` (nodes,)."""

    def __init__(self, sums: np.ndarray, weights: np.ndarray) -> None:
        self.sums = sums
        self.weights = weights

    @classmethod
    def zeros(cls, nodes: int, width: int) -> "_WeightedSum":
        return cls(np.zeros((nodes, width), np.float32), np.zeros(nodes, np.float32))

    def add(self, adjacency: "csr_array", neighbours: MaskedMatrix, then_divide: bool = False) -> None:
        """With `then_divide`, the sums become means, while each row is still in the processor's cache."""
        device = gpu_for(adjacency.nnz * self.sums.shape[1])
        if device:
            from aghe.compute.gpu import add_product

            add_product(adjacency, neighbours.values, self.sums, device)
            self.weights += adjacency @ neighbours.present
            if then_divide:
                self.sums /= np.where(self.weights > 0, self.weights, 1)[:, None]
        else:
            from aghe.compose.accumulate import accumulate

            accumulate(adjacency, neighbours, self.sums, self.weights, then_divide)

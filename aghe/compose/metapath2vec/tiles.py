"""Which rows of skip-gram's matrix a walk trains: those of its own nodes, and a pool of negatives.

`noise` is what negatives are drawn from: the first node of each type, and the `alias_tables` of the nodes' weights.
"""

import numba
import numpy as np

from aghe.compose.metapath2vec.random import draw, pick

POOL = 32  # Negatives drawn for each walk; every position takes its own few from them.
MAX_SHARING = 8.0  # A row in more tiles of a batch than this has its differences scaled down to this many.
MAX_LENGTH = 10.0  # Past some length a hub's steps overshoot and feed on each other, so a row is held to this one.
HASH_FACTOR = 2654435761  # Knuth's, for multiplicative hashing.

# The columns of a tile's plan.
SLOT = 0  # Of the node's vector. Its context vector is in the next.
FIRST_NEGATIVE = 1  # The slot at which the negatives of the node's type begin.
NEGATIVES = 2


@numba.njit(cache=True)
def plan_tile(walk: np.ndarray, noise: tuple, stream: np.uint64, rows: np.ndarray) -> tuple[int, np.ndarray]:
    """Fill `rows` with the matrix row of each slot of a walk's tile: each distinct node's two, then the negatives.

    Returns the number of slots, and the plan, (the walk's positions, 3).
    """
    type_starts, keep, alias = noise
    length = 0
    while length < len(walk) and walk[length] >= 0:
        length += 1
    plan = np.empty((length, 3), np.int64)
    size = _place_nodes(walk, plan, rows)

    # Each type gets a share of the pool, in proportion to its positions.
    for node_type in range(len(type_starts) - 1):
        first_node = type_starts[node_type]
        end_node = type_starts[node_type + 1]
        positions = 0
        for position in range(length):
            positions += first_node <= walk[position] < end_node
        if positions == 0:
            continue
        negatives = max(1, POOL * positions // length)
        for position in range(length):
            if first_node <= walk[position] < end_node:
                plan[position, FIRST_NEGATIVE] = size
                plan[position, NEGATIVES] = negatives
        for _ in range(negatives):
            rows[size] = 2 * pick(draw(stream, size), first_node, end_node, keep, alias) + 1
            size += 1
    return size, plan


@numba.njit(inline="always")
def _place_nodes(walk: np.ndarray, plan: np.ndarray, rows: np.ndarray) -> int:
    """Give each distinct node two slots, by a small hash table. Returns the number of slots."""
    table = np.full(256 if len(plan) <= 100 else 2048, -1, np.int16)
    last = len(table) - 1
    size = 0
    for position in range(len(plan)):
        node = np.int64(walk[position])
        probe = (node * HASH_FACTOR >> 12) & last
        while table[probe] >= 0 and rows[table[probe]] != 2 * node:
            probe = (probe + 1) & last
        if table[probe] < 0:
            table[probe] = size
            rows[size] = 2 * node
            rows[size + 1] = 2 * node + 1
            size += 2
        plan[position, SLOT] = table[probe]
    return size


@numba.njit(parallel=True, cache=True)
def draw_pools(walks: np.ndarray, noise: tuple, seed: int) -> np.ndarray:
    """Each walk's negatives, (walks, POOL), with the types of its own nodes in turn. An empty walk gets -1."""
    type_starts, keep, alias = noise
    pools = np.full((len(walks), POOL), -1, np.int32)
    for walk in numba.prange(len(walks)):
        length = np.count_nonzero(walks[walk] >= 0)
        if length > 0:
            for slot in range(POOL):
                node_type = np.searchsorted(type_starts, walks[walk, slot % length], "right") - 1
                bits = draw(seed, walk * POOL + slot)
                pools[walk, slot] = pick(bits, type_starts[node_type], type_starts[node_type + 1], keep, alias)
    return pools

"""Skip-gram with negative sampling (Mikolov et al. 2013) that gives the same bytes on any number of threads.

Each walk of a batch trains a private copy of the rows it touches, its tile. The differences are then added
to the shared matrix in the order of the walks.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from aghe.compose.metapath2vec.random import alias_tables, below, draw, pick
from aghe.compose.metapath2vec.simd import LANES, add_row, copy_row, dots, pull, squared_length
from aghe.recipe.settings import MetapathSettings

POOL = 32  # Negatives drawn for each walk; every position takes its own few from them.
DRAWS = 2  # Each negative is drawn this many times, at that fraction of its weight: the noise slows learning.
SHARED = 8.0  # A row in more tiles of a batch than this has its differences scaled down to this many.
NOISE_POWER = 0.75
# Past some length a hub's steps overshoot and feed on each other, so a row is held to this one.
MAX_LENGTH = 10.0


class SkipGram:
    """`counts` says how often each node is in the walks, and `type_starts` where each type's nodes begin."""

    def __init__(self, counts: np.ndarray, type_starts: np.ndarray, settings: MetapathSettings, seed: int) -> None:
        self._settings, self._nodes = settings, len(counts)
        self._rng = np.random.default_rng(seed)
        width = -(-settings.dim // LANES) * LANES
        # Row 2n is node n's vector and row 2n + 1 its context vector. Padding stays zero.
        self._matrix = _aligned_zeros(2 * self._nodes, width)
        for part in np.array_split(self.vectors, 1 + self._nodes // 4096):
            part[:] = (2 * self._rng.random(part.shape, np.float32) - 1) / settings.dim

        starts = type_starts if settings.typed_negatives else type_starts[[0, -1]]
        self._noise = (starts, *alias_tables(starts, (counts**NOISE_POWER).astype(np.float32)))
        # A batch sees none of its own updates, so a small graph needs small batches.
        batch = int(np.clip(np.count_nonzero(counts) // (2 * settings.walk_length), 8, 64))
        slots = 2 * settings.walk_length + POOL + len(starts)
        self._tiles = (
            _aligned_zeros(batch * slots, width),
            np.zeros((batch, slots), np.int64),
            np.zeros(batch, np.int64),
        )
        self._sharing = np.zeros(2 * self._nodes, np.int32)
        self.mobility = np.ones(self._nodes, np.float32)  # The share of its updates that a node takes.

    @property
    def vectors(self) -> np.ndarray:
        return self._matrix[0::2, : self._settings.dim]

    @property
    def contexts(self) -> np.ndarray:
        return self._matrix[1::2, : self._settings.dim]

    def train(self, walks: np.ndarray, done_before: float, done_after: float) -> None:
        """Train on a chunk of walks. The rate falls in a line to 0 as the share of training done goes to 1."""
        settings = self._settings
        rates = settings.learning_rate * np.maximum(1 - np.linspace(done_before, done_after, len(walks)), 1e-3)
        self._train(walks, rates.astype(np.float32), int(self._rng.integers(1 << 63)))

    def finish(self) -> None:
        """Bring `vectors` and `contexts` up to date, for a kernel that trains a copy."""

    def _train(self, walks: np.ndarray, rates: np.ndarray, seed: int) -> None:
        sampling = (self._settings.window, DRAWS * self._settings.negatives, seed, numba.get_num_threads())
        model, kernel = (self._matrix, self.mobility), _kernel(self._matrix.shape[1])
        kernel(model, walks, rates, self._noise, self._tiles, self._sharing, sampling)


def _aligned_zeros(rows: int, width: int) -> np.ndarray:
    """Rows that start on a cache line load at twice the speed."""
    flat = np.zeros(rows * width + LANES, np.float32)
    skip = -flat.ctypes.data % (4 * LANES) // 4
    return flat[skip : skip + rows * width].reshape(rows, width)


@numba.njit(cache=True)
def _plan_tile(walk: np.ndarray, noise: tuple, stream: np.uint64, rows: np.ndarray) -> tuple:
    """Fill `rows` with the matrix rows of a walk's tile: each distinct node's two, then the negatives.

    Returns their number, and for each position its node's slot, and the first and number of its negatives.
    """
    type_starts, keep, alias = noise
    length = 0
    while length < len(walk) and walk[length] >= 0:
        length += 1
    plan = np.empty((length, 3), np.int64)
    kinds = np.zeros((len(type_starts), 2), np.int64)
    table = np.full(256 if length <= 100 else 2048, -1, np.int16)
    used = 0
    for position in range(length):
        node = np.int64(walk[position])
        probe = (node * 2654435761 >> 12) & (len(table) - 1)
        while table[probe] >= 0 and rows[table[probe]] != 2 * node:
            probe = (probe + 1) & (len(table) - 1)
        if table[probe] < 0:
            table[probe] = used
            rows[used], rows[used + 1] = 2 * node, 2 * node + 1
            used += 2
        kind = 0
        while node >= type_starts[kind + 1]:
            kind += 1
        plan[position, 0], plan[position, 1] = table[probe], kind
        kinds[kind, 1] += 1
    for kind in range(len(type_starts) - 1):
        if kinds[kind, 1]:
            kinds[kind, 0], kinds[kind, 1] = used, max(1, POOL * kinds[kind, 1] // length)
            for _ in range(kinds[kind, 1]):
                rows[used] = 2 * pick(draw(stream, used), type_starts[kind], type_starts[kind + 1], keep, alias) + 1
                used += 1
    for position in range(length):
        kind = plan[position, 1]
        plan[position, 1], plan[position, 2] = kinds[kind, 0], kinds[kind, 1]
    return used, plan


@numba.njit(parallel=True, cache=True)
def draw_pools(walks: np.ndarray, noise: tuple, seed: int) -> np.ndarray:
    """Each walk's negatives, with the types of its own nodes in turn. An empty walk gets -1."""
    type_starts, keep, alias = noise
    pools = np.full((len(walks), POOL), -1, np.int32)
    for walk in numba.prange(len(walks)):
        length = np.count_nonzero(walks[walk] >= 0)
        for slot in range(POOL if length else 0):
            kind = np.searchsorted(type_starts, walks[walk, slot % length], "right") - 1
            bits = draw(seed, walk * POOL + slot)
            pools[walk, slot] = pick(bits, type_starts[kind], type_starts[kind + 1], keep, alias)
    return pools


@numba.njit(inline="always", fastmath=True)
def _sigmoid(score: np.float32) -> np.float32:
    """By a Padé form of tanh, within 0.001. Unlike exp, it vectorises."""
    half = min(max(score * np.float32(0.5), np.float32(-3.64)), np.float32(3.64))
    square = half * half
    above = half * (np.float32(945) + square * (np.float32(105) + square))
    return np.float32(0.5) + np.float32(0.5) * above / (
        np.float32(945) + square * (np.float32(420) + np.float32(15) * square)
    )


@cache
def _kernel(dim: int) -> Callable[..., None]:
    """Compiled for one width, so that a row's loop is unrolled."""

    @numba.njit(parallel=True, fastmath=True, cache=True, error_model="numpy")
    def train(
        model: tuple,
        walks: np.ndarray,
        rates: np.ndarray,
        noise: tuple,
        tiles: tuple,
        sharing: np.ndarray,
        sampling: tuple,
    ) -> None:
        matrix, mobility = model
        window, negatives, seed, threads = sampling
        tile, rows, used = tiles
        type_starts, keep, alias = noise
        batch, slots = rows.shape
        for first in range(0, len(walks), batch):
            size = min(batch, len(walks) - first)
            for member in numba.prange(size):
                base, rate, stream = member * slots, rates[first + member], draw(seed, first + member)
                count, plan = _plan_tile(walks[first + member], (type_starts, keep, alias), stream, rows[member])
                used[member] = count
                for slot in range(count):
                    copy_row(tile, base + slot, matrix, rows[member, slot], dim)

                room = (2 * window + negatives + LANES - 1) // LANES * LANES
                targets, scores = np.empty(room, np.int64), np.empty(room, np.float32)
                for position in range(len(plan) if len(plan) > 1 else 0):
                    # As in word2vec, the window shrinks at random, so near nodes count for more.
                    bits = draw(stream, slots + position)
                    reach = 1 + below(bits, window)
                    low = max(0, position - reach)
                    contexts = min(len(plan) - 1, position + reach) - low
                    for k in range(contexts):
                        targets[k] = base + plan[low + k + (low + k >= position), 0] + 1
                    for k in range(negatives):
                        bits = draw(bits, k)
                        context = low + below(bits, contexts)
                        context += context >= position
                        targets[contexts + k] = base + plan[context, 1] + below(bits >> np.uint64(32), plan[context, 2])
                    dots(tile, base + plan[position, 0], targets, contexts + negatives, scores, dim)
                    # The contexts share their negatives, so each negative weighs as much as one for every context.
                    for k in range(room):
                        chance = _sigmoid(scores[k])
                        scores[k] = rate * (
                            np.float32(1) - chance if k < contexts else -np.float32(contexts / DRAWS) * chance
                        )
                    pull(tile, base + plan[position, 0], targets, contexts + negatives, scores, dim)

                for slot in range(count):
                    add_row(tile, base + slot, np.float32(-1), matrix, rows[member, slot], dim)

            # Each row belongs to one thread, which adds its differences in the order of the walks.
            for thread in numba.prange(threads):
                mine = np.empty(size * slots, np.int64)
                flat, found = rows.reshape(-1), 0
                for member in range(size):
                    for slot in range(member * slots, member * slots + used[member]):
                        mine[found] = slot
                        found += below(np.uint64(flat[slot] >> 4) * np.uint64(2654435761), threads) == thread
                for k in range(found):
                    sharing[flat[mine[k]]] += 1
                for k in range(found):
                    row = flat[mine[k]]
                    damping = min(np.float32(1), np.float32(SHARED) / np.float32(sharing[row]))
                    add_row(matrix, row, damping * mobility[row >> 1], tile, mine[k], dim)
                    square = squared_length(matrix, row, dim)
                    if square > MAX_LENGTH * MAX_LENGTH:
                        add_row(matrix, row, np.float32(MAX_LENGTH / np.sqrt(square) - 1), matrix, row, dim)
                for k in range(found):
                    sharing[flat[mine[k]]] = 0

    return train

"""Skip-gram's tiles on the CPU. The steps are inlined into one kernel, so that `dim` is a constant in each."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from aghe.compose.metapath2vec.random import below, draw
from aghe.compose.metapath2vec.simd import LANES, add_row, copy_row, dots, pull, squared_length
from aghe.compose.metapath2vec.tiles import (
    FIRST_NEGATIVE,
    HASH_FACTOR,
    MAX_LENGTH,
    MAX_SHARING,
    NEGATIVES,
    SLOT,
    plan_tile,
)

DRAWS = 2  # Each negative is drawn this many times, at that fraction of its weight: the noise slows learning.


@cache
def training_kernel(dim: int) -> Callable[..., None]:
    """The kernel for rows of `dim` floats. Compiled for one width, it has a row's loop unrolled."""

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
        # A parallel loop takes arrays, but not tuples of them.
        matrix, mobility = model
        window, negatives, seed, threads = sampling
        tile_values, tile_rows, tile_sizes = tiles
        type_starts, keep, alias = noise
        batch, slots = tile_rows.shape

        for first in range(0, len(walks), batch):
            tile_count = min(batch, len(walks) - first)
            for tile in numba.prange(tile_count):
                walk = first + tile
                base = tile * slots
                stream = draw(seed, walk)
                size, plan = plan_tile(walks[walk], (type_starts, keep, alias), stream, tile_rows[tile])
                tile_sizes[tile] = size
                for slot in range(size):
                    copy_row(tile_values, base + slot, matrix, tile_rows[tile, slot], dim)
                _train_tile(tile_values, base, slots, plan, rates[walk], stream, window, negatives, dim)
                # The tile is left holding its differences from the matrix.
                for slot in range(size):
                    add_row(tile_values, base + slot, np.float32(-1), matrix, tile_rows[tile, slot], dim)

            for thread in numba.prange(threads):
                own_slots = _slots_of_thread(tile_rows, tile_sizes, tile_count, thread, threads)
                _add_differences(matrix, mobility, sharing, tile_values, tile_rows.reshape(-1), own_slots, dim)

    return train


@numba.njit(inline="always")
def _train_tile(
    values: np.ndarray,
    base: int,
    slots: int,
    plan: np.ndarray,
    rate: np.float32,
    stream: np.uint64,
    window: int,
    negatives: int,
    dim: int,
) -> None:
    """One gradient step for each position of a walk, on the tile that begins at row `base` of `values`."""
    capacity = (2 * window + negatives + LANES - 1) // LANES * LANES
    targets = np.empty(capacity, np.int64)
    scores = np.empty(capacity, np.float32)
    for position in range(len(plan) if len(plan) > 1 else 0):
        centre = base + plan[position, SLOT]
        contexts = _choose_targets(targets, plan, position, base, draw(stream, slots + position), window, negatives)
        dots(values, centre, targets, contexts + negatives, scores, dim)
        # Each score becomes a step. The contexts share their negatives, so a negative weighs as one for every context.
        for k in range(capacity):
            probability = _sigmoid(scores[k])
            gradient = np.float32(1) - probability if k < contexts else -np.float32(contexts / DRAWS) * probability
            scores[k] = rate * gradient
        pull(values, centre, targets, contexts + negatives, scores, dim)


@numba.njit(inline="always")
def _choose_targets(
    targets: np.ndarray, plan: np.ndarray, position: int, base: int, bits: np.uint64, window: int, negatives: int
) -> int:
    """Fill `targets` with the rows of a position's contexts, then of its negatives. Returns the number of contexts."""
    # As in word2vec, the window shrinks at random, so near nodes count for more.
    reach = 1 + below(bits, window)
    low = max(0, position - reach)
    contexts = min(len(plan) - 1, position + reach) - low
    for k in range(contexts):
        context = low + k
        context += context >= position  # The position itself is skipped.
        targets[k] = base + plan[context, SLOT] + 1
    for k in range(negatives):
        # A negative has the type of one of the contexts.
        bits = draw(bits, k)
        context = low + below(bits, contexts)
        context += context >= position
        negative = below(bits >> np.uint64(32), plan[context, NEGATIVES])
        targets[contexts + k] = base + plan[context, FIRST_NEGATIVE] + negative
    return contexts


@numba.njit(inline="always")
def _slots_of_thread(
    tile_rows: np.ndarray, tile_sizes: np.ndarray, tile_count: int, thread: int, threads: int
) -> np.ndarray:
    """Each row of the matrix belongs to one thread. These are the slots of this one's, in the order of the walks."""
    slots = tile_rows.shape[1]
    found = np.empty(tile_count * slots, np.int64)
    count = 0
    for tile in range(tile_count):
        for slot in range(tile_sizes[tile]):
            owner = below(np.uint64(tile_rows[tile, slot] >> 4) * np.uint64(HASH_FACTOR), threads)
            # Written always and kept by counting, as a branch here could not be predicted.
            found[count] = tile * slots + slot
            count += owner == thread
    return found[:count]


@numba.njit(inline="always")
def _add_differences(
    matrix: np.ndarray,
    mobility: np.ndarray,
    sharing: np.ndarray,
    differences: np.ndarray,
    row_of_slot: np.ndarray,
    slots: np.ndarray,
    dim: int,
) -> None:
    for slot in slots:
        sharing[row_of_slot[slot]] += 1
    for slot in slots:
        row = row_of_slot[slot]
        damping = min(np.float32(1), np.float32(MAX_SHARING) / np.float32(sharing[row]))
        add_row(matrix, row, damping * mobility[row >> 1], differences, slot, dim)
        square = squared_length(matrix, row, dim)
        if square > MAX_LENGTH * MAX_LENGTH:
            add_row(matrix, row, np.float32(MAX_LENGTH / np.sqrt(square) - 1), matrix, row, dim)
    for slot in slots:
        sharing[row_of_slot[slot]] = 0


@numba.njit(inline="always", fastmath=True)
def _sigmoid(score: np.float32) -> np.float32:
    """By a Padé form of tanh, within 0.001. Unlike exp, it vectorises."""
    half = min(max(score * np.float32(0.5), np.float32(-3.64)), np.float32(3.64))
    square = half * half
    numerator = half * (np.float32(945) + square * (np.float32(105) + square))
    denominator = np.float32(945) + square * (np.float32(420) + np.float32(15) * square)
    return np.float32(0.5) + np.float32(0.5) * numerator / denominator

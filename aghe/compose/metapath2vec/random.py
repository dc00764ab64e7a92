"""SplitMix64. Each walk has its own stream, so no result depends on which thread took it."""

import numba
import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@numba.njit(inline="always")
def draw(stream: np.uint64, count: int) -> np.uint64:
    """The `count`-th 64 random bits of a stream. They also serve as the name of a new stream."""
    bits = np.uint64(stream) + np.uint64(count + 1) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@numba.njit(inline="always")
def below(bits: np.uint64, limit: int) -> np.int64:
    """A whole number under `limit`, from the low 32 bits."""
    return np.int64(((bits & np.uint64(0xFFFFFFFF)) * np.uint64(limit)) >> np.uint64(32))


@numba.njit(inline="always")
def pick(bits: np.uint64, start: int, stop: int, keep: np.ndarray, alias: np.ndarray) -> np.int64:
    """A weighted choice from start..stop in constant time, by the tables of `alias_tables`."""
    slot = start + below(bits, stop - start)
    high_bits = np.float32(bits >> np.uint64(40))
    return slot if high_bits < keep[slot] * np.float32(1 << 24) else start + alias[slot]


@numba.njit(cache=True)
def alias_tables(starts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vose's alias method, for each run of weights between two `starts`.

    Returns, for each slot, the probability of keeping it once it is drawn, and the slot of its run to take otherwise.
    """
    keep = np.ones(len(weights), np.float32)
    alias = np.zeros(len(weights), np.int32)
    for run in range(len(starts) - 1):
        start = starts[run]
        size = starts[run + 1] - start
        own = weights[start : start + size]
        if size == 0 or own.min() == own.max():
            continue
        mass = own.astype(np.float64)
        mass *= size / mass.sum()
        # Slots under the mean stack up from the front, and those over it from the back.
        stack = np.empty(size, np.int32)
        small = 0
        large = size
        for slot in range(size):
            if mass[slot] < 1:
                stack[small] = slot
                small += 1
            else:
                large -= 1
                stack[large] = slot
        while small > 0 and large < size:
            small -= 1
            taker = stack[small]
            giver = stack[large]
            keep[start + taker] = mass[taker]
            alias[start + taker] = giver
            mass[giver] -= 1 - mass[taker]
            if mass[giver] < 1:
                large += 1
                stack[small] = giver
                small += 1
    return keep, alias

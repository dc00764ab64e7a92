"""The kernel behind `top_k`."""

import numba
import numpy as np

RUN = 64


@numba.njit(parallel=True, cache=True)
def select(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    columns = np.zeros((len(scores), k), np.int64)
    values = np.full((len(scores), k), -np.inf, scores.dtype)
    for row in numba.prange(len(scores)):
        best, places = values[row], columns[row]
        for start in range(0, scores.shape[1], RUN):
            # Counting vectorises, and nearly every run has nothing above the k-th best so far.
            run, floor, above = scores[row, start : start + RUN], best[k - 1], np.int32(0)
            for index in range(len(run)):
                above += np.int32(run[index] > floor)
            for index in range(len(run) if above else 0):
                if run[index] > best[k - 1]:
                    place = k - 1
                    while place and best[place - 1] < run[index]:
                        best[place], places[place] = best[place - 1], places[place - 1]
                        place -= 1
                    best[place], places[place] = run[index], start + index
    return columns, values

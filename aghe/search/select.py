"""The kernel behind `top_k`."""

import numba
import numpy as np

RUN = 64


@numba.njit(nogil=True, cache=True)
def keep_best(scores: np.ndarray, first_column: int, columns: np.ndarray, values: np.ndarray) -> None:
    """Merge a tile of scores into each row's best `columns` and `values` so far."""
    k = values.shape[1]
    for row in range(len(scores)):
        best, places = values[row], columns[row]
        for start in range(0, scores.shape[1], RUN):
            # Counting vectorises, and nearly every run has nothing above the k-th best so far.
            run, floor, above = scores[row, start : start + RUN], best[k - 1], np.int32(0)
            if len(run) == RUN:
                for index in range(RUN):
                    above += np.int32(run[index] > floor)
                if not above:
                    continue
            for index in range(len(run)):
                if run[index] > best[k - 1]:
                    place = k - 1
                    while place and best[place - 1] < run[index]:
                        best[place], places[place] = best[place - 1], places[place - 1]
                        place -= 1
                    best[place], places[place] = run[index], first_column + start + index

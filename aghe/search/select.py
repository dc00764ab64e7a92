"""The kernel behind `top_k`."""

import numba
import numpy as np

RUN = 64


@numba.njit(nogil=True, cache=True)
def keep_best(scores: np.ndarray, first_column: int, columns: np.ndarray, values: np.ndarray) -> None:
    """Merge a tile of `scores` that begins at `first_column` into each row's best `columns` and `values`, (rows, k)."""
    k = values.shape[1]
    for row in range(len(scores)):
        best_values = values[row]
        best_columns = columns[row]
        for start in range(0, scores.shape[1], RUN):
            run = scores[row, start : start + RUN]
            if len(run) == RUN:
                # Counting vectorises, and nearly every run has nothing above the k-th best so far.
                floor = best_values[k - 1]
                above = np.int32(0)
                for index in range(RUN):
                    above += np.int32(run[index] > floor)
                if not above:
                    continue
            for index in range(len(run)):
                if run[index] > best_values[k - 1]:
                    place = k - 1
                    while place and best_values[place - 1] < run[index]:
                        best_values[place] = best_values[place - 1]
                        best_columns[place] = best_columns[place - 1]
                        place -= 1
                    best_values[place] = run[index]
                    best_columns[place] = first_column + start + index

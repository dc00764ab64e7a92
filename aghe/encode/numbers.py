"""Numbers, as the normal scores of their ranks: a budget of billions weighs no more than a year."""

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from aghe.io.state import State

KNOTS = 512


class NumberEncoder:
    def read(self, rows: pa.Table) -> np.ndarray:
        return np.column_stack([column.to_numpy() for column in rows.columns])

    def fit(self, inputs: np.ndarray) -> State:
        state: State = {}
        for index, column in enumerate(inputs.T):
            known = np.sort(column[~np.isnan(column)])
            known = known if len(known) else np.zeros(1)
            knots = np.unique(known[np.linspace(0, len(known) - 1, KNOTS).astype(int)])
            ranks = (known.searchsorted(knots, "left") + known.searchsorted(knots, "right")) / (2 * len(known))
            scores = ndtri(ranks.clip(0.001, 0.999))
            state[f"knots_{index}"] = knots
            state[f"scores_{index}"] = scores - np.interp(known, knots, scores).mean()
        state["has_gaps"] = np.isnan(inputs).any(axis=0)
        return state

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        """A gap takes the column's mean, and is marked in a column of its own."""
        scores = [np.interp(column, state[f"knots_{i}"], state[f"scores_{i}"]) for i, column in enumerate(inputs.T)]
        gaps = np.isnan(inputs)
        return np.hstack([np.where(gaps, 0, np.column_stack(scores)), gaps[:, state["has_gaps"]]])

"""Numbers, as the normal scores of their ranks: a budget of billions weighs no more than a year."""

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from aghe.encode.encoder import Encoder
from aghe.io.state import State

KNOTS = 512


class NumberEncoder(Encoder[None, np.ndarray]):
    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, columns), with NaN for a gap."""
        return np.column_stack([column.to_numpy() for column in rows.columns])

    def fit(self, inputs: np.ndarray) -> State:
        state: State = {}
        for index, column in enumerate(inputs.T):
            state[f"knots_{index}"], state[f"scores_{index}"] = _normal_scores(column)
        state["has_gaps"] = np.isnan(inputs).any(axis=0)
        return state

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        """A gap takes the column's mean, and is marked in a column of its own."""
        scores = [
            np.interp(column, state[f"knots_{index}"], state[f"scores_{index}"])
            for index, column in enumerate(inputs.T)
        ]
        gaps = np.isnan(inputs)
        filled = np.where(gaps, 0, np.column_stack(scores))
        return np.hstack([filled, gaps[:, state["has_gaps"]]])


def _normal_scores(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of the column to interpolate between, and their scores, which give the column a mean of 0."""
    known = np.sort(column[~np.isnan(column)])
    if not len(known):
        known = np.zeros(1)
    knots = np.unique(known[np.linspace(0, len(known) - 1, KNOTS).astype(int)])
    # Equal values share their middle rank.
    ranks = (known.searchsorted(knots, "left") + known.searchsorted(knots, "right")) / (2 * len(known))
    scores = ndtri(ranks.clip(0.001, 0.999))
    return knots, scores - np.interp(known, knots, scores).mean()

"""Vectors that the user brings. They pass unchanged unless they are wider than `vectors.dim`."""

import numpy as np
import pyarrow as pa

from aghe.compute.linalg import principal_axes, sample_rows
from aghe.encode.encoder import Encoder
from aghe.io.state import State
from aghe.recipe.settings import VectorSettings


class VectorEncoder(Encoder[VectorSettings, np.ndarray]):
    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, the user's width)."""
        values = rows["vector"].combine_chunks().flatten().to_numpy()
        return values.reshape(len(rows), -1)

    def fit(self, inputs: np.ndarray) -> State:
        if inputs.shape[1] <= self.settings.dim:
            return {}
        sample = inputs[sample_rows(len(inputs), self.seed)]
        return {"axes": principal_axes(sample - sample.mean(axis=0), self.settings.dim, self.seed)}

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        return inputs @ state["axes"] if state else inputs

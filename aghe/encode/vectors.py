"""Vectors that the user brings. They pass unchanged unless they are wider than `vectors.dim`."""

import numpy as np
import pyarrow as pa

from aghe.compute.linalg import principal_axes, sample_rows
from aghe.io.state import State
from aghe.recipe.settings import VectorSettings


class VectorEncoder:
    def __init__(self, settings: VectorSettings, seed: int) -> None:
        self.dim, self.seed = settings.dim, seed

    def read(self, rows: pa.Table) -> np.ndarray:
        return rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)

    def fit(self, inputs: np.ndarray) -> State:
        if inputs.shape[1] <= self.dim:
            return {}
        sample = inputs[sample_rows(len(inputs), self.seed)]
        return {"axes": principal_axes(sample - sample.mean(axis=0), self.dim, self.seed)}

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        return inputs @ state["axes"] if state else inputs

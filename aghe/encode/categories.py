"""Categories, as one column for each value; many values are reduced to their principal axes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aghe.compute.linalg import principal_axes
from aghe.graph.graph import positions_in
from aghe.io.state import State

MAX_VALUES = 2000
MAX_WIDTH = 64


class CategoryEncoder:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def read(self, rows: pa.Table) -> list[pa.Array]:
        return [column.combine_chunks() for column in rows.columns]

    def fit(self, inputs: list[pa.Array]) -> State:
        values = []
        for column in inputs:
            counts = pa.table(pc.value_counts(column.flatten()).flatten(), names=["value", "count"])
            commonest = counts.sort_by([("count", "descending"), ("value", "ascending")])["value"]
            values.append(commonest[:MAX_VALUES].to_pylist())
        marks = _marks(inputs, values)
        wide = marks.shape[1] > MAX_WIDTH
        axes = principal_axes(marks, MAX_WIDTH, self.seed) if wide else np.eye(marks.shape[1], dtype=np.float32)
        return {"values": values, "axes": axes}

    def transform(self, state: State, inputs: list[pa.Array]) -> np.ndarray:
        return _marks(inputs, state["values"]) @ state["axes"]


def _marks(columns: list[pa.Array], values: list[list[str]]) -> sparse.csr_array:
    """A cell with many values has the same length as a cell with one."""
    blocks = []
    for column, known in zip(columns, values, strict=True):
        sizes = pc.list_value_length(column).fill_null(0).to_numpy()
        rows = np.repeat(np.arange(len(column)), sizes)
        places = positions_in(pa.array(known, column.type.value_type), column.flatten())
        rows, places = rows[places >= 0], places[places >= 0]
        blocks.append(sparse.csr_array((sizes[rows] ** -0.5, (rows, places)), (len(column), len(known)), np.float32))
    return sparse.hstack(blocks, format="csr")

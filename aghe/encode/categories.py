"""Categories, as one column for each value; many values are reduced to their principal axes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aghe.compute.linalg import principal_axes
from aghe.encode.encoder import Encoder
from aghe.graph.graph import positions_in
from aghe.io.state import State

MAX_VALUES = 2000  # Of each column.
MAX_WIDTH = 64


class CategoryEncoder(Encoder[None, list[pa.Array]]):
    def read(self, rows: pa.Table) -> list[pa.Array]:
        """The columns. Each cell is a list of values."""
        return [column.combine_chunks() for column in rows.columns]

    def fit(self, inputs: list[pa.Array]) -> State:
        values = [_commonest_values(column) for column in inputs]
        indicators = _indicators(inputs, values)
        width = indicators.shape[1]
        if width <= MAX_WIDTH:
            return {"values": values, "axes": np.eye(width, dtype=np.float32)}
        return {"values": values, "axes": principal_axes(indicators, MAX_WIDTH, self.seed)}

    def transform(self, state: State, inputs: list[pa.Array]) -> np.ndarray:
        return _indicators(inputs, state["values"]) @ state["axes"]


def _commonest_values(column: pa.Array) -> list[str]:
    counts = pa.table(pc.value_counts(column.flatten()).flatten(), names=["value", "count"])
    ranked = counts.sort_by([("count", "descending"), ("value", "ascending")])
    return ranked["value"][:MAX_VALUES].to_pylist()


def _indicators(columns: list[pa.Array], values: list[list[str]]) -> sparse.csr_array:
    """(rows, the known values of all columns)."""
    blocks = [_multi_hot(column, known) for column, known in zip(columns, values, strict=True)]
    return sparse.hstack(blocks, format="csr")


def _multi_hot(column: pa.Array, known: list[str]) -> sparse.csr_array:
    """(rows, known values). A cell with many values has the same length as a cell with one."""
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    positions = positions_in(pa.array(known, column.type.value_type), column.flatten())
    is_known = positions >= 0
    rows = np.repeat(np.arange(len(column)), sizes)[is_known]
    weights = (sizes[rows] ** -0.5).astype(np.float32)
    return sparse.csr_array((weights, (rows, positions[is_known])), shape=(len(column), len(known)))

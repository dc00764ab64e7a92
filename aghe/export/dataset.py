"""Stage 5: all that an export holds, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.classify.predictions import Predictions
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Edges, Graph

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from aghe.recommend.links import Target

FORMATS = ("parquet", "pyg", "npy", "csv", "recbole", "mmrec", "graphml", "sehgnn")
SPLIT_FORMATS = ("recbole", "mmrec")
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Benchmark:
    """`parts` has the train, valid and test pairs. `training` is the graph without the last two."""

    target: "Target"
    parts: Mapping[str, "csr_array"]
    training: Graph
    item_features: Mapping[str, Sequence[MaskedMatrix]]
    about: dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    """Mappings are by node type, but for `predicted_edges`. The first of `embeddings` is the main one."""

    name: str
    graph: Graph
    embeddings: Mapping[str, Mapping[str, np.ndarray]]
    flags: Mapping[str, Mapping[str, np.ndarray]]  # has_<modality>, has_embedding and isolated.
    predictions: Mapping[str, Predictions]
    clusters: Mapping[str, np.ndarray]
    predicted_edges: Mapping[str, Edges]
    float_type: type
    benchmark: Benchmark | None
    tensors: Callable[[str], Iterator[tuple[str, MaskedMatrix]]]

    @property
    def relations(self) -> dict[str, Edges]:
        return {**self.graph.edges, **self.predicted_edges}

    def vectors(self, node_type: str, name: str = "embedding") -> dict[str, np.ndarray]:
        """The main composition under `name`, and each further one under name_<composition>."""
        return {
            f"{name}_{composition}" if number else name: by_type[node_type]
            for number, (composition, by_type) in enumerate(self.embeddings.items())
            if node_type in by_type
        }


def spans(rows: int) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, max(rows, 1), ROWS_AT_ONCE)]

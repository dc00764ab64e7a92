"""Stage 5: all that an export holds, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aghe.graph.graph import Graph
from aghe.tasks.predictions import Predictions

FORMATS = ("parquet", "pyg")


@dataclass(frozen=True)
class Dataset:
    """Each mapping is by node type. The first of `embeddings` is the main one."""

    graph: Graph
    embeddings: Mapping[str, Mapping[str, np.ndarray]]
    flags: Mapping[str, Mapping[str, np.ndarray]]  # has_<modality>, has_embedding and isolated.
    predictions: Mapping[str, Predictions]

    def vectors(self, node_type: str, name: str) -> dict[str, np.ndarray]:
        """The main composition under `name`, and each further one under name_<composition>."""
        return {
            f"{name}_{composition}" if number else name: by_type[node_type]
            for number, (composition, by_type) in enumerate(self.embeddings.items())
        }

"""Stage 5: all that an export holds, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from aghe.classify.predictions import Predictions
from aghe.compute.matrix import MaskedMatrix
from aghe.export.manifest import Split
from aghe.graph.graph import Edges, Graph

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from aghe.recommend.target import Target

ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Benchmark:
    """Interactions divided for training and scoring a recommender.

    Attributes:
        target: The relation that was divided, with its user and item types.
        parts: The pairs under "train", "valid" and "test", each (users, items).
        training: The graph without the validation and test links.
        item_features: The items' "text" and "image" features, each (items, width).
        about: How the division was made, for the manifest.
    """

    target: "Target"
    parts: Mapping[str, "csr_array"]
    training: Graph
    item_features: Mapping[str, Sequence[MaskedMatrix]]
    about: Split


@dataclass(frozen=True)
class Dataset:
    """The enriched graph. Every array has a row for each node of its type.

    Attributes:
        name: The recipe's name.
        graph: The nodes and edges.
        embeddings: Vectors (nodes, width) by composition and then node type. The first composition is the main one.
        flags: has_<modality>, has_embedding and isolated, by node type.
        predictions: Predicted labels, by node type.
        clusters: Each node's cluster or -1, by node type.
        predicted_edges: Predicted links, by the name of their relation.
        float_type: The numpy type in which vectors are written.
        benchmark: The split, for the formats that have one.
        tensors: Makes a node type's SeHGNN tensors one at a time, each named "metapath:features".
    """

    name: str
    graph: Graph
    embeddings: Mapping[str, Mapping[str, np.ndarray]]
    flags: Mapping[str, Mapping[str, np.ndarray]]
    predictions: Mapping[str, Predictions]
    clusters: Mapping[str, np.ndarray]
    predicted_edges: Mapping[str, Edges]
    float_type: type
    benchmark: Benchmark | None
    tensors: Callable[[str], Iterator[tuple[str, MaskedMatrix]]]

    @property
    def relations(self) -> dict[str, Edges]:
        """The graph's relations, and then the predicted ones."""
        return {**self.graph.edges, **self.predicted_edges}

    def feedback(self, relation: str) -> np.ndarray | None:
        """(edges,) 1 for liked, 0 for seen and -1 for disliked; or None where all of a relation's edges are liked."""
        if relation in self.predicted_edges or self.graph.liked(relation).all():
            return None
        return self.graph.feedback(relation)

    def vectors(self, node_type: str, name: str = "embedding") -> dict[str, np.ndarray]:
        """A node type's main vectors under `name`, and each further composition's under <name>_<composition>."""
        main = next(iter(self.embeddings))
        named = {}
        for composition, by_type in self.embeddings.items():
            if node_type in by_type:
                title = name if composition == main else f"{name}_{composition}"
                named[title] = by_type[node_type]
        return named


def spans(rows: int) -> list[slice]:
    """Slices that cover `rows` rows, so that no table is held whole. An empty table has one, for its header."""
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, max(rows, 1), ROWS_AT_ONCE)]

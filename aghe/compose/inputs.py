"""What compositions are made from.

A feature block is one encoder's output, named like "film.text". Means are taken within a feature block; different
feature blocks are joined side by side.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aghe.compose.propagate import Source, neighbour_mean
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.recipe.recipe import Recipe

FeatureBlocks = Mapping[str, MaskedMatrix]  # By name. Each has a row for every node of a type, or edge of a relation.


@dataclass(frozen=True)
class CompositionInputs:
    """The graph, and what the earlier stages made of it.

    Attributes:
        node_features: Each node type's own feature blocks.
        edge_features: Each relation's feature blocks.
        walk_vectors: Each node type's MetaPath2Vec vectors, (nodes, metapath.dim).
        modalities: The modality of each feature block, by the block's name.
    """

    graph: Graph
    recipe: Recipe
    node_features: Mapping[str, FeatureBlocks] = field(default_factory=dict)
    edge_features: Mapping[str, FeatureBlocks] = field(default_factory=dict)
    walk_vectors: Mapping[str, MaskedMatrix] = field(default_factory=dict)
    modalities: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def features(self) -> dict[str, FeatureBlocks]:
        """Each node type's feature blocks, own or borrowed.

        A type with no content takes the mean of its neighbours', working outwards from the types that have some.
        """
        known = {node_type: blocks for node_type, blocks in self.node_features.items() if blocks}
        while True:
            lacking = [node_type for node_type in self.graph.nodes if node_type not in known]
            means = {node_type: self.neighbour_means(node_type, known) for node_type in lacking}
            borrowed = {node_type: blocks for node_type, blocks in means.items() if blocks}
            if not borrowed:
                return known
            known |= borrowed

    def features_of(self, node_type: str) -> FeatureBlocks:
        """One type's `features`. Empty where no content is within its reach."""
        return self.features.get(node_type, {})

    def neighbour_means(
        self, node_type: str, features: Mapping[str, FeatureBlocks], own: FeatureBlocks | None = None
    ) -> FeatureBlocks:
        """For each feature block, its mean over the neighbours of each node.

        Args:
            node_type: The type whose nodes get a row each.
            features: The neighbours' feature blocks, by node type.
            own: The nodes' own feature blocks, where a node is to count as one of its neighbours.
        """
        own = own or {}
        sources: dict[str, list[Source]] = {name: [] for name in own}
        for step in self.graph.schema.steps_from(node_type):
            for name, matrix in features.get(step.end, {}).items():
                sources.setdefault(name, []).append((self.graph.adjacency(step), matrix))
        return {name: neighbour_mean(found, own.get(name)) for name, found in sources.items()}

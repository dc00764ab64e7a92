"""Stage 3: the pieces of each block of a composition, for every node type.

Features lie in spaces, one for each encoder's output, named like "film.text". Means are taken within a space;
different spaces are joined side by side.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from aghe.compose.fusion import Piece
from aghe.compose.metapath2vec import walk_cycles
from aghe.compose.propagate import along, neighbour_mean
from aghe.compose.tensors import Selection, select_paths, tensors
from aghe.compose.walks import entries
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Step, path_name
from aghe.recipe.recipe import Recipe

Spaces = Mapping[str, MaskedMatrix]


@dataclass(frozen=True)
class Ingredients:
    node_features: Mapping[str, Spaces]
    edge_features: Mapping[str, Spaces]
    walk_vectors: Mapping[str, MaskedMatrix]
    modalities: Mapping[str, str]


@dataclass(frozen=True)
class Composer:
    graph: Graph
    ingredients: Ingredients
    recipe: Recipe

    def pieces(self, block: str, node_type: str) -> Iterator[Piece]:
        return getattr(self, f"_{block}")(node_type)

    @cached_property
    def features(self) -> dict[str, Spaces]:
        """A type with no content takes the mean of its neighbours', working outwards from those that have some."""
        known = {name: spaces for name, spaces in self.ingredients.node_features.items() if spaces}
        while borrowed := {
            name: spaces
            for name in self.graph.nodes
            if name not in known and (spaces := self.means(self.graph.schema.steps_from(name), known, {}))
        }:
            known |= borrowed
        return known

    def means(self, steps: list[Step], features: Mapping[str, Spaces], own: Spaces) -> dict[str, MaskedMatrix]:
        sources: dict[str, list[tuple[csr_array, MaskedMatrix]]] = {space: [] for space in own}
        for step in steps:
            for space, block in features.get(step.end, {}).items():
                sources.setdefault(space, []).append((self.graph.adjacency(step), block))
        return {space: neighbour_mean(found, own.get(space)) for space, found in sources.items()}

    def _features(self, node_type: str) -> Iterator[Piece]:
        return (Piece(space, block) for space, block in self.features.get(node_type, {}).items())

    def _agg(self, node_type: str) -> Iterator[Piece]:
        """AGHE, equation 4."""
        means = self.means(self.graph.schema.steps_from(node_type), self.features, self.features.get(node_type, {}))
        return (Piece(space, block) for space, block in means.items())

    def _metapath(self, node_type: str) -> Iterator[Piece]:
        """AGHE, equation 2: the node's vector and the mean at the end of each of its metapaths count alike."""
        own = self.ingredients.walk_vectors.get(node_type)
        if own is None or not own.present.any():
            return
        total, count = own.values.copy(), own.present.astype(np.float32)
        for cycle in walk_cycles(self.graph.schema, self.recipe.metapath):
            for path in entries(cycle):
                if path[0].start == node_type:
                    reached = self._along(path, own)
                    total += reached.values
                    count += reached.present
        yield Piece("metapath", MaskedMatrix(total / np.maximum(count, 1)[:, None], count > 0))

    def _sehgnn(self, node_type: str) -> Iterator[Piece]:
        """A tensor for each metapath up to the hop limit that ends at a type with content of its own."""
        own, paths = self.ingredients.node_features, self.tensor_paths(node_type).paths
        # Borrowed features would repeat the shortest paths' tensors, so they stand in only where there are none.
        if own.get(node_type) or not paths:
            yield from self._features(node_type)
        for end in dict.fromkeys(path[-1].end for path in paths):
            for space, block in own[end].items():
                for path, tensor in tensors(self.graph, [path for path in paths if path[-1].end == end], block):
                    yield Piece(f"{path_name(path)}:{space}", tensor)

    def tensor_paths(self, node_type: str) -> Selection:
        own, settings = self.ingredients.node_features, self.recipe.sehgnn
        widths = {name: sum(block.values.shape[1] for block in spaces.values()) for name, spaces in own.items()}
        return select_paths(self.graph, node_type, settings.hops, widths, settings)

    def _edges(self, node_type: str) -> Iterator[Piece]:
        """The mean of the features of a node's edges, relation by relation."""
        for step in self.graph.schema.steps_from(node_type):
            for space, block in self.ingredients.edge_features.get(step.relation, {}).items():
                ends, shape = self.graph.leaving(step), (len(self.graph.nodes[node_type]), len(block.values))
                incidence = csr_array((np.ones(len(ends[0]), np.float32), ends), shape=shape)
                yield Piece(f"{step.name}:{space}", neighbour_mean([(incidence, block)]))

    def _along(self, path: Metapath, block: MaskedMatrix) -> MaskedMatrix:
        return along([self.graph.adjacency(step) for step in path], block)

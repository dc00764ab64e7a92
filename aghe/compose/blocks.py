"""Stage 3: the pieces of each block of a composition, for every node type.

Features lie in spaces, one for each encoder's output, named like "film.text". Means are taken within a space;
different spaces are joined side by side.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from aghe.block import Block
from aghe.compose.fusion import Piece
from aghe.compose.metapath2vec import walk_cycles
from aghe.compose.propagate import along, neighbour_mean
from aghe.compose.walks import entries
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Step, path_name
from aghe.recipe.recipe import Recipe

MAX_TENSORS = 200

Spaces = Mapping[str, Block]


@dataclass(frozen=True)
class Ingredients:
    node_features: Mapping[str, Spaces]
    edge_features: Mapping[str, Spaces]
    walk_vectors: Mapping[str, Block]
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
            if name not in known and (spaces := self._means(self.graph.schema.steps_from(name), known, {}))
        }:
            known |= borrowed
        return known

    def _means(self, steps: list[Step], features: Mapping[str, Spaces], own: Spaces) -> dict[str, Block]:
        sources: dict[str, list[tuple[csr_array, Block]]] = {space: [] for space in own}
        for step in steps:
            for space, block in features.get(step.end, {}).items():
                sources.setdefault(space, []).append((self.graph.adjacency(step), block))
        return {space: neighbour_mean(found, own.get(space)) for space, found in sources.items()}

    def _features(self, node_type: str) -> Iterator[Piece]:
        return (Piece(space, block) for space, block in self.features.get(node_type, {}).items())

    def _agg(self, node_type: str) -> Iterator[Piece]:
        """AGHE, equation 4."""
        means = self._means(self.graph.schema.steps_from(node_type), self.features, self.features.get(node_type, {}))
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
        yield Piece("metapath", Block(total / np.maximum(count, 1)[:, None], count > 0))

    def _sehgnn(self, node_type: str) -> Iterator[Piece]:
        """A tensor for each metapath up to the hop limit that ends at a type with content of its own."""
        own, hops = self.ingredients.node_features, self.recipe.sehgnn.hops
        paths = [path for path in self.graph.schema.paths_from(node_type, hops) if own.get(path[-1].end)]
        if len(paths) > MAX_TENSORS:
            raise AgheError(f"{node_type} has {len(paths)} metapaths of up to {hops} hops. Lower sehgnn.hops.")
        # Borrowed features would repeat the shortest paths' tensors, so they stand in only where there are none.
        if own.get(node_type) or not paths:
            yield from self._features(node_type)
        for end in dict.fromkeys(path[-1].end for path in paths):
            for space, block in own[end].items():
                for path, tensor in self._by_shared_suffix([p for p in paths if p[-1].end == end], (), block):
                    yield Piece(f"{path_name(path)}:{space}", tensor)

    def _by_shared_suffix(
        self, paths: list[Metapath], suffix: Metapath, block: Block
    ) -> Iterator[tuple[Metapath, Block]]:
        """`block` has come along `suffix`. Each longer suffix is computed once, for all paths that end in it."""
        if suffix in paths:
            yield suffix, block
        longer = [path for path in paths if len(path) > len(suffix)]
        for step in dict.fromkeys(path[-len(suffix) - 1] for path in longer):
            sharing = [path for path in longer if path[-len(suffix) - 1] == step]
            yield from self._by_shared_suffix(sharing, (step, *suffix), self._along((step,), block))

    def _edges(self, node_type: str) -> Iterator[Piece]:
        """The mean of the features of a node's edges, relation by relation."""
        for step in self.graph.schema.steps_from(node_type):
            edges = self.graph.edges[step.relation]
            for space, block in self.ingredients.edge_features.get(step.relation, {}).items():
                ends = (edges.target if step.backwards else edges.source, np.arange(len(edges), dtype=np.int32))
                shape = (len(self.graph.nodes[node_type]), len(edges))
                incidence = csr_array((np.ones(len(edges), np.float32), ends), shape=shape)
                yield Piece(f"{step.name}:{space}", neighbour_mean([(incidence, block)]))

    def _full(self, node_type: str) -> Iterator[Piece]:
        """Own features, their neighbours' means, edge features and MetaPath2Vec, each with a set share."""
        settings = self.recipe.full

        def shared_out(group: str, share: float, pieces: list[Piece]) -> Iterator[Piece]:
            weights = [settings.weight(self.ingredients.modalities.get(p.name.rpartition(":")[2], "")) for p in pieces]
            for piece, weight in zip(pieces, weights, strict=True):
                if share * weight:
                    yield replace(piece, name=f"{group}.{piece.name}", share=share * weight / sum(weights))

        means = self._means(self.graph.schema.steps_from(node_type), self.features, {})
        around = [*(Piece(space, block) for space, block in means.items()), *self._edges(node_type)]
        yield from shared_out("own", 1, list(self._features(node_type)))
        yield from shared_out("around", settings.neighbours, around)
        yield from shared_out("walks", settings.metapath, list(self._metapath(node_type)))

    def _along(self, path: Metapath, block: Block) -> Block:
        return along([self.graph.adjacency(step) for step in path], block)

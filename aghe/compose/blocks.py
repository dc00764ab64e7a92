"""Stage 3: the pieces of each block of a composition, for every node type.

Features lie in spaces, one for each encoder's output, named like "film.text". Means are taken within a space;
different spaces are joined side by side.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from aghe.block import Block, State
from aghe.compose.fusion import Piece
from aghe.compose.metapath2vec import walk_cycles
from aghe.compose.propagate import along, neighbour_mean, peer_mean
from aghe.compose.tensors import Selection, select_paths, tensors
from aghe.compose.walks import entries
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Step, path_name
from aghe.linalg import add_scaled, centre_and_scale, sample_rows
from aghe.recipe.recipe import Recipe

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

    def full(self, node_type: str, scalers: State) -> Iterator[Piece]:
        """Own features drawn towards their peers', then the peers', the neighbours', edge features and MetaPath2Vec.

        Uses the `scalers` that it finds, and adds those that it fits.
        """
        settings, graph, own = self.recipe.full, self.graph, self.features.get(node_type, {})
        steps = graph.schema.steps_from(node_type)
        direct = [graph.adjacency(step) for step in steps if step.end == node_type]
        shared = [(graph.adjacency(step), graph.adjacency(step.reversed())) for step in steps if step.end != node_type]
        foreign = {
            name: {space: block for space, block in spaces.items() if space not in own}
            for name, spaces in self.features.items()
        }
        others = [
            *(Piece(space, block) for space, block in self._means(steps, foreign, {}).items()),
            *self._edges(node_type),
        ]

        def weight(name: str) -> float:
            return settings.weight(self.ingredients.modalities.get(name.rpartition(":")[2], ""))

        def scaled(name: str, block: Block, centred: bool) -> np.ndarray:
            if name not in scalers:
                rows = np.flatnonzero(block.present) if centred else np.arange(len(block.present))
                scalers[f"{name}.mean"], scalers[name] = centre_and_scale(block.values[rows[sample_rows(len(rows), 0)]])
            values = block.values - scalers[f"{name}.mean"] if centred else block.values
            values *= block.present[:, None] * np.float32(scalers[name])
            return values

        total = sum(map(weight, own)) or 1
        around = settings.neighbours / (total * bool(own) + sum(weight(piece.name) for piece in others) or 1)
        for space, block in own.items():
            if not weight(space):
                continue
            values, present = scaled(space, block, centred=True), block.present
            if steps:
                peers = peer_mean(direct, shared, values)
                scaled(f"peers.{space}", peers, centred=False)
                if around:
                    yield Piece(f"peers.{space}", peers, around * weight(space))
                add_scaled(values, settings.peers, peers.values)
                present = present | (peers.present & (settings.peers > 0))
            yield Piece(f"own.{space}", Block(values, present), weight(space) / total)
        for piece in others:
            if around * weight(piece.name):
                yield replace(piece, name=f"around.{piece.name}", share=around * weight(piece.name))
        for piece in self._metapath(node_type) if settings.metapath else ():
            yield replace(piece, share=settings.metapath)

    def _along(self, path: Metapath, block: Block) -> Block:
        return along([self.graph.adjacency(step) for step in path], block)

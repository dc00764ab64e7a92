"""The `full` block, the label-free fusion. Its pieces' shares were chosen on data outside the benchmarks."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from aghe.compose.agreement import MIN_WIDTH, fit_agreement
from aghe.compose.blocks.base import Block, Needs, Reduction
from aghe.compose.blocks.edges import EdgeMeans
from aghe.compose.blocks.metapath import MetapathMeans
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs, FeatureBlocks
from aghe.compose.propagate import peer_mean
from aghe.compute.linalg import add_scaled
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.scaling import Scaler
from aghe.io.state import State


class Full(Block):
    lacking = "there are no edges, and no text, images, numbers, categories or vectors"
    setting_keys = ("full",)

    def needs(self) -> Needs:
        return Needs(node_features=True, edge_features=True, walks=self.recipe.full.metapath > 0)

    def reduction(self) -> Reduction:
        return Reduction(self.recipe.full.dim, self.recipe.full.flatten)

    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        return _FullPieces(inputs, node_type, fitted).pieces()

    def notes(self, inputs: CompositionInputs, node_type: str) -> list[str]:
        notes = []
        if not any(inputs.node_features.values()):
            notes.append(f"full goes without features, as {Block.lacking}")
        if not inputs.graph.edges:
            notes.append(f"full goes without metapath, as {MetapathMeans.lacking}")
        return notes


@dataclass(frozen=True)
class _FullPieces:
    inputs: CompositionInputs
    node_type: str
    fitted: State

    def pieces(self) -> Iterator[Piece]:
        """Own features drawn towards their peers', the peers' own, their agreement, other neighbours, and walks."""
        recipe = self.inputs.recipe
        features = self.inputs.features_of(self.node_type)
        own = {name: matrix for name, matrix in features.items() if self._weight(name)}
        surroundings = self._surroundings()

        # The own pieces' shares add up to 1, and those of the peers and surroundings to `full.neighbours`.
        own_weight = sum(self._weight(name) for name in own)
        all_weight = own_weight + sum(self._weight(piece.name) for piece in surroundings)
        neighbour_share = recipe.full.neighbours / (all_weight or 1)

        view_names = self._view_names(own)
        views = {}
        for name, matrix in own.items():
            smoothed = yield from self._smooth(name, matrix, peer_share=neighbour_share * self._weight(name))
            yield Piece(f"own.{name}", smoothed, self._weight(name) / own_weight)
            if name in view_names:
                views[name] = smoothed
            del smoothed  # It may be gigabytes, and the pieces to come have no use for it.
        if views:
            yield self._agreement(views)

        for piece in surroundings:
            share = neighbour_share * self._weight(piece.name)
            if share:
                yield replace(piece, name=f"around.{piece.name}", share=share)

        if recipe.full.metapath:
            for piece in MetapathMeans(recipe).pieces(self.inputs, self.node_type, self.fitted):
                yield replace(piece, share=recipe.full.metapath)

    def _weight(self, piece_name: str) -> float:
        """The recipe's weight for the modality of the feature block that ends the piece's name."""
        feature_block = piece_name.rpartition(":")[2]
        return self.inputs.recipe.full.weight(self.inputs.modalities.get(feature_block, ""))

    def _surroundings(self) -> list[Piece]:
        """The neighbours' means of the feature blocks that the node lacks, and its edges' features."""
        own = self.inputs.features_of(self.node_type)
        foreign = {
            node_type: {name: matrix for name, matrix in blocks.items() if name not in own}
            for node_type, blocks in self.inputs.features.items()
        }
        means = self.inputs.neighbour_means(self.node_type, foreign)
        edges = EdgeMeans(self.inputs.recipe).pieces(self.inputs, self.node_type, self.fitted)
        return [*(Piece(name, matrix) for name, matrix in means.items()), *edges]

    def _smooth(self, name: str, matrix: MaskedMatrix, peer_share: float) -> Generator[Piece, None, MaskedMatrix]:
        """Yields the peers' mean of a feature block, and returns the block standardised and drawn towards that mean."""
        values = self._scaler(name, matrix).transform(matrix)
        peers = self._peer_mean(values)
        if peers is None:
            return MaskedMatrix(values, matrix.present)

        # Scaled in place and not centred. Nodes without peers count in its variance, as zeros.
        scaler = self._scaler(f"peers.{name}", MaskedMatrix(peers.values, np.ones_like(peers.present)))
        peers.values[:] *= peers.present[:, None] * np.float32(scaler.scale)
        if peer_share:
            yield Piece(f"peers.{name}", peers, peer_share)

        pull = self.inputs.recipe.full.peers
        add_scaled(values, pull, peers.values)
        return MaskedMatrix(values, matrix.present | (peers.present & (pull > 0)))

    def _peer_mean(self, values: np.ndarray) -> MaskedMatrix | None:
        graph = self.inputs.graph
        steps = graph.schema.steps_from(self.node_type)
        if not steps:
            return None
        direct = [graph.adjacency(step) for step in steps if step.end == step.start]
        shared = [(graph.adjacency(step), graph.adjacency(step.reversed())) for step in steps if step.end != step.start]
        return peer_mean(direct, shared, values)

    def _scaler(self, name: str, matrix: MaskedMatrix) -> Scaler:
        if name not in self.fitted:
            scaler = Scaler.fit(matrix, seed=0)
            self.fitted[f"{name}.mean"] = scaler.mean
            self.fitted[name] = scaler.scale
        return Scaler(self.fitted[f"{name}.mean"], self.fitted[name])

    def _view_names(self, own: FeatureBlocks) -> list[str]:
        """The feature blocks whose agreement is sought. It takes two."""
        wide = [name for name, matrix in own.items() if matrix.values.shape[1] >= MIN_WIDTH]
        return wide if self.inputs.recipe.full.agreement and len(wide) > 1 else []

    def _agreement(self, views: FeatureBlocks) -> Piece:
        recipe = self.inputs.recipe
        matrices = {f"agreement.{name}": view.values for name, view in views.items()}
        if any(name not in self.fitted for name in matrices):
            self.fitted.update(fit_agreement(matrices, recipe.seed))
        values = np.sum([matrix @ self.fitted[name] for name, matrix in matrices.items()], axis=0)
        present = np.logical_or.reduce([view.present for view in views.values()])

        # With fewer nodes than dimensions, any two views agree by chance.
        dimensions = sum(matrix.shape[1] for matrix in matrices.values())
        trust = min(1, len(values) / (2 * dimensions))
        return Piece("agreement", MaskedMatrix(values, present), recipe.full.agreement * trust)

"""The pieces of `full`, the label-free fusion. Their shares were chosen on data outside the benchmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from aghe.compose.agreement import MIN_WIDTH, fit_agreement
from aghe.compose.blocks import Composer
from aghe.compose.fusion import Piece
from aghe.compose.propagate import peer_mean
from aghe.compute.linalg import add_scaled, centre_and_scale, sample_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.io.state import State


@dataclass(frozen=True)
class Full:
    """Uses what it finds in `fitted`, and adds what it has to fit."""

    composer: Composer
    node_type: str
    fitted: State

    def pieces(self) -> Iterator[Piece]:
        """Own features drawn towards their peers', the peers' own, their agreement, other neighbours, and walks."""
        composer, settings = self.composer, self.composer.recipe.full
        own = {
            space: block for space, block in composer.features.get(self.node_type, {}).items() if self._weight(space)
        }
        others, total = self._others(), sum(map(self._weight, own))
        around = settings.neighbours / (total + sum(self._weight(piece.name) for piece in others) or 1)
        wide = [space for space, block in own.items() if block.values.shape[1] >= MIN_WIDTH]
        views = {}
        for space, block in own.items():
            values, present = self._scaled(space, block, centred=True), block.present
            if peers := self._peers(values):
                self._scaled(f"peers.{space}", peers, centred=False)
                if around:
                    yield Piece(f"peers.{space}", peers, around * self._weight(space))
                add_scaled(values, settings.peers, peers.values)
                present = present | (peers.present & (settings.peers > 0))
                del peers
            yield Piece(f"own.{space}", MaskedMatrix(values, present), self._weight(space) / total)
            if settings.agreement and len(wide) > 1 and space in wide:
                views[space] = MaskedMatrix(values, present)
            del values  # As `peers`, a whole block that the pieces to come have no use for.
        if views:
            yield self._agreement(views)
        for piece in others:
            if share := around * self._weight(piece.name):
                yield replace(piece, name=f"around.{piece.name}", share=share)
        for piece in composer.pieces("metapath", self.node_type) if settings.metapath else ():
            yield replace(piece, share=settings.metapath)

    def _weight(self, name: str) -> float:
        return self.composer.recipe.full.weight(self.composer.ingredients.modalities.get(name.rpartition(":")[2], ""))

    def _others(self) -> list[Piece]:
        """The neighbours' means in spaces that the node lacks, and its edges' features."""
        composer, own = self.composer, self.composer.features.get(self.node_type, {})
        foreign = {
            name: {s: block for s, block in spaces.items() if s not in own}
            for name, spaces in composer.features.items()
        }
        means = composer.means(composer.graph.schema.steps_from(self.node_type), foreign, {})
        return [*(Piece(space, block) for space, block in means.items()), *composer.pieces("edges", self.node_type)]

    def _peers(self, values: np.ndarray) -> MaskedMatrix | None:
        graph, steps = self.composer.graph, self.composer.graph.schema.steps_from(self.node_type)
        direct = [graph.adjacency(step) for step in steps if step.end == step.start]
        shared = [(graph.adjacency(step), graph.adjacency(step.reversed())) for step in steps if step.end != step.start]
        return peer_mean(direct, shared, values) if steps else None

    def _scaled(self, name: str, block: MaskedMatrix, centred: bool) -> np.ndarray:
        """To a variance of 1. A block that is not to be `centred` is scaled in place."""
        if name not in self.fitted:
            rows = np.flatnonzero(block.present) if centred else np.arange(len(block.present))
            self.fitted[f"{name}.mean"], self.fitted[name] = centre_and_scale(
                block.values[rows[sample_rows(len(rows), 0)]]
            )
        values = block.values - self.fitted[f"{name}.mean"] if centred else block.values
        values *= block.present[:, None] * np.float32(self.fitted[name])
        return values

    def _agreement(self, views: dict[str, MaskedMatrix]) -> Piece:
        recipe, matrices = self.composer.recipe, {f"agreement.{space}": block.values for space, block in views.items()}
        if not matrices.keys() <= self.fitted.keys():
            self.fitted.update(fit_agreement(matrices, recipe.seed))
        values = np.sum([matrix @ self.fitted[name] for name, matrix in matrices.items()], axis=0)
        # With fewer nodes than dimensions, any two views agree by chance.
        trust = min(1, len(values) / (2 * sum(matrix.shape[1] for matrix in matrices.values())))
        present = np.any([block.present for block in views.values()], axis=0)
        return Piece("agreement", MaskedMatrix(values, np.asarray(present)), recipe.full.agreement * trust)

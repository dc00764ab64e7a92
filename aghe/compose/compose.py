"""Stage 3: a composition's blocks, joined into one vector for each node of a type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aghe.compose.blocks.base import Reduction
from aghe.compose.composition import make_block
from aghe.compose.fusion import Piece, Pieces, fit_fusion, fuse
from aghe.compose.inputs import CompositionInputs
from aghe.compute.matrix import MaskedMatrix
from aghe.io.state import State

# Beside a state for each block, under the block's name, there are these two.
JOINED = "joined"  # How the blocks are joined.
SCALERS = "scalers"  # What the blocks fit in order to make their pieces.

KEPT_ROWS = 100_000  # Up to here a type's pieces stay in memory; past it they are made again for the second pass.


def compose(
    inputs: CompositionInputs, blocks: Sequence[str], node_type: str, dim: int | None, states: dict[str, State]
) -> MaskedMatrix:
    """The vectors of one node type, (nodes, width). A block with nothing in it is left out.

    Args:
        inputs: The graph and its features.
        blocks: The names of the composition's blocks.
        node_type: The type whose nodes get a row each.
        dim: The width to reduce to. None leaves it to the blocks.
        states: Fitted state. What is found there is used as it is; what is missing is fitted and added.
    """
    composer = _Composer(inputs, node_type, states)
    vectors = composer.block(blocks[0], dim) if len(blocks) == 1 else composer.joined(blocks, dim)
    if inputs.recipe.scaling_of(blocks) == "unit":
        # In place, as the vectors may be gigabytes.
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors.values, vectors.values))
        vectors.values[:] /= np.maximum(lengths, 1e-12)[:, None]
    return vectors


def notes_on(inputs: CompositionInputs, blocks: Sequence[str], node_type: str, states: dict[str, State]) -> list[str]:
    """What the user should know about the vectors that `compose` has made from the same arguments."""
    skipped = []
    remarks = []
    for name in blocks:
        block = make_block(name, inputs.recipe)
        if not states[name]["pieces"]:
            skipped.append(f"{node_type}: {name} is skipped, as {block.lacking}")
        remarks += block.notes(inputs, node_type)
    return skipped + remarks


@dataclass(frozen=True)
class _Composer:
    inputs: CompositionInputs
    node_type: str
    states: dict[str, State]

    def block(self, name: str, dim: int | None) -> MaskedMatrix:
        block = make_block(name, self.inputs.recipe)
        reduction = replace(block.reduction(), dim=dim) if dim else block.reduction()
        scalers = self.states.get(SCALERS, {})
        vectors = self._fuse(name, partial(block.pieces, self.inputs, self.node_type, scalers), reduction)
        if scalers:
            self.states[SCALERS] = scalers
        return vectors

    def joined(self, names: Sequence[str], dim: int | None) -> MaskedMatrix:
        pieces = [Piece(name, self.block(name, dim=None)) for name in names]
        filled = [piece for piece in pieces if piece.matrix.values.size]
        return self._fuse(JOINED, lambda: filled, Reduction(dim))

    def _fuse(self, state_name: str, pieces: Pieces, reduction: Reduction) -> MaskedMatrix:
        recipe = self.inputs.recipe
        rows = len(self.inputs.graph.nodes[self.node_type])
        if rows <= KEPT_ROWS:
            pieces = partial(iter, list(pieces()))
        if state_name not in self.states:
            scaled = recipe.scaling != "none"
            self.states[state_name] = fit_fusion(pieces, reduction.dim, recipe.seed, scaled, reduction.flatten)
        return fuse(self.states[state_name], pieces, rows)

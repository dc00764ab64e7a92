"""A composition's blocks, joined for one node type."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from aghe.compose.blocks import Composer
from aghe.compose.full import Full
from aghe.compose.fusion import Piece, Pieces, fit_fusion, fuse
from aghe.compute.matrix import MaskedMatrix
from aghe.io.state import State

JOINED, SCALERS = "joined", "scalers"
KEPT_ROWS = 100_000  # Up to here a type's pieces stay in memory; past it they are made again for the second pass.


def compose(
    composer: Composer, blocks: Sequence[str], node_type: str, dim: int | None, states: dict[str, State]
) -> MaskedMatrix:
    """Uses the fitted `states` that it finds, and adds those that it fits. A block with nothing in it is left out."""
    rows, recipe = len(composer.graph.nodes[node_type]), composer.recipe

    def fused(name: str, pieces: Pieces, width: int | None, flatten: float = 0) -> MaskedMatrix:
        if rows <= KEPT_ROWS:
            pieces = partial(iter, list(pieces()))
        if name not in states:
            states[name] = fit_fusion(pieces, width, recipe.seed, recipe.scaling != "none", flatten)
        return fuse(states[name], pieces, rows)

    def block_of(name: str) -> MaskedMatrix:
        width = dim if len(blocks) == 1 else None
        if name == "full":
            full = Full(composer, node_type, states.setdefault(SCALERS, {}))
            return fused(name, full.pieces, width or recipe.full.dim, recipe.full.flatten)
        return fused(name, partial(composer.pieces, name, node_type), width)

    parts = [Piece(name, block_of(name)) for name in blocks]
    block = (
        parts[0].block
        if len(parts) == 1
        else fused(JOINED, lambda: [part for part in parts if part.block.values.size], dim)
    )
    if recipe.scaling_of(blocks) == "unit":
        lengths = np.sqrt(np.einsum("ij,ij->i", block.values, block.values))
        block.values[:] /= np.maximum(lengths, 1e-12)[:, None]
    return block

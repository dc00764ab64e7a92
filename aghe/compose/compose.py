"""A composition's blocks, joined for one node type."""

from collections.abc import Sequence
from functools import partial

from aghe.block import Block, State
from aghe.compose.blocks import Composer
from aghe.compose.fusion import Piece, Pieces, fit_fusion, fuse

JOINED = "joined"


def compose(
    composer: Composer, blocks: Sequence[str], node_type: str, dim: int | None, states: dict[str, State]
) -> Block:
    """Uses the fitted `states` that it finds, and adds those that it fits. A block with nothing in it is left out."""
    rows = len(composer.graph.nodes[node_type])

    def fused(name: str, pieces: Pieces, width: int | None) -> Block:
        if name not in states:
            states[name] = fit_fusion(pieces, width, composer.recipe.seed)
        return fuse(states[name], pieces, rows)

    def width_of(block: str) -> int | None:
        if len(blocks) == 1 and dim:
            return dim
        return composer.recipe.full.dim if block == "full" else None

    parts = [
        Piece(block, fused(block, partial(composer.pieces, block, node_type), width_of(block))) for block in blocks
    ]
    if len(parts) == 1:
        return parts[0].block
    return fused(JOINED, lambda: [part for part in parts if part.block.values.size], dim)

"""The names of compositions, and the blocks that they stand for."""

import pkgutil
from collections.abc import Sequence

from aghe.compose.blocks.base import Block, Needs
from aghe.errors import AgheError, check_choice
from aghe.recipe.recipe import Recipe

BLOCKS = {
    "features": "aghe.compose.blocks.features:Features",
    "agg": "aghe.compose.blocks.aggregation:Aggregation",
    "metapath": "aghe.compose.blocks.metapath:MetapathMeans",
    "sehgnn": "aghe.compose.blocks.sehgnn:SehgnnTensors",
    "edges": "aghe.compose.blocks.edges:EdgeMeans",
    "full": "aghe.compose.blocks.full:Full",
}
DEFAULT = "full"
RETRIEVAL = "retrieval"  # Not a block: it is trained on the links, and its dot products must stay as they are.
FUSED = "fused_saw_labels"


def blocks_of(composition: str) -> list[str]:
    """The names of the blocks of a composition as the user wrote it, such as "Agg + metapath"."""
    blocks = [block.strip().lower() for block in composition.split("+")]
    for block in blocks:
        if block in ("fused", FUSED):
            raise AgheError(
                "SeHGNN's fused vector has seen the labels, so a score on them would be wrong. "
                "Score the model with --classifier sehgnn, or export the vector with `aghe export --fused`."
            )
        if block == RETRIEVAL and len(blocks) > 1:
            raise AgheError(f'"{RETRIEVAL}" cannot be joined with +. Give --composition once for each.')
        check_choice("block", block, [*BLOCKS, RETRIEVAL])
    if len(set(blocks)) < len(blocks):
        raise AgheError(f'The composition "{composition}" names a block twice.')
    return blocks


def canonical(composition: str) -> str:
    """The one spelling of a composition under which it is stored."""
    return "+".join(blocks_of(composition))


def make_block(name: str, recipe: Recipe) -> Block:
    """The block that is listed in `BLOCKS` under `name`, set up by the recipe."""
    return _block_class(name)(recipe)


def needs_of(blocks: Sequence[str], recipe: Recipe) -> Needs:
    """The inputs that any of the named blocks reads."""
    needs = [make_block(name, recipe).needs() for name in blocks]
    return Needs(
        node_features=any(need.node_features for need in needs),
        edge_features=any(need.edge_features for need in needs),
        walks=any(need.walks for need in needs),
    )


def setting_keys(blocks: Sequence[str]) -> list[str]:
    """The recipe's dotted keys that the named blocks are fitted with. A table's name stands for all its keys."""
    return [key for name in blocks for key in _block_class(name).setting_keys]


def lacking(block: str) -> str:
    """Why the named block would be empty, as a clause: "there are no edges to walk"."""
    return _block_class(block).lacking


def _block_class(name: str) -> type[Block]:
    return pkgutil.resolve_name(BLOCKS[name])

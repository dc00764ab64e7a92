"""The names of compositions."""

from aghe.errors import AgheError, check_choice

BLOCKS = ("features", "agg", "metapath", "sehgnn", "edges", "full")
DEFAULT = "full"


def blocks_of(composition: str) -> list[str]:
    blocks = [block.strip().lower() for block in composition.split("+")]
    for block in blocks:
        check_choice("block", block, BLOCKS)
    if len(set(blocks)) < len(blocks):
        raise AgheError(f'The composition "{composition}" names a block twice.')
    return blocks


def canonical(composition: str) -> str:
    return "+".join(blocks_of(composition))

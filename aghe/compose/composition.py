"""The names of compositions."""

from aghe.errors import AgheError, check_choice

BLOCKS = ("features", "agg", "metapath", "sehgnn", "edges", "full")
DEFAULT = "full"
FUSED = "fused_saw_labels"


def blocks_of(composition: str) -> list[str]:
    blocks = [block.strip().lower() for block in composition.split("+")]
    for block in blocks:
        if block in ("fused", FUSED):
            raise AgheError(
                "SeHGNN's fused vector has seen the labels, so a score on them would be wrong. "
                "Score the model with --classifier sehgnn, or export the vector with `aghe export --fused`."
            )
        check_choice("block", block, BLOCKS)
    if len(set(blocks)) < len(blocks):
        raise AgheError(f'The composition "{composition}" names a block twice.')
    return blocks


def canonical(composition: str) -> str:
    return "+".join(blocks_of(composition))

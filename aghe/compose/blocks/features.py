"""The `features` block: a node's encoded content."""

from collections.abc import Iterator

from aghe.compose.blocks.base import Block
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.io.state import State


class Features(Block):
    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        for name, matrix in inputs.features_of(node_type).items():
            yield Piece(name, matrix)

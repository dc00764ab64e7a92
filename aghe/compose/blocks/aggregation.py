"""The `agg` block: the mean of the features of a node and its neighbours (AGHE, equation 4)."""

from collections.abc import Iterator

from aghe.compose.blocks.base import Block
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.io.state import State


class Aggregation(Block):
    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        means = inputs.neighbour_means(node_type, inputs.features, own=inputs.features_of(node_type))
        for name, matrix in means.items():
            yield Piece(name, matrix)

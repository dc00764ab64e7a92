"""The `sehgnn` block: SeHGNN's tensors side by side, with no network and no labels."""

from collections.abc import Iterator

from aghe.compose.blocks.base import Block
from aghe.compose.blocks.features import Features
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.compose.tensors import Selection, select_paths, tensors
from aghe.graph.schema import path_name
from aghe.io.state import State


class SehgnnTensors(Block):
    setting_keys = ("sehgnn.hops", "sehgnn.max_paths", "sehgnn.memory_gb")

    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        """A tensor for each metapath up to the hop limit that ends at a type with content of its own."""
        selection = self._select(inputs, node_type)
        # Borrowed features would repeat the shortest paths' tensors, so they stand in only where there are none.
        if inputs.node_features.get(node_type) or not selection.paths:
            yield from Features(self.recipe).pieces(inputs, node_type, fitted)
        for end_type in selection.end_types():
            for name, matrix in inputs.node_features[end_type].items():
                for path, tensor in tensors(inputs.graph, selection.ending_at(end_type), matrix):
                    yield Piece(f"{path_name(path)}:{name}", tensor)

    def notes(self, inputs: CompositionInputs, node_type: str) -> list[str]:
        note = self._select(inputs, node_type).note
        return [note] if note else []

    def _select(self, inputs: CompositionInputs, node_type: str) -> Selection:
        widths = {
            name: sum(matrix.values.shape[1] for matrix in blocks.values())
            for name, blocks in inputs.node_features.items()
        }
        return select_paths(inputs.graph, node_type, self.recipe.sehgnn.hops, widths, self.recipe.sehgnn)

"""The `metapath` block: MetaPath2Vec's vectors, averaged along the metapaths (AGHE, equation 2)."""

from collections.abc import Iterator

import numpy as np

from aghe.compose.blocks.base import Block, Needs
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.compose.propagate import mean_along
from aghe.compute.matrix import MaskedMatrix
from aghe.io.state import State


class MetapathMeans(Block):
    lacking = "there are no edges to walk"

    def needs(self) -> Needs:
        return Needs(walks=True)

    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        """The node's own vector and the mean at the end of each of its metapaths count alike."""
        from aghe.compose.metapath2vec.walks import routes_of, walk_cycles

        own = inputs.walk_vectors.get(node_type)
        if own is None or not own.present.any():
            return
        total = own.values.copy()
        count = own.present.astype(np.float32)
        for route in routes_of(walk_cycles(inputs.graph.schema, self.recipe.metapath)):
            if route[0].start == node_type:
                reached = mean_along([inputs.graph.adjacency(step) for step in route], own)
                total += reached.values
                count += reached.present
        yield Piece("metapath", MaskedMatrix(total / np.maximum(count, 1)[:, None], count > 0))

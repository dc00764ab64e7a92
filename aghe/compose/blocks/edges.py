"""The `edges` block: the mean of the features of a node's edges, relation by relation."""

from collections.abc import Iterator

import numpy as np

from aghe.compose.blocks.base import Block, Needs
from aghe.compose.fusion import Piece
from aghe.compose.inputs import CompositionInputs
from aghe.compose.propagate import neighbour_mean
from aghe.io.state import State


class EdgeMeans(Block):
    lacking = "there are no edges with features"

    def needs(self) -> Needs:
        return Needs(edge_features=True)

    def pieces(self, inputs: CompositionInputs, node_type: str, fitted: State) -> Iterator[Piece]:
        from scipy.sparse import csr_array

        graph = inputs.graph
        for step in graph.schema.steps_from(node_type):
            for name, matrix in inputs.edge_features.get(step.relation, {}).items():
                nodes, edges = graph.leaving(step)
                shape = (len(graph.nodes[node_type]), len(matrix.values))
                incidence = csr_array((np.ones(len(nodes), np.float32), (nodes, edges)), shape=shape)
                yield Piece(f"{step.name}:{name}", neighbour_mean([(incidence, matrix)]))

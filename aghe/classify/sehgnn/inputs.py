"""What SeHGNN reads: a tensor of features for each metapath, and of labels for each that returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from aghe.classify.sehgnn.diagonal import product_diagonal
from aghe.compose.fusion import Piece, fit_fusion, fuse
from aghe.compose.inputs import FeatureBlocks
from aghe.compose.tensors import select_paths, tensors
from aghe.compute.linalg import principal_axes, row_normalised
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.scaling import standardised
from aghe.graph.graph import Edges, Graph
from aghe.graph.schema import Metapath, path_name
from aghe.recipe.settings import SehgnnSettings

LABEL_PRIOR = 0.2  # Of the mean weight of labels that reaches a node. Where less does, its shares count for little.


@dataclass(frozen=True)
class LabelPath:
    """A metapath that returns to the labelled type."""

    name: str
    hops: list[sparse.csr_array]  # Row-normalised.
    own_weights: np.ndarray  # With which each node comes back to itself, (nodes,).

    def from_others(self, known: np.ndarray) -> np.ndarray:
        """`known` (nodes, classes) carried along the path, less what a node gets back from itself."""
        carried = known.astype(np.float64)
        for hop in reversed(self.hops):
            carried = hop @ carried
        from_others = carried - self.own_weights[:, None] * known
        # What rounding leaves of a node's own label would be its answer.
        from_others[from_others < 1e-9 * carried] = 0
        return from_others.astype(np.float32)


@dataclass(frozen=True)
class Inputs:
    """The tensors for the nodes of `node_type`. Each is (nodes, its width), centred, with a total variance of 1.

    Attributes:
        feature_blocks: Each node type's own encoded features.
        full_vectors: The label-free `full` vectors, (nodes, width), as one more tensor.
        notes: Gains a line for each limit that left metapaths out.
    """

    graph: Graph
    node_type: str
    feature_blocks: Mapping[str, FeatureBlocks]
    settings: SehgnnSettings
    seed: int
    full_vectors: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """The feature tensors, by metapath. They are the same in every fold."""
        reachable = {self.node_type, *self.graph.schema.count_paths(self.node_type, self.settings.hops)}
        compact = {name: self._compact_features(name) for name in self.graph.nodes if name in reachable}
        widths = {name: matrix.values.shape[1] for name, matrix in compact.items()}
        selection = select_paths(self.graph, self.node_type, self.settings.hops, widths, self.settings)
        if selection.note:
            self.notes.append(selection.note)

        by_path = {"itself": standardised(compact[self.node_type], self.seed)}
        if self.full_vectors is not None:
            by_path["full"] = standardised(_all_present(self.full_vectors), self.seed)
        for end_type, matrix in compact.items():
            for path, tensor in tensors(self.graph, selection.ending_at(end_type), matrix):
                by_path[path_name(path)] = standardised(tensor, self.seed)
        return by_path

    def labels(self, known: np.ndarray) -> dict[str, np.ndarray]:
        """For each returning metapath, the `class_shares` of the other nodes' labels in `known` (nodes, classes)."""
        by_path = {}
        for path in self._label_paths:
            shares = class_shares(path.from_others(known), known)
            by_path[f"labels:{path.name}"] = standardised(_all_present(shares), self.seed)
        return by_path

    def _compact_features(self, node_type: str) -> MaskedMatrix:
        """A type's features at `sehgnn.features` columns or fewer. Propagating these is what makes training cheap."""
        blocks = self.feature_blocks.get(node_type)
        if not blocks:
            return _all_present(self._identity_features(node_type))
        pieces = [Piece(name, matrix) for name, matrix in blocks.items()]
        width = sum(matrix.values.shape[1] for matrix in blocks.values())
        dim = self.settings.features if width > self.settings.features else None
        state = fit_fusion(lambda: pieces, dim, self.seed)
        return fuse(state, lambda: pieces, len(self.graph.nodes[node_type]))

    def _identity_features(self, node_type: str) -> np.ndarray:
        """The paper gives a type without content an identity matrix.

        Where that is too wide, these axes lose the least of what one hop makes of it.
        """
        count = len(self.graph.nodes[node_type])
        if count <= self.settings.features:
            return np.eye(count, dtype=np.float32)
        steps = self.graph.schema.steps_from(node_type)
        if not steps:
            return np.zeros((count, 1), np.float32)
        hops = [row_normalised(self.graph.adjacency(step.reversed())).astype(np.float32) for step in steps]
        return principal_axes(sparse.vstack(hops, format="csr"), self.settings.features, self.seed)

    @cached_property
    def _label_paths(self) -> list[LabelPath]:
        labels = self.graph.nodes[self.node_type].labels
        widths = {self.node_type: len(labels.classes) if labels else 1}
        selection = select_paths(self.graph, self.node_type, self.settings.label_hops, widths, self.settings)
        if selection.note:
            self.notes.append(f"for labels, {selection.note}")
        return label_paths(self.graph, selection.paths)


def label_paths(graph: Graph, metapaths: list[Metapath]) -> list[LabelPath]:
    """What it takes to carry labels along `metapaths`, each of which ends at the type that it starts from."""
    steps = {step for path in metapaths for step in path}
    hop_of = {step: row_normalised(graph.adjacency(step)) for step in steps}
    paths = []
    for path in metapaths:
        hops = [hop_of[step] for step in path]
        paths.append(LabelPath(path_name(path), hops, product_diagonal(hops)))
    return paths


def class_shares(carried: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each class's share of the labels `carried` to a node, less its share of all `known`. Each is (nodes, classes).

    The sums themselves would mostly tell how many of a node's neighbours happen to have a label.
    """
    if not carried.any():
        return carried
    weights = carried.sum(axis=1, keepdims=True)
    usual_shares = known.sum(axis=0) / known.sum()
    shares = (carried - weights * usual_shares) / (weights + LABEL_PRIOR * weights.mean())
    return shares.astype(np.float32)


def with_self_loops(graph: Graph) -> Graph:
    """The graph with a loop at each node in every relation within one type.

    A paper with no citations then has its own features there, not a gap.
    """
    relations = dict(graph.edges)
    for name, edges in graph.edges.items():
        if edges.source_type == edges.target_type:
            liked = edges.take(np.flatnonzero(graph.liked(name)))
            relations[name] = _with_loops(liked, len(graph.nodes[edges.source_type]))
    return Graph(graph.nodes, relations)


def _with_loops(edges: Edges, nodes: int) -> Edges:
    loops = np.arange(nodes, dtype=np.int32)
    weight = None
    if edges.weight is not None and len(edges):
        weight = np.append(edges.weights(), np.full(nodes, np.median(edges.weights())))
    source = np.append(edges.source, loops)
    target = np.append(edges.target, loops)
    return replace(
        edges, source=source, target=target, weight=weight, time=None, content={}, feedback=None, feedback_rule="events"
    )


def _all_present(values: np.ndarray) -> MaskedMatrix:
    return MaskedMatrix(values, np.ones(len(values), bool))

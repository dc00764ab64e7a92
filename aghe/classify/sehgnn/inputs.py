"""What SeHGNN reads: a tensor of features for each metapath, and of labels for each that returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from aghe.compose.fusion import Piece, Pieces, fit_fusion, fuse
from aghe.compose.tensors import select_paths, tensors
from aghe.compute.linalg import centre_and_scale, principal_axes, row_normalised, sample_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Edges, Graph
from aghe.graph.schema import Metapath, path_name
from aghe.recipe.settings import SehgnnSettings

ENTRIES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Inputs:
    graph: Graph
    node_type: str
    spaces: Mapping[str, Mapping[str, MaskedMatrix]]  # Each type's own encoded features.
    settings: SehgnnSettings
    seed: int
    notes: list[str]
    fused: np.ndarray | None = None  # The label-free `full` vectors, as one more tensor.

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """By metapath. Each is centred, with a mean square of 1 a row."""
        reachable = {self.node_type, *self.graph.schema.count_paths(self.node_type, self.settings.hops)}
        compact = {name: self._compact(name) for name in self.graph.nodes if name in reachable}
        widths = {name: block.values.shape[1] for name, block in compact.items()}
        chosen = select_paths(self.graph, self.node_type, self.settings.hops, widths, self.settings)
        self.notes.extend(filter(None, [chosen.note]))
        found = {"itself": self._standardised(compact[self.node_type])}
        if self.fused is not None:
            found["full"] = self._standardised(MaskedMatrix(self.fused, np.ones(len(self.fused), bool)))
        for end, block in compact.items():
            for path, tensor in tensors(self.graph, [path for path in chosen.paths if path[-1].end == end], block):
                found[path_name(path)] = self._standardised(tensor)
        return found

    def _standardised(self, block: MaskedMatrix) -> np.ndarray:
        known = np.flatnonzero(block.present)
        mean, scale = centre_and_scale(block.values[known[sample_rows(len(known), self.seed)]])
        return (block.values - mean) * (block.present[:, None] * np.float32(scale))

    def _compact(self, node_type: str) -> MaskedMatrix:
        """A type's features at `sehgnn.features` columns or fewer. Propagating these is what makes training cheap."""
        count, dim = len(self.graph.nodes[node_type]), self.settings.features
        if spaces := self.spaces.get(node_type):
            pieces: Pieces = partial(iter, [Piece(space, block) for space, block in spaces.items()])
            wide = sum(block.values.shape[1] for block in spaces.values()) > dim
            return fuse(fit_fusion(pieces, dim if wide else None, self.seed), pieces, count)
        # The paper gives such a type an identity matrix. These axes lose the least of what one hop makes of that.
        steps = self.graph.schema.steps_from(node_type)
        if count <= dim:
            return MaskedMatrix(np.eye(count, dtype=np.float32), np.ones(count, bool))
        into = [row_normalised(self.graph.adjacency(step.reversed())).astype(np.float32) for step in steps]
        axes = (
            principal_axes(sparse.vstack(into, format="csr"), dim, self.seed)
            if into
            else np.zeros((count, 1), np.float32)
        )
        return MaskedMatrix(axes, np.ones(count, bool))

    @cached_property
    def _label_paths(self) -> dict[Metapath, tuple[list[sparse.csr_array], np.ndarray]]:
        classes = self.graph.nodes[self.node_type].labels
        widths = {self.node_type: len(classes.classes) if classes else 1}
        chosen = select_paths(self.graph, self.node_type, self.settings.label_hops, widths, self.settings)
        self.notes.extend(f"for labels, {note}" for note in filter(None, [chosen.note]))
        hops = {
            step: row_normalised(self.graph.adjacency(step))
            for step in {step for path in chosen.paths for step in path}
        }
        return {path: ([hops[step] for step in path], diagonal([hops[step] for step in path])) for path in chosen.paths}

    def labels(self, known: np.ndarray) -> dict[str, np.ndarray]:
        """`known` carried along each returning metapath, less what each node would get back from itself."""
        found = {}
        for path, (matrices, returning) in self._label_paths.items():
            carried = reduce(lambda values, matrix: matrix @ values, reversed(matrices), known.astype(np.float64))
            others = carried - returning[:, None] * known
            # What rounding leaves of a node's own label would be its answer.
            others[others < 1e-9 * carried] = 0
            found[f"labels:{path_name(path)}"] = self._standardised(
                MaskedMatrix(others.astype(np.float32), np.ones(len(known), bool))
            )
        return found


def with_self_loops(graph: Graph) -> Graph:
    """On relations within one type, so that a paper with no citations has its own features there, not a gap."""

    def looped(edges: Edges) -> Edges:
        rows = np.arange(len(graph.nodes[edges.source_type]), dtype=np.int32)
        weight = (
            None if edges.weight is None else np.append(edges.weights(), np.full(len(rows), np.median(edges.weights())))
        )
        return replace(
            edges,
            source=np.append(edges.source, rows),
            target=np.append(edges.target, rows),
            weight=weight,
            time=None,
            content={},
        )

    return Graph(
        graph.nodes, {name: looped(e) if e.source_type == e.target_type else e for name, e in graph.edges.items()}
    )


def diagonal(matrices: list[sparse.csr_array]) -> np.ndarray:
    """Of the product L R, as rowsum(L * R.T), a few rows at a time. It is cut where L and R are sparsest."""
    count, backwards = matrices[0].shape[0], [matrix.T.tocsr() for matrix in reversed(matrices)]
    if len(matrices) == 1:
        return matrices[0].diagonal()

    def row_sizes(side: list[sparse.csr_array]) -> np.ndarray:
        sizes = reduce(lambda below, matrix: (matrix != 0) @ below, reversed(side), np.ones(side[-1].shape[1]))
        return np.minimum(sizes, side[-1].shape[1])

    halves = [(matrices[:cut], backwards[: len(matrices) - cut]) for cut in range(1, len(matrices))]
    left, right = min(halves, key=lambda sides: sum(row_sizes(side).sum() for side in sides))
    batch = np.cumsum(row_sizes(left) + row_sizes(right)) // ENTRIES_AT_ONCE
    result = np.zeros(count)
    for rows in np.split(np.arange(count), np.flatnonzero(np.diff(batch)) + 1):
        one, other = (
            reduce(lambda product, matrix: product @ matrix, side[1:], side[0][rows]) for side in (left, right)
        )
        result[rows] = (one * other).sum(axis=1)
    return result

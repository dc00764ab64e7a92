"""MetaPath2Vec and metapath propagation on any PyG `HeteroData`, with no recipe or workspace."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from aghe.build.imported.checks import check_sizes, checked
from aghe.build.imported.pyg import from_pyg, relation_names
from aghe.compose.metapath2vec import metapath2vec as train_metapath2vec
from aghe.compose.tensors import select_paths, tensors
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content
from aghe.graph.schema import path_name
from aghe.io.tables.notes import Notes
from aghe.recipe.data import ImportSpec
from aghe.recipe.load import validate

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

EdgeType = tuple[str, str, str]


def metapath2vec(
    data: "HeteroData",
    metapaths: Sequence[Sequence[EdgeType]] = (),
    *,
    seed: int = 0,
    runtime: Runtime | None = None,
    **settings: object,
) -> dict[str, torch.Tensor]:
    """Each node type's vectors, (nodes, dim). An isolated node has zeros.

    Args:
        data: The graph.
        metapaths: Lists of edge types, each ending where it began. By default they are derived from the graph.
        seed: The same seed gives the same vectors on any number of threads.
        runtime: The threads and device to use.
        settings: Keys of a recipe's [metapath], such as `dim` and `walk_length`.
    """
    graph = from_pyg(data)
    paths = _relation_paths(data, metapaths)
    check_sizes(graph)
    if not metapaths:
        # This drops relations that only reverse others. Stated metapaths may name those, so then they stay.
        graph = checked(graph, ImportSpec(), Notes())
    if not graph.edges:
        raise AgheError("The graph has no edges to walk.")

    recipe = validate({"name": "graph", "graph": {}, "seed": seed, "metapath": settings | {"paths": paths}})
    runtime = runtime or Runtime()
    with runtime.in_force():
        trained = train_metapath2vec(graph, recipe.metapath, seed, runtime)
    return {name: torch.from_numpy(np.ascontiguousarray(matrix.values)) for name, matrix in trained.vectors.items()}


def propagate(
    data: "HeteroData", node_type: str, hops: int = 2, *, runtime: Runtime | None = None, **settings: object
) -> dict[str, torch.Tensor]:
    """SeHGNN's tensors: for each metapath from a node type, the mean of `x` at its end, (nodes, the width of `x`).

    Args:
        data: The graph. Metapaths end at the node types that have an `x`.
        node_type: The type at which they start.
        hops: The most steps that a metapath may have.
        runtime: The threads and device to use.
        settings: `max_paths` and `memory_gb`, as in a recipe's [sehgnn].
    """
    graph = checked(from_pyg(data), ImportSpec(), Notes())
    check_choice("node type", node_type, graph.nodes)
    limits = validate({"name": "graph", "graph": {}, "sehgnn": settings | {"hops": hops}}).sehgnn
    features = {
        name: _as_matrix(nodes.content["vectors"]) for name, nodes in graph.nodes.items() if "vectors" in nodes.content
    }
    widths = {name: matrix.values.shape[1] for name, matrix in features.items()}
    selection = select_paths(graph, node_type, hops, widths, limits)
    if selection.note:
        raise AgheError(f"{selection.note}. Raise it, or lower hops.")

    runtime = runtime or Runtime()
    by_path = {}
    with runtime.in_force():
        runtime.limit_numba_threads()
        for end_type, matrix in features.items():
            for path, tensor in tensors(graph, selection.ending_at(end_type), matrix):
                by_path[path_name(path)] = torch.from_numpy(tensor.values)
    return by_path


def _relation_paths(data: "HeteroData", metapaths: Sequence[Sequence[EdgeType]]) -> list[list[str]]:
    """The metapaths, with the name of a relation in place of each edge type."""
    name_of = {str(edge_type): name for edge_type, name in relation_names(data.edge_types).items()}
    paths = []
    for metapath in metapaths:
        edge_types = [str(tuple(edge_type)) for edge_type in metapath]
        for edge_type in edge_types:
            check_choice("edge type", edge_type, name_of)
        paths.append([name_of[edge_type] for edge_type in edge_types])
    return paths


def _as_matrix(vectors: Content) -> MaskedMatrix:
    present = vectors.filled()
    flat = vectors.columns["vector"].combine_chunks().flatten().to_numpy()
    values = flat.reshape(present.sum(), -1)
    if present.all():
        return MaskedMatrix(values, present)
    return MaskedMatrix.spread(values, present)

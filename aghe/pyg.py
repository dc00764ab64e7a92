"""MetaPath2Vec and metapath propagation on any PyG `HeteroData`, with no recipe or workspace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from aghe.build.imported.checks import check_sizes, checked
from aghe.build.imported.pyg import from_pyg, relation_names
from aghe.compose import metapath2vec as walking
from aghe.compose.tensors import select_paths, tensors
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice
from aghe.graph.schema import path_name
from aghe.io.tables.notes import Notes
from aghe.recipe.data import ImportSpec
from aghe.recipe.load import validate

EdgeType = tuple[str, str, str]


def metapath2vec(
    data: Any,
    metapaths: Sequence[Sequence[EdgeType]] = (),
    *,
    seed: int = 0,
    runtime: Runtime | None = None,
    **settings: Any,
) -> dict[str, torch.Tensor]:
    """Each node type's vectors. `settings` are those of a recipe's [metapath]. An isolated node has zeros."""
    graph, names = from_pyg(data), relation_names(data.edge_types)
    for edge_type in (tuple(edge_type) for path in metapaths for edge_type in path):
        check_choice("edge type", str(edge_type), list(map(str, names)))
    check_sizes(graph)
    graph = graph if metapaths else checked(graph, ImportSpec(), Notes())
    if not graph.edges:
        raise AgheError("The graph has no edges to walk.")
    paths = [[names[start, name, end] for start, name, end in path] for path in metapaths]
    recipe = validate({"name": "graph", "graph": {}, "seed": seed, "metapath": settings | {"paths": paths}})
    trained = walking.metapath2vec(graph, recipe.metapath, seed, runtime or Runtime())
    return {name: torch.from_numpy(np.ascontiguousarray(block.values)) for name, block in trained.vectors.items()}


def propagate(
    data: Any, node_type: str, hops: int = 2, *, runtime: Runtime | None = None, **settings: Any
) -> dict[str, torch.Tensor]:
    """SeHGNN's tensors: for each metapath of up to `hops` from the type, the mean of `x` at its end."""
    graph, runtime = checked(from_pyg(data), ImportSpec(), Notes()), runtime or Runtime()
    check_choice("node type", node_type, graph.nodes)
    limits = validate({"name": "graph", "graph": {}, "sehgnn": settings | {"hops": hops}}).sehgnn
    features = {}
    for name, nodes in graph.nodes.items():
        if content := nodes.content.get("vectors"):
            filled, values = content.filled(), content.columns["vector"].combine_chunks().flatten().to_numpy()
            values = values.reshape(filled.sum(), -1)
            features[name] = MaskedMatrix(values, filled) if filled.all() else MaskedMatrix.spread(values, filled)
    chosen = select_paths(
        graph, node_type, hops, {name: block.values.shape[1] for name, block in features.items()}, limits
    )
    if chosen.note:
        raise AgheError(f"{chosen.note}. Raise it, or lower hops.")
    runtime.limit_numba_threads()
    with runtime.in_force():
        return {
            path_name(path): torch.from_numpy(tensor.values)
            for end, block in features.items()
            for path, tensor in tensors(graph, [path for path in chosen.paths if path[-1].end == end], block)
        }

"""MetaPath2Vec's vectors as a stored result."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.compose.change import GraphChange
from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.schema import path_name
from aghe.io.result import Result, Stage
from aghe.store.keys import key_of

if TYPE_CHECKING:
    from aghe.compose.metapath2vec import NodeVectors

WALKS = Stage("metapath2vec")


def key_of_walks(pipeline: EmbeddedGraph) -> str:
    return key_of(WALKS, [pipeline.outline.structure, pipeline.recipe.metapath.model_dump(), pipeline.recipe.seed])


def fit_walks(pipeline: EmbeddedGraph, folder: Path) -> dict[str, Any]:
    from aghe.compose.metapath2vec import metapath2vec

    recipe = pipeline.recipe
    return _save(pipeline, metapath2vec(pipeline.graph, recipe.metapath, recipe.seed, pipeline.runtime), folder)


def place_walks(
    pipeline: EmbeddedGraph, fitted: Result, change: GraphChange, frozen: bool, folder: Path
) -> dict[str, Any]:
    """Go on from the `fitted` vectors. A node moves as far as its neighbours changed; with `frozen`, not at all."""
    from aghe.compose.metapath2vec import NodeVectors, refreshed

    graph = pipeline.graph

    def laid_out(suffix: str) -> dict[str, np.ndarray]:
        return {name: change.laid_out(name, np.load(fitted.folder / f"{name}{suffix}.npy")) for name in graph.nodes}

    present = laid_out(".present")
    vectors = {name: MaskedMatrix(values, present[name]) for name, values in laid_out("").items()}
    start = NodeVectors(vectors, laid_out(".contexts"), laid_out(".visits"))
    if frozen:
        mobility = np.zeros(sum(map(len, graph.nodes.values())))
    else:
        mobility = np.concatenate([change.changed_share(name) for name in graph.nodes])
    recipe = pipeline.recipe
    return _save(pipeline, refreshed(graph, start, mobility, recipe.metapath, recipe.seed, pipeline.runtime), folder)


def _save(pipeline: EmbeddedGraph, trained: "NodeVectors", folder: Path) -> dict[str, Any]:
    from aghe.compose.metapath2vec import walk_cycles

    for name in pipeline.graph.nodes:
        trained.vectors[name].save(folder / name)
        np.save(folder / f"{name}.contexts.npy", trained.contexts[name])
        np.save(folder / f"{name}.visits.npy", trained.visits[name])
    settings = pipeline.recipe.metapath
    return settings.model_dump() | {
        "paths": [path_name(path) for path in walk_cycles(pipeline.graph.schema, settings)],
        "steps": trained.steps,
        "isolated": {name: int((~matrix.present).sum()) for name, matrix in trained.vectors.items()},
    }

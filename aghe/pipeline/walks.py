"""MetaPath2Vec's vectors as a stored result."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.graph.schema import path_name
from aghe.pipeline.job import Job
from aghe.store.workspace import Result

if TYPE_CHECKING:
    from aghe.compose.metapath2vec import NodeVectors

WALKS = "metapath2vec"


def walks_key(job: Job) -> str:
    return job.workspace.key(WALKS, [job.structure, job.recipe.metapath.model_dump(), job.recipe.seed])


def walks_result(job: Job) -> Result:
    def compute(folder: Path) -> dict[str, Any]:
        from aghe.compose.metapath2vec import metapath2vec

        return write_walks(job, metapath2vec(job.graph, job.recipe.metapath, job.recipe.seed, job.runtime), folder)

    return job.workspace.result(walks_key(job), compute)


def write_walks(job: Job, trained: "NodeVectors", folder: Path) -> dict[str, Any]:
    from aghe.compose.metapath2vec import walk_cycles

    for name in job.graph.nodes:
        trained.vectors[name].save(folder / name)
        np.save(folder / f"{name}.contexts.npy", trained.contexts[name])
        np.save(folder / f"{name}.visits.npy", trained.visits[name])
    return job.recipe.metapath.model_dump() | {
        "paths": [path_name(path) for path in walk_cycles(job.graph.schema, job.recipe.metapath)],
        "steps": trained.steps,
        "isolated": {name: int((~block.present).sum()) for name, block in trained.vectors.items()},
    }

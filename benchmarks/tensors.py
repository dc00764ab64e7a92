"""SeHGNN's tensors from `aghe.propagate`'s kernel, against scipy and torch.sparse path by path.

Small is HGB's DBLP, with 256 features and four hops. Large is a quarter of the generated papers, with three.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from common import DATA, Run, apart, compare, timed
from generated import write_papers

from aghe import Project
from aghe.compose.tensors import Selection, tensors
from aghe.compute.linalg import row_normalised
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath

Propagate = Callable[[list[Metapath]], Iterator]  # Gives a tensor for each metapath.


@dataclass(frozen=True)
class Task:
    graph: Graph
    paths: list[Metapath]
    features: dict[str, np.ndarray]  # Of the types at which the paths end.


def prepare(large: bool) -> Task:
    rng = np.random.default_rng(0)
    if large:
        graph = Project.build("aghe.toml").graph
        features = {"paper": rng.random((len(graph.nodes["paper"]), 128), np.float32)}
        return Task(graph, list(graph.schema.paths_from("paper", 3, features)), features)
    graph = Project.build("hgb-dblp", data=DATA / "hgb").graph
    features = {name: rng.random((len(nodes), 256), np.float32) for name, nodes in graph.nodes.items()}
    return Task(graph, list(graph.schema.paths_from("author", 4, features)), features)


def with_aghe(task: Task) -> Propagate:
    def propagate(paths: list[Metapath]) -> Iterator[np.ndarray]:
        for end_type, values in task.features.items():
            features = MaskedMatrix(values, np.ones(len(values), bool))
            for _, tensor in tensors(task.graph, Selection(paths).ending_at(end_type), features):
                yield tensor.values

    return propagate


def path_by_path(hops: dict, features: dict) -> Propagate:
    def propagate(paths: list[Metapath]) -> Iterator:
        for path in paths:
            values = features[path[-1].end]
            for step in reversed(path):
                values = hops[step] @ values
            yield values

    return propagate


def normalised_hops(graph: Graph) -> dict:
    return {step: row_normalised(graph.adjacency(step)).astype(np.float32) for step in graph.schema.steps}


def with_scipy(task: Task) -> Propagate:
    return path_by_path(normalised_hops(task.graph), task.features)


def with_torch(task: Task) -> Propagate:
    import torch

    hops = {}
    for step, matrix in normalised_hops(task.graph).items():
        arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        hops[step] = torch.sparse_csr_tensor(*arrays, matrix.shape)
    return path_by_path(hops, {name: torch.from_numpy(values) for name, values in task.features.items()})


def measure(contestant: Callable[[Task], Propagate], large: bool) -> Run:
    """The better of two tries, after a first pass that loads the kernels and builds the matrices."""
    task = prepare(large)
    propagate = contestant(task)
    mean = np.mean([float(tensor.mean()) for tensor in propagate(task.paths)])
    seconds = min(timed(lambda: list(propagate(task.paths)))[0] for _ in range(2))
    return Run(seconds, f"{len(task.paths)} tensors with a mean of {mean:.3f}")


def main(large: bool) -> None:
    if large:
        apart(write_papers, 0.25)
    peers = {"scipy": apart(measure, with_scipy, large), "torch.sparse": apart(measure, with_torch, large)}
    compare(f"Metapath tensors on {'500,000 nodes' if large else 'DBLP'}", apart(measure, with_aghe, large), peers)

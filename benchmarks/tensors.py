"""SeHGNN's tensors from `aghe.propagate`'s kernel, against scipy and torch.sparse path by path.

Small is HGB's DBLP, with 256 features and four hops. Large is a quarter of the generated papers, with three.
"""

from functools import reduce

import numpy as np
from common import DATA, Run, apart, compare, timed
from generated import write_papers


def contestant(name: str, large: bool) -> Run:
    import torch

    from aghe import Project
    from aghe.compose.tensors import tensors
    from aghe.compute.linalg import row_normalised
    from aghe.compute.matrix import MaskedMatrix

    graph = (Project.build("aghe.toml") if large else Project.build("hgb-dblp", data=DATA / "hgb")).graph
    start, hops, width = ("paper", 3, 128) if large else ("author", 4, 256)
    ends = ["paper"] if large else list(graph.nodes)
    rng, paths = np.random.default_rng(0), list(graph.schema.paths_from(start, hops, ends))
    features = {end: rng.random((len(graph.nodes[end]), width), np.float32) for end in ends}
    matrices = {step: row_normalised(graph.adjacency(step)).astype(np.float32) for step in graph.schema.steps}
    if name == "torch.sparse":
        features = {end: torch.from_numpy(values) for end, values in features.items()}
        matrices = {
            step: torch.sparse_csr_tensor(*map(torch.from_numpy, (m.indptr, m.indices, m.data)), m.shape)
            for step, m in matrices.items()
        }

    def each(paths):
        if name != "aghe":
            for path in paths:
                yield reduce(lambda values, step: matrices[step] @ values, path[::-1], features[path[-1].end])
            return
        for end, values in features.items():
            own = [path for path in paths if path[-1].end == end]
            yield from (
                block.values for _, block in tensors(graph, own, MaskedMatrix(values, np.ones(len(values), bool)))
            )

    list(each(paths[:1]))
    seconds = min(timed(lambda: list(each(paths)))[0] for _ in range(2))
    return Run(seconds, f"{len(paths)} tensors with a mean of {np.mean([float(t.mean()) for t in each(paths)]):.3f}")


def main(large: bool) -> None:
    if large:
        apart(write_papers, 0.25)
    peers = {name: apart(contestant, name, large) for name in ("scipy", "torch.sparse")}
    compare(f"Metapath tensors on {'500,000 nodes' if large else 'DBLP'}", apart(contestant, "aghe", large), peers)

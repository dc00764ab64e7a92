"""SeHGNN's precomputed tensors: which metapaths get one, and carrying features along them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aghe.compose.propagate import along
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, path_name
from aghe.recipe.settings import SehgnnSettings


@dataclass(frozen=True)
class Selection:
    paths: list[Metapath]
    note: str | None


def select_paths(
    graph: Graph, node_type: str, hops: int, widths: Mapping[str, int], settings: SehgnnSettings
) -> Selection:
    """The metapaths that end at a type in `widths`, shortest first, for as long as their tensors fit."""
    paths: list[Metapath] = []
    room = settings.memory_gb * 1e9 / 4 / len(graph.nodes[node_type]) - widths.get(node_type, 0)
    for path in graph.schema.paths_from(node_type, hops, ending_at=widths):
        room -= widths[path[-1].end]
        if room < 0 or len(paths) == settings.max_paths:
            total = sum(count for end, count in graph.schema.count_paths(node_type, hops).items() if end in widths)
            limit = "memory_gb" if room < 0 else "max_paths"
            note = f"{node_type}: {total - len(paths):,} of {total:,} metapaths are left out, from {path_name(path)} on"
            return Selection(paths, f"{note}, to stay within sehgnn.{limit}")
        paths.append(path)
    return Selection(paths, None)


def tensors(
    graph: Graph, paths: list[Metapath], block: MaskedMatrix, suffix: Metapath = ()
) -> Iterator[tuple[Metapath, MaskedMatrix]]:
    """`block` has come along `suffix`. Each longer suffix is computed once, for all paths that end in it."""
    if suffix in paths:
        yield suffix, block
    longer = [path for path in paths if len(path) > len(suffix)]
    for step in dict.fromkeys(path[-len(suffix) - 1] for path in longer):
        sharing = [path for path in longer if path[-len(suffix) - 1] == step]
        yield from tensors(graph, sharing, along([graph.adjacency(step)], block), (step, *suffix))

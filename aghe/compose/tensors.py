"""SeHGNN's precomputed tensors: which metapaths get one, and carrying features along them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from aghe.compose.propagate import neighbour_mean
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, path_name
from aghe.recipe.settings import SehgnnSettings

FLOAT_BYTES = 4


@dataclass(frozen=True)
class Selection:
    """The metapaths that get a tensor. If a limit left some out, `note` says so."""

    paths: list[Metapath]
    note: str | None = None

    def end_types(self) -> list[str]:
        return list(dict.fromkeys(path[-1].end for path in self.paths))

    def ending_at(self, node_type: str) -> list[Metapath]:
        return [path for path in self.paths if path[-1].end == node_type]


def select_paths(
    graph: Graph, node_type: str, hops: int, widths: Mapping[str, int], settings: SehgnnSettings
) -> Selection:
    """The metapaths from `node_type`, shortest first, for as long as their tensors fit.

    Args:
        hops: The most steps that a metapath may have.
        widths: The types at which a metapath may end, with the width of each one's features.
        settings: Gives the limits, `memory_gb` and `max_paths`.
    """
    free_columns = settings.memory_gb * 1e9 / FLOAT_BYTES / len(graph.nodes[node_type]) - widths.get(node_type, 0)
    paths: list[Metapath] = []
    for path in graph.schema.paths_from(node_type, hops, ending_at=widths):
        free_columns -= widths[path[-1].end]
        if free_columns < 0 or len(paths) == settings.max_paths:
            counts = graph.schema.count_paths(node_type, hops)
            total = sum(counts[end_type] for end_type in widths)
            limit = "memory_gb" if free_columns < 0 else "max_paths"
            note = (
                f"{node_type}: {total - len(paths):,} of {total:,} metapaths are left out, "
                f"from {path_name(path)} on, to stay within sehgnn.{limit}"
            )
            return Selection(paths, note)
        paths.append(path)
    return Selection(paths)


def tensors(graph: Graph, paths: list[Metapath], features: MaskedMatrix) -> Iterator[tuple[Metapath, MaskedMatrix]]:
    """Each path with its tensor: the mean of the features at its end, (start nodes, width).

    Args:
        paths: Metapaths that all end at one node type.
        features: That type's features, (end nodes, width).
    """
    return _extend(graph, paths, (), features)


def _extend(
    graph: Graph, paths: list[Metapath], suffix: Metapath, carried: MaskedMatrix
) -> Iterator[tuple[Metapath, MaskedMatrix]]:
    """`carried` has come along `suffix`. Each longer suffix is computed once, for all paths that end in it."""
    if suffix in paths:
        yield suffix, carried
    longer = [path for path in paths if len(path) > len(suffix)]
    position = -len(suffix) - 1
    for step in dict.fromkeys(path[position] for path in longer):
        sharing = [path for path in longer if path[position] == step]
        yield from _extend(graph, sharing, (step, *suffix), neighbour_mean([(graph.adjacency(step), carried)]))

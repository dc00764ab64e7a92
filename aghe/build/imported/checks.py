"""Making a graph from elsewhere meet what aghe's own graphs guarantee."""

from dataclasses import replace

import numpy as np

from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Edges, Graph
from aghe.io.tables.notes import Notes
from aghe.recipe.base import check_name
from aghe.recipe.data import ImportSpec


def checked(graph: Graph, spec: ImportSpec, notes: Notes) -> Graph:
    """Refuses what does not add up, and leaves out each relation that only reverses another."""
    for name in (*graph.nodes, *graph.edges):
        try:
            check_name(name)
        except ValueError as error:
            raise AgheError(f"In the graph, {error}") from None
    check_sizes(graph)
    kept: dict[str, Edges] = {}
    for name, edges in sorted(graph.edges.items(), key=lambda item: item[0].startswith("rev-")):
        if twin := next((other for other, earlier in kept.items() if _reverses(edges, earlier)), None):
            notes.say(name, f"is {twin} reversed, which aghe follows by itself")
        elif len(edges):
            kept[name] = edges
    for name in (*spec.without, *spec.undirected):
        check_choice("relation", name, kept)
    kept = {
        name: replace(edges, undirected=edges.undirected or name in spec.undirected)
        for name, edges in kept.items()
        if name not in spec.without
    }
    emptied = set(graph.schema.types) - set(Graph(graph.nodes, kept).schema.types) if spec.without else set()
    return Graph(
        {name: nodes for name, nodes in graph.nodes.items() if len(nodes) and (name not in emptied or nodes.labels)},
        kept,
    )


def check_sizes(graph: Graph) -> None:
    """The kernels do not check their indices, so nothing may reach them without this."""
    for name, nodes in graph.nodes.items():
        sizes = [len(nodes.names), *(len(part.columns) for part in nodes.content.values())]
        if odd := {*sizes, *([len(nodes.labels.values)] if nodes.labels else [])} - {len(nodes)}:
            raise AgheError(f"There are {len(nodes):,} {name} nodes, but features, names or labels for {odd.pop():,}.")
    for name, edges in graph.edges.items():
        _check_edges(graph, name, edges)


def _check_edges(graph: Graph, name: str, edges: Edges) -> None:
    for node_type, ends in ((edges.source_type, edges.source), (edges.target_type, edges.target)):
        if len(ends) and not 0 <= ends.min() <= ends.max() < len(graph.nodes[node_type]):
            raise AgheError(
                f"{name} points at {node_type} {ends.min()} to {ends.max()}, "
                f"and there are {len(graph.nodes[node_type]):,}."
            )
    sizes = [len(values) for values in (edges.weight, edges.time) if values is not None]
    if odd := {*sizes, *(len(part.columns) for part in edges.content.values())} - {len(edges)}:
        raise AgheError(f"{name} has {len(edges):,} edges, but weights, times or features for {odd.pop():,}.")
    if edges.weight is not None and (edges.weight < 0).any():
        raise AgheError(f"{name} has negative weights, and a weight cannot be negative.")


def _reverses(edges: Edges, other: Edges) -> bool:
    if (edges.source_type, edges.target_type, len(edges)) != (other.target_type, other.source_type, len(other)):
        return False
    one, two = (
        np.sort(a.astype(np.int64) << 32 | b) for a, b in ((edges.source, edges.target), (other.target, other.source))
    )
    return np.array_equal(one, two)

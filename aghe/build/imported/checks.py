"""Making a graph from elsewhere meet what aghe's own graphs guarantee."""

from dataclasses import replace

import numpy as np

from aghe.errors import AgheError, check_choice
from aghe.graph.feedback import LIKED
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
    edges = _without_reverses(graph, notes)
    for name in (*spec.without, *spec.undirected):
        check_choice("relation", name, edges)
    for name in spec.undirected:
        edges[name] = replace(edges[name], undirected=True)
    edges = {name: own for name, own in edges.items() if name not in spec.without}

    # A type that `without` leaves with no relation goes too, unless it has labels.
    cut_off = set(graph.schema.types) - set(Graph(graph.nodes, edges).schema.types) if spec.without else set()
    nodes = {name: own for name, own in graph.nodes.items() if len(own) and (name not in cut_off or own.labels)}
    return Graph(nodes, edges)


def _without_reverses(graph: Graph, notes: Notes) -> dict[str, Edges]:
    kept: dict[str, Edges] = {}
    for name in sorted(graph.edges, key=lambda name: name.startswith("rev-")):
        edges = graph.edges[name]
        twin = next((other for other, earlier in kept.items() if _reverses(edges, earlier)), None)
        if twin:
            notes.say(name, f"is {twin} reversed, which aghe follows by itself")
        elif len(edges):
            kept[name] = edges
    return kept


def check_sizes(graph: Graph) -> None:
    """The kernels do not check their indices, so nothing may reach them without this."""
    for name, nodes in graph.nodes.items():
        sizes = {len(nodes.names), *(len(part.columns) for part in nodes.content.values())}
        if nodes.labels:
            sizes.add(len(nodes.labels.values))
        odd = sizes - {len(nodes)}
        if odd:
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
    sizes = [len(values) for values in (edges.weight, edges.time, edges.feedback) if values is not None]
    odd = {*sizes, *(len(part.columns) for part in edges.content.values())} - {len(edges)}
    if odd:
        raise AgheError(f"{name} has {len(edges):,} edges, but weights, times or features for {odd.pop():,}.")
    liked = True if edges.feedback is None else edges.feedback == LIKED
    if edges.weight is not None and ((edges.weight < 0) & liked).any():
        raise AgheError(f"{name} has negative weights, and a weight cannot be negative.")


def _reverses(edges: Edges, other: Edges) -> bool:
    if (edges.source_type, edges.target_type, len(edges)) != (other.target_type, other.source_type, len(other)):
        return False
    turned = replace(other, source=other.target, target=other.source)
    return np.array_equal(np.sort(edges.pair_codes()), np.sort(turned.pair_codes()))

"""Stage 1: a recipe's tables become a graph."""

from aghe.build.edges import build_edges
from aghe.build.leaks import refuse_label_leaks
from aghe.build.nodes import build_nodes
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.io.tables.prepare import Tables


def build_graph(tables: Tables) -> Graph:
    """What is dropped or merged on the way is written into `tables.notes`."""
    recipe = tables.recipe
    refuse_label_leaks(tables)
    described = {name: (spec, table) for name, spec in recipe.nodes.items() if (table := tables.get(spec.table))}
    nodes = {name: build_nodes(name, spec, table, tables) for name, (spec, table) in described.items()}
    specs = {name: spec for name, (spec, _) in described.items()}
    edges = {}
    for name, spec in recipe.edges.items():
        table = tables.get(spec.table)
        if table and len(built := build_edges(name, spec, table, nodes, specs)):
            edges[name] = built
        else:
            tables.notes.say(name, "has no edges, so it is skipped")
    nodes = {name: members for name, members in nodes.items() if len(members)}
    if not nodes:
        raise AgheError("The recipe's tables give no nodes.")
    return Graph(nodes, edges)

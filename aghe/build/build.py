"""Stage 1: a recipe's tables become a graph."""

from aghe.build.edges import build_edges
from aghe.build.leaks import refuse_label_leaks
from aghe.build.nodes import build_nodes
from aghe.errors import AgheError
from aghe.graph.graph import Edges, Graph, Nodes
from aghe.io.tables.prepare import Tables


def build_graph(tables: Tables) -> Graph:
    """The graph of `tables.recipe`. What is dropped or merged on the way is written into `tables.notes`."""
    refuse_label_leaks(tables)

    nodes: dict[str, Nodes] = {}
    for name, node_spec in tables.recipe.nodes.items():
        table = tables.get(node_spec.table)
        if table is not None:
            nodes[name] = build_nodes(name, node_spec, table, tables)

    edges: dict[str, Edges] = {}
    for name, edge_spec in tables.recipe.edges.items():
        table = tables.get(edge_spec.table)
        built = None if table is None else build_edges(name, table, nodes, tables)
        if built:
            edges[name] = built
        else:
            tables.notes.say(name, "has no edges, so it is skipped")

    nodes = {name: members for name, members in nodes.items() if len(members)}
    if not nodes:
        raise AgheError("The recipe's tables give no nodes.")
    return Graph(nodes, edges)

"""What the two towers learn from, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.graph.histories import Histories

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Blocks = Mapping[str, MaskedMatrix]


@dataclass(frozen=True)
class Inputs:
    """
    Attributes:
        histories: The liked links.
        item_features: Encoded content by name, each (items, any width).
        item_links: Relations between items by name, each (items, items). Direction is ignored.
        item_groups: Relations to another type, such as brands, by name, each (items, nodes of that type).
        user_features: The users' own encoded columns by name, each (users, any width).
    """

    histories: Histories
    item_features: Blocks = field(default_factory=dict)
    item_links: Mapping[str, "csr_array"] = field(default_factory=dict)
    item_groups: Mapping[str, "csr_array"] = field(default_factory=dict)
    user_features: Blocks = field(default_factory=dict)


def inputs_of(
    graph: Graph, user_type: str, item_type: str, node_features: Mapping[str, Blocks], histories: Histories
) -> Inputs:
    """Gather the inputs from a graph.

    Args:
        graph: Its relations between users and items are not read: they may hold dislikes or held-out links.
        user_type: The node type that is recommended to.
        item_type: The node type that is recommended.
        node_features: The encoded content, by node type and then by name.
        histories: The liked links between the two types.
    """
    links, groups = {}, {}
    for step in graph.schema.steps_from(item_type):
        if step.end == user_type:
            continue
        if step.end != item_type:
            groups[step.name] = graph.adjacency(step)
        elif not step.backwards:
            links[step.name] = graph.adjacency(step)
    return Inputs(histories, node_features.get(item_type, {}), links, groups, node_features.get(user_type, {}))

"""Why an item suits a user: its most telling tie to something in their history."""

import numpy as np

from aghe.compute.linalg import unit_rows
from aghe.graph.graph import Graph
from aghe.recommend.links import Target
from aghe.recommend.model import Recommender

LOOKED_BACK = 100
COMMON = 0.02  # A neighbour that more than this share of the items have explains little.


def reasons(graph: Graph, target: Target, model: Recommender, history: np.ndarray, items: np.ndarray) -> list[str]:
    """`history` is oldest first. A rare shared neighbour comes first, then shared users, then like content."""
    history = history[::-1][:LOOKED_BACK]
    if not len(history):
        return ["popular"] * len(items)
    names, signals = graph.nodes[target.items].names, {signal.name: signal for signal in model.signals}
    freshness = 0.5 ** (np.arange(len(history)) / 30)[:, None]
    ties: list[tuple[np.ndarray, str]] = []
    for step in graph.schema.steps_from(target.items):
        if step.relation not in target.siblings(graph.schema) and step.end != target.items:
            links = graph.adjacency(step) > 0
            sizes = np.diff(graph.adjacency(step.reversed()).indptr)
            rarity = (sizes <= max(10, COMMON * len(names))) / np.maximum(sizes, 1)
            ties.append(
                (((links[history] * rarity) @ links[items].T).toarray(), f"same {step.end.replace('_', ' ')} as")
            )
    ties.sort(key=lambda tie: -tie[0].max())
    ties.append((signals["neighbours"].chain[0][history][:, items].toarray(), "often goes with"))
    if "content" in signals:
        vectors = signals["content"].chain[0]
        ties.append((unit_rows(vectors[history]) @ unit_rows(vectors[items]).T, "similar in content to"))

    def reason(column: int) -> str:
        for strength, wording in ties:
            if (own := strength[:, column] * freshness[:, 0] * (history != items[column])).max() > 0:
                return f"{wording} {names[history[own.argmax()]]}"
        return "popular"

    return [reason(column) for column in range(len(items))]

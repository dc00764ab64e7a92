"""The drawing of a graph's node types and relations."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

WIDTH = 900
RADIUS = 340

Point = tuple[float, float]


@dataclass(frozen=True)
class Diagram:
    """`places` has each node type's centre. A line has its two ends, and the relations that it stands for."""

    height: int
    places: dict[str, Point]
    lines: list[tuple[Point, Point, list[str]]]


def diagram(node_types: Iterable[str], relations: Mapping[str, Sequence[str]]) -> Diagram:
    """The best-connected of `node_types` in the middle and the rest round it. `relations` has each one's two types."""
    degrees = Counter(node_type for ends in relations.values() for node_type in ends)
    middle, *others = sorted(node_types, key=lambda node_type: -degrees[node_type])
    height = _height(1 + len(others))
    places = {middle: (WIDTH / 2, height / 2)}
    for index, node_type in enumerate(others):
        angle = 2 * math.pi * (index / len(others) + 0.5)
        places[node_type] = (WIDTH / 2 + RADIUS * math.cos(angle), height / 2 + (height / 2 - 40) * math.sin(angle))

    by_ends = defaultdict(list)
    for relation, ends in relations.items():
        by_ends[min(ends), max(ends)].append(relation)
    lines = [(places[first], places[second], names) for (first, second), names in by_ends.items()]
    return Diagram(height, places, lines)


def _height(node_types: int) -> int:
    if node_types < 4:
        return 150
    return 300 if node_types < 9 else 460

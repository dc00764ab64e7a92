"""The links that a recommender learns from, and histories as matrices. Their two ends are called users and items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Graph, Nodes
from aghe.graph.schema import Schema
from aghe.recipe.settings import RecommendSettings

HALF_LIVES = {"last": 2, "recent": 8, "lately": 32}  # In links, counted back from a user's latest.


@dataclass(frozen=True)
class Target:
    """What is recommended to whom. `relations` has each relation's weight; the first is the one to predict."""

    relations: dict[str, float]
    users: str
    items: str
    liked_from: float | None = None

    @classmethod
    def of(cls, schema: Schema, settings: RecommendSettings, relation: str | None = None) -> "Target":
        relations = settings.weighted_relations()
        if relation is not None and relation != next(iter(relations), None):
            relations, settings = {relation: 1.0}, RecommendSettings()
        if not relations:
            options = ", ".join(schema.relations) or "the graph has none"
            raise AgheError(f'Name the relation to predict: [recommend] relation = "..." in the recipe ({options}).')
        for name in relations:
            check_choice("relation", name, schema.relations)
        if len(ends := {schema.relations[name] for name in relations}) > 1:
            raise AgheError(f"The relations {', '.join(relations)} must all join the same two node types.")
        return cls(relations, *ends.pop(), settings.liked_from)

    @property
    def main(self) -> str:
        return next(iter(self.relations))

    def siblings(self, schema: Schema) -> list[str]:
        """All relations between the two types, either way round."""
        return [name for name, ends in schema.relations.items() if sorted(ends) == sorted((self.users, self.items))]


@dataclass(frozen=True)
class Links:
    """One for each pair, user by user, oldest first. `seen` also has the pairs that were not liked."""

    starts: np.ndarray
    items: np.ndarray
    strength: np.ndarray  # The weight of the pair's strongest relation.
    level: np.ndarray  # The edge's own weight, damped.
    time: np.ndarray | None
    seen: sparse.csr_array

    @classmethod
    def of(cls, graph: Graph, target: Target) -> "Links":
        shape, parts = (len(graph.nodes[target.users]), len(graph.nodes[target.items])), []
        seen = sparse.csr_array(shape, dtype=bool)
        for name, share in target.relations.items():
            if (edges := graph.edges.get(name)) is None:
                continue
            ends = [(edges.source, edges.target), *([(edges.target, edges.source)] if edges.undirected else [])]
            weights, liked = edges.weights(), liked_edges(graph, target, name)
            level = np.log1p(weights / (np.median(weights[liked]) or 1), dtype=np.float32) if liked.any() else weights
            time = np.full(len(edges), np.nan) if edges.time is None else edges.time
            for users, items in ends:
                seen = seen + sparse.csr_array((np.ones(len(edges), bool), (users, items)), shape=shape)
                columns = (
                    users,
                    items,
                    np.full(len(edges), share / max(target.relations.values()), np.float32),
                    level,
                    time,
                )
                parts.append(columns if liked.all() else [column[liked] for column in columns])
        if not sum(len(part[0]) for part in parts):
            raise AgheError(f"{target.main} has no link to learn from. Is recommend.liked_from too high?")
        users, items, strength, level, time = (
            np.concatenate(columns) if len(parts) > 1 else columns[0] for columns in zip(*parts, strict=True)
        )

        # Sorted by pair, to merge repeats, and so that links of one moment stand in the order of their ids.
        pairs = users.astype(np.int64) << 32 | id_ranks(graph.nodes[target.items])[items]
        order = np.argsort(pairs)
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        users, items = users[order[firsts]], items[order[firsts]]
        strength, level, time = (
            merge.reduceat(values[order], firsts)
            for merge, values in ((np.maximum, strength), (np.add, level), (np.fmax, time))
        )
        timed = not np.isnan(time).all()
        order = np.lexsort([np.nan_to_num(time, nan=-np.inf), users]) if timed else np.arange(len(users))
        starts = np.concatenate([[0], np.bincount(users, minlength=shape[0]).cumsum()])
        return cls(starts, items[order], strength[order], level[order], time[order] if timed else None, seen)

    @classmethod
    def of_visitor(cls, items: np.ndarray, item_count: int) -> "Links":
        ones, starts = np.ones(len(items), np.float32), np.array([0, len(items)])
        return cls(starts, items, ones, ones, None, sparse.csr_array((ones > 0, items, starts), shape=(1, item_count)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.seen.shape

    @cached_property
    def popularity(self) -> np.ndarray:
        return np.bincount(self.items, self.strength, self.shape[1]).astype(np.float32)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array((self.strength, self.items, self.starts), shape=self.shape)

    def histories(self, kind: str, users: np.ndarray) -> sparse.csr_array:
        """A row for each user: "all" links alike, "weighted" by their own weights, or fading by a half-life."""
        sizes = self.starts[users + 1] - self.starts[users]
        starts = np.concatenate([[0], sizes.cumsum()])
        ages = np.repeat(starts[1:], sizes) - np.arange(starts[-1]) - 1
        places = np.repeat(self.starts[users + 1], sizes) - ages - 1
        values = self.strength[places]
        if kind == "weighted":
            values = values * self.level[places] ** 2
        elif kind in HALF_LIVES:
            values = np.where(ages < 10 * HALF_LIVES[kind], values * 0.5 ** (ages / HALF_LIVES[kind]), 0)
        rows = sparse.csr_array(
            (values.astype(np.float32), self.items[places], starts), shape=(len(users), self.shape[1])
        )
        rows.eliminate_zeros()
        return rows


def liked_edges(graph: Graph, target: Target, relation: str) -> np.ndarray:
    edges = graph.edges[relation]
    if target.liked_from is None or edges.weight is None:
        return np.ones(len(edges), bool)
    return edges.weights() >= target.liked_from


def id_numbers(nodes: Nodes) -> np.ndarray | None:
    """The ids as whole numbers, if they all are."""
    whole = pc.all(pc.match_substring_regex(nodes.ids, r"^\d{1,18}$")).as_py()
    return nodes.ids.cast(pa.int64()).to_numpy() if whole else None


def id_ranks(nodes: Nodes) -> np.ndarray:
    numbers = id_numbers(nodes)
    return np.argsort(pc.sort_indices(nodes.ids).to_numpy() if numbers is None else np.argsort(numbers, kind="stable"))

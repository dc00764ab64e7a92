"""Holding links out. A pair leaves whole: with its repeats, its reverse, and its edges in sibling relations."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Graph
from aghe.recommend.links import Target, id_numbers, id_ranks, liked_edges

KINDS = ("time", "date", "random", "cold")


@dataclass(frozen=True)
class HeldOut:
    masks: dict[str, np.ndarray]  # For each relation, the edges that leave the graph.
    answers: sparse.csr_array  # Users by items: the liked pairs among them.
    candidates: np.ndarray | None = None  # For a cold split, the items that lost all their links.


@dataclass(frozen=True)
class LinkSplit:
    """By "time": each user's latest links. By "date": all from one moment on. "cold": all links of some items."""

    kind: str
    share: float = 0.2
    seed: int = 0
    date: float | None = None

    def __post_init__(self) -> None:
        check_choice("split for links", self.kind, KINDS)
        if not 0 < self.share < 1:
            raise AgheError(f"--holdout is the share to hold out, between 0 and 1, such as 0.2; not {self.share:g}.")

    def __str__(self) -> str:
        return f"{self.kind} {self.share:g}" if self.date is None else f"date from {np.datetime64(int(self.date), 's')}"

    def apply(self, graph: Graph, target: Target) -> HeldOut:
        edges, shape = graph.edges[target.main], (len(graph.nodes[target.users]), len(graph.nodes[target.items]))
        if self.kind in ("time", "date") and edges.time is None:
            raise AgheError(f"{target.main} has no times, so it cannot be split by {self.kind}. Use --split random.")
        keys = {name: _pair_keys(graph, target, name) for name in target.siblings(graph.schema)}
        order = np.argsort(keys[target.main])
        firsts = np.flatnonzero(np.diff(keys[target.main][order], prepend=-1))
        pairs, users, items = (values[order[firsts]] for values in (keys[target.main], edges.source, edges.target))
        # A pair dates from its first edge. One with no time counts as old.
        times = (
            np.nan_to_num(np.fmin.reduceat(edges.time[order], firsts), nan=-np.inf)
            if edges.time is not None
            else np.zeros(0)
        )
        masks, cold = {}, None

        if self.kind == "cold":
            cold = self._cold_items(graph, target)
            held = cold[items]
            for name in keys:
                other = graph.edges[name]
                masks[name] = np.any(
                    [
                        cold[ends]
                        for kind, ends in ((other.source_type, other.source), (other.target_type, other.target))
                        if kind == target.items
                    ],
                    axis=0,
                )
        elif self.kind == "date":
            cut = np.quantile(times, 1 - self.share, method="higher") if self.date is None else self.date
            held = times >= cut
            masks = {name: other.time >= cut for name, other in graph.edges.items() if other.time is not None}
        elif self.kind == "time":
            by_time, sizes = np.lexsort([id_ranks(graph.nodes[target.items])[items], times, users]), np.bincount(users)
            first_held = np.cumsum(sizes) - sizes + np.ceil((1 - self.share) * sizes - 1e-9).astype(int)
            held = np.empty(len(pairs), bool)
            held[by_time] = np.arange(len(pairs)) >= np.repeat(first_held, sizes)
        else:
            held = np.random.default_rng(self.seed).permutation(len(pairs)) < round(self.share * len(pairs))

        for name, own in keys.items():
            if name == target.main:
                leaves = np.empty(len(own), bool)
                leaves[order] = np.repeat(held, np.diff(firsts, append=len(own)))
                asked = leaves & liked_edges(graph, target, name)
            else:
                place = np.minimum(pairs.searchsorted(own), len(pairs) - 1)
                leaves = (pairs[place] == own) & held[place]
            masks[name] = masks.get(name, False) | leaves
        answers = sparse.csr_array(
            (np.ones(asked.sum(), bool), (edges.source[asked], edges.target[asked])), shape=shape
        )
        answers = answers + answers.T if edges.undirected else answers
        return HeldOut({name: mask for name, mask in masks.items() if mask.any()}, answers.tocsr(), cold)

    def _cold_items(self, graph: Graph, target: Target) -> np.ndarray:
        """With a share of 0.2 and seed 0, the items whose id, or a checksum of it, divides by 5."""
        nodes = graph.nodes[target.items]
        numbers = id_numbers(nodes)
        if numbers is None or np.gcd.reduce(np.diff(numbers), initial=0) > 1:
            numbers = np.array([zlib.crc32(text.encode()) for text in nodes.ids.to_pylist()])
        every = round(1 / self.share)
        if abs(every * self.share - 1) < 1e-6:
            cold = (numbers + self.seed) % every == 0
        else:
            cold = np.random.default_rng(self.seed).random(len(numbers)) < self.share
        return np.isin(nodes.items(), nodes.items()[cold])


def _pair_keys(graph: Graph, target: Target, relation: str) -> np.ndarray:
    edges = graph.edges[relation]
    users, items = (edges.source, edges.target) if edges.source_type == target.users else (edges.target, edges.source)
    if target.users == target.items:
        users, items = np.minimum(users, items), np.maximum(users, items)
    return users.astype(np.int64) << 32 | items

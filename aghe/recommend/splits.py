"""Holding links out. No basket is cut, and a pair that is new to its user leaves the sibling relations too."""

import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Graph, Nodes
from aghe.graph.histories import Histories
from aghe.recommend.interactions import basket_counts, on_one_clock, pair_keys
from aghe.recommend.target import Target
from aghe.recommend.validation import basket_times, date_at, date_suits, has_order

KINDS = ("date", "time", "last", "random", "cold")
SHARE = 0.2

Masks = dict[str, np.ndarray]


@dataclass(frozen=True)
class HeldOut:
    """
    Attributes:
        masks: For each relation, the edges that leave the graph.
        answers: (users, items) bool, the liked pairs among them. It includes those that the user had before.
        candidates: (items,) For a cold split, those that lost all their links.
    """

    masks: Masks
    answers: sparse.csr_array
    candidates: np.ndarray | None = None


@dataclass(frozen=True)
class LinkSplit:
    """
    Attributes:
        kind: What is held out. "date": all from one moment on. "time": each user's latest baskets. "last": each
            user's last basket. "random": baskets at random, or pairs without times. "cold": all links of some items.
        share: Of the links, or for "cold" of the items.
        seed: For "random" and "cold".
        date: For "date", the moment, in place of `share`.
        at_least_one: For "time" and "random": every user who has two baskets or pairs gives up one, whatever the share.
    """

    kind: str
    share: float = SHARE
    seed: int = 0
    date: float | None = None
    at_least_one: bool = False

    def __post_init__(self) -> None:
        check_choice("split for links", self.kind, KINDS)
        if not 0 < self.share < 1:
            raise AgheError(f"--holdout is the share to hold out, between 0 and 1, such as 0.2; not {self.share:g}.")

    def __str__(self) -> str:
        if self.date is not None:
            return f"date from {np.datetime64(int(self.date), 's')}"
        return self.kind if self.kind == "last" else f"{self.kind} {self.share:g}"

    def apply(self, graph: Graph, target: Target) -> HeldOut:
        cold = None
        if self.kind == "cold":
            cold = self._cold_items(graph.nodes[target.items])
            masks = _touching(graph, target, cold)
        elif self.kind == "random":
            masks = {target.main: self._at_random(graph, target)}
        else:
            masks = self._later(graph, target)
        masks = _with_whole_pairs(graph, target, masks)

        answers = liked_pairs(graph, target, among=masks[target.main])
        return HeldOut({name: mask for name, mask in masks.items() if mask.any()}, answers, cold)

    def _later(self, graph: Graph, target: Target) -> Masks:
        """The edges from each user's cut on. One date for everyone cuts every relation that has times."""
        links = _main_links(graph, target)
        if links.times is None:
            raise AgheError(f"{target.main} has no times, so it cannot be split by {self.kind}. Use --split random.")
        if self.kind == "date":
            _check_comparable(links, target)
            date = date_at(links, self.share) if self.date is None else self.date
            return {name: edges.time >= date for name, edges in graph.edges.items() if edges.time is not None}
        cuts = basket_times(links, self._depths(links))
        timed = {
            name: graph.edges[name] for name in target.siblings(graph.schema) if graph.edges[name].time is not None
        }
        return {name: edges.time >= cuts[target.ends(edges)[0]] for name, edges in timed.items()}

    def _depths(self, links: Histories) -> np.ndarray:
        """(users,) How many of their last baskets are held out: as many whole ones as the share has room for."""
        has_two = basket_counts(links) > 1
        if self.kind == "last":
            return has_two.astype(np.int64)
        is_first = np.diff(links.baskets, prepend=-1) > 0
        from_here_on = links.starts[links.users + 1] - np.arange(len(links.items))
        fits = is_first & (from_here_on <= self.share * links.sizes[links.users] + 1e-9)
        depths = np.bincount(links.users[fits], minlength=len(links))
        # A user with links enough for the share must not drop out because the last basket is large.
        gives_one = has_two & (self.at_least_one | (self.share * links.sizes >= 1 - 1e-9))
        return np.maximum(depths, gives_one)

    def _at_random(self, graph: Graph, target: Target) -> np.ndarray:
        edges = graph.edges[target.main]
        if edges.time is None or not has_order(_main_links(graph, target)):
            _check_no_baskets(edges.time, target)
            keys = _pair_keys(graph, target, target.main)
        else:
            keys = pair_keys(edges.source, np.unique(edges.time, return_inverse=True)[1])
        units, of_edge = np.unique(keys, return_inverse=True)
        draws = np.random.default_rng(self.seed).permutation(len(units))
        if not self.at_least_one:
            return (draws < round(self.share * len(units)))[of_edge]
        users = units >> 32
        counts = np.bincount(users)[users]
        places = np.empty(len(units), np.int64)
        places[np.lexsort([draws, users])] = np.arange(len(units)) - users.searchsorted(users)
        return (places < np.maximum(np.round(self.share * counts), 1).clip(max=counts - 1))[of_edge]

    def _cold_items(self, items: Nodes) -> np.ndarray:
        """With a share of 0.2 and seed 0, the items whose id, or a checksum of it, divides by 5."""
        are_numbers = pc.all(pc.match_substring_regex(items.ids, r"^\d{1,18}$")).as_py()
        numbers = items.ids.cast(pa.int64()).to_numpy() if are_numbers else None
        if numbers is None or np.gcd.reduce(np.diff(numbers), initial=0) > 1:
            numbers = np.array([zlib.crc32(text.encode()) for text in items.ids.to_pylist()])
        every = round(1 / self.share)
        if abs(every * self.share - 1) < 1e-6:
            cold = (numbers + self.seed) % every == 0
        else:
            cold = np.random.default_rng(self.seed).random(len(numbers)) < self.share
        return np.isin(items.items(), items.items()[cold])


def liked_pairs(graph: Graph, target: Target, among: np.ndarray | bool = True) -> sparse.csr_array:
    """(users, items) bool, from the main relation's liked edges; or from those that the mask `among` marks."""
    edges = graph.edges[target.main]
    chosen = target.liked(graph, target.main) & among
    ends = (edges.source[chosen], edges.target[chosen])
    pairs = sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=target.shape(graph))
    return (pairs + pairs.T).tocsr() if edges.undirected else pairs


def default_kind(graph: Graph, target: Target, share: float = SHARE) -> str:
    """One date for everyone where that leaves enough users; or else each user's latest; without an order, random."""
    links = _main_links(graph, target)
    if not has_order(links):
        return "random"
    return "date" if on_one_clock(links) and date_suits(links, share) else "time"


def _main_links(graph: Graph, target: Target) -> Histories:
    edges = graph.edges[target.main]
    return Histories.from_links(edges.source, edges.target, target.shape(graph), times=edges.time)


def _check_comparable(links: Histories, target: Target) -> None:
    """Where all histories run from the same first position to the same last, a position is as good as a date."""
    assert links.times is not None
    lasts = links.times[links.starts[1:][links.sizes > 0] - 1]
    if not on_one_clock(links) and np.mean(lasts == lasts.max()) < 0.5:
        raise AgheError(
            f"The times of {target.main} are positions in each {target.users}'s history, as most start at 0 or 1, "
            "so no date divides them. Use --split time or --split last."
        )


def _check_no_baskets(times: np.ndarray | None, target: Target) -> None:
    if times is not None and len(np.unique(times)) > 1:
        raise AgheError(
            f"Each {target.users} has all its {target.main} links at one time, and a split does not cut such a basket. "
            "To score how well baskets are completed, take `time` out of the relation in the recipe."
        )


def _touching(graph: Graph, target: Target, cold: np.ndarray) -> Masks:
    masks = {}
    for name in target.siblings(graph.schema):
        users, items = target.ends(graph.edges[name])
        masks[name] = cold[items] | cold[users] if target.users == target.items else cold[items]
    return masks


def _with_whole_pairs(graph: Graph, target: Target, masks: Masks) -> Masks:
    """Add the edges that would give away a held-out pair. An earlier purchase of the same item stays: it is history."""
    keys = _pair_keys(graph, target, target.main)
    leaves = masks[target.main]
    held = np.unique(keys[leaves])
    # Within one type, what stays may be the mere reverse of what leaves.
    if target.users != target.items:
        held = np.setdiff1d(held, keys[~leaves])
    whole = dict(masks)
    for name in target.siblings(graph.schema):
        whole[name] = masks.get(name, False) | np.isin(_pair_keys(graph, target, name), held)
    return whole


def _pair_keys(graph: Graph, target: Target, relation: str) -> np.ndarray:
    users, items = target.ends(graph.edges[relation])
    if target.users == target.items:
        return pair_keys(np.minimum(users, items), np.maximum(users, items))
    return pair_keys(users, items)

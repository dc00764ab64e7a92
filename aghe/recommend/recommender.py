"""history -> user vector -> candidates -> ranker -> rules -> list: the one path that every command takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from aghe.graph.histories import Histories
from aghe.recommend.candidates import ItemPool, Query
from aghe.recommend.interactions import Interactions
from aghe.recommend.ranker import Ranker, prior_ranker
from aghe.recommend.scorers import DotProduct, Reranked, Scorer, Trending
from aghe.recommend.shortlists import ANY, BASKET, NEW, NEWCOMER, OWN_WEIGHTS, Shortlists
from aghe.recommend.users import SeenPolicy, Users
from aghe.recommend.vectors import Vectors
from aghe.search.ranking import Ranking
from aghe.search.rules import Rules


class Lists(NamedTuple):
    """`popular` (users,) marks those of whom nothing useful is known, and who get what sells now."""

    ranking: Ranking
    popular: np.ndarray


@dataclass(frozen=True)
class Reranking:
    """
    Attributes:
        shortlists: On today's statistics.
        rankers: By the kind of request. There is always one for NEW.
        cold: Scores the items without links, if there are any and they have content.
    """

    shortlists: Shortlists
    rankers: Mapping[str, Ranker]
    cold: Scorer | None = None

    def for_histories(self, seen_policy: SeenPolicy, open_basket: bool) -> Scorer:
        if open_basket and BASKET in self.rankers:
            return Reranked(self.shortlists.of(BASKET, own_too=True), [self.rankers[BASKET]])
        if seen_policy is SeenPolicy.EXCLUDE:
            return Reranked(self.shortlists.of(NEW, own_too=False), [self.rankers[NEW]])
        # Where the links show no repeats, no ranker has learned which of a user's own items should come first.
        rankers = [self.rankers[ANY]] if ANY in self.rankers else [self.rankers[NEW], prior_ranker(OWN_WEIGHTS, 0)]
        return Reranked(self.shortlists.of(ANY, own_too=True), rankers)

    def for_newcomers(self) -> Scorer | None:
        if NEWCOMER not in self.rankers:
            return None
        return Reranked(self.shortlists.of(NEWCOMER, own_too=False), [self.rankers[NEWCOMER]])


@dataclass(frozen=True)
class Recommender:
    """
    Attributes:
        interactions: The links of the graph's users.
        vectors: The `retrieval` composition.
        trending: (items,) Each item's share of recent links.
        fills_baskets: Whether users take several items at once.
        reranking: None ranks by the dot product alone.
    """

    interactions: Interactions
    vectors: Vectors
    trending: np.ndarray
    fills_baskets: bool
    reranking: Reranking | None = None

    def known(self, rows: np.ndarray, basket: Histories | None = None) -> Users:
        """The graph's users at `rows`, or visitors at -1; each perhaps with more items in `basket`, oldest first."""
        interactions = self.interactions.take(rows)
        now = self.interactions.latest
        if basket is not None:
            interactions = interactions.followed_by(basket, now, in_order=not self.fills_baskets)
        return self.vectors.users(interactions, rows, now, open_basket=basket is not None)

    def with_histories(self, histories: Histories, rows: np.ndarray) -> Users:
        """Users whose whole `histories` are given. Their `rows` in the graph, or -1, lead only to their columns."""
        own = self.interactions
        nobody = own.take(np.full(len(rows), -1))
        if own.links.times is None or histories.times is None:
            interactions = nobody.followed_by(histories, own.latest, in_order=not self.fills_baskets)
        else:
            interactions = Interactions.of_liked(histories, own.dated, own.within_one_type)
        return self.vectors.users(interactions, rows, own.latest)

    def recommend(self, users: Users, k: int, rules: Rules, seen_policy: SeenPolicy) -> Lists:
        """Each user's best `k` items.

        Args:
            users: From `known` or `with_histories`. Memory grows with their number, so give a few hundred at a time.
            k: The length of a list. It is shorter only where fewer items are permitted.
            rules: Which items may be listed, and how many of a kind.
            seen_policy: Which of a user's own items may be listed.
        """
        k = min(k, len(self.trending))
        has_history = users.histories.sizes > 0
        for_newcomers = self._for_newcomers()
        is_newcomer = ~has_history & (users.rows >= 0) & bool(for_newcomers)
        is_unknown = ~has_history & ~is_newcomer
        ranking = Ranking.empty(len(users), k)
        for members, scorers in (
            (has_history, self._for_histories(seen_policy, users.open_basket)),
            (is_newcomer, for_newcomers),
            (is_unknown, [(Trending(), self._everything)]),
        ):
            if members.any():
                group = np.flatnonzero(members)
                pools = [(scorer, pool.within(rules.allowed)) for scorer, pool in scorers]
                fetch = partial(_candidates, _some(users, group), seen_policy, pools)
                ranking.put(group, rules.fill(fetch, len(group), k))
        return Lists(ranking, is_unknown)

    def _for_histories(self, seen_policy: SeenPolicy, open_basket: bool) -> list[tuple[Scorer, ItemPool]]:
        if self.reranking is None:
            return [(DotProduct(self.vectors.index), self._everything)]
        scorer = self.reranking.for_histories(seen_policy, open_basket)
        if self.reranking.cold is None:
            return [(scorer, self._everything)]
        return [(scorer, self._linked), (self.reranking.cold, self._unlinked)]

    def _for_newcomers(self) -> list[tuple[Scorer, ItemPool]]:
        """Empty where users' own columns predict nothing."""
        if self.reranking is None:
            return [(DotProduct(self.vectors.index), self._everything)] if self.vectors.user_features else []
        scorer = self.reranking.for_newcomers()
        return [(scorer, self._everything)] if scorer else []

    @cached_property
    def _everything(self) -> ItemPool:
        return ItemPool(np.ones(len(self.trending), bool), self.trending)

    @cached_property
    def _linked(self) -> ItemPool:
        return ItemPool(self.trending > 0, self.trending)

    @cached_property
    def _unlinked(self) -> ItemPool:
        return ItemPool(self.trending == 0, self.trending)


def _some(users: Users, chosen: np.ndarray) -> Users:
    """`chosen` is rising, so if it is as long it is everyone."""
    return users if len(chosen) == len(users) else users.take(chosen)


def _candidates(
    users: Users, seen_policy: SeenPolicy, pools: list[tuple[Scorer, ItemPool]], chosen: np.ndarray, width: int
) -> Ranking:
    users = _some(users, chosen)
    excluded = users.excluded(seen_policy)
    found = [scorer.score(Query(users, excluded, pool, width)) for scorer, pool in pools if pool.size]
    if not found:
        return Ranking.empty(len(users), 1)
    return Ranking(*map(np.hstack, zip(*found, strict=True)))

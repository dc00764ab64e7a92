"""Scorers: each finds a few candidates for a batch of users, and scores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from aghe.recommend.candidates import Query, Source, best_sellers, merge, search
from aghe.recommend.ranker import Ranker
from aghe.recommend.signals import Features, Signal
from aghe.search.index import Index
from aghe.search.ranking import Ranking


class Scorer(Protocol):
    def score(self, query: Query) -> Ranking:
        """Candidates in any order: `query.width` or more for each user, if so many are permitted."""


@dataclass(frozen=True)
class DotProduct:
    """The vectors alone."""

    index: Index

    def score(self, query: Query) -> Ranking:
        return search(self.index, query.users.vectors, query, query.width)


@dataclass(frozen=True)
class Trending:
    """For users of whom nothing is known. A score is the item's share of recent links."""

    def score(self, query: Query) -> Ranking:
        items = best_sellers(query, query.width)
        return Ranking(items, query.pool.trending[items])


@dataclass(frozen=True)
class Shortlist:
    """Sources of candidates, and the signals that describe them to a ranker."""

    sources: Sequence[Source]
    signals: Sequence[Signal]

    def describe(self, query: Query) -> tuple[np.ndarray, Features]:
        candidates = merge(source.candidates(query) for source in self.sources)
        features: Features = {}
        for signal in self.signals:
            features |= signal.describe(query.users, candidates)
        return candidates, features


@dataclass(frozen=True)
class Reranked:
    """A score is the modelled chance that the user takes the item next. The `rankers`' log odds are added up."""

    shortlist: Shortlist
    rankers: Sequence[Ranker]

    def score(self, query: Query) -> Ranking:
        candidates, features = self.shortlist.describe(query)
        log_odds = np.sum([ranker.score(features, candidates.shape) for ranker in self.rankers], axis=0, dtype=float)
        return Ranking(candidates, 1 / (1 + np.exp(-np.maximum(log_odds, -700))))

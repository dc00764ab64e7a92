"""Where candidates come from. For one user, no source does work that grows with the catalogue."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from aghe.graph.histories import spans
from aghe.recommend.neighbours import parts_of
from aghe.recommend.statistics import Membership
from aghe.recommend.users import Pairs, Users
from aghe.search.index import Index
from aghe.search.ranking import Ranking

USUAL_WIDTH = 100


@dataclass(frozen=True)
class ItemPool:
    """The items that may be recommended.

    Attributes:
        allowed: (items,) bool.
        trending: (items,) What sells now.
        wider: A pool that holds all of this one, whose order need not be found again.
    """

    allowed: np.ndarray
    trending: np.ndarray
    wider: "ItemPool | None" = None

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.allowed))

    @cached_property
    def best_sellers(self) -> np.ndarray:
        """All allowed items, best first."""
        if self.wider:
            return self.wider.best_sellers[self.allowed[self.wider.best_sellers]]
        rows = np.flatnonzero(self.allowed).astype(np.int32)
        return rows[np.argsort(-self.trending[rows], kind="stable")]

    def within(self, allowed: np.ndarray | None) -> "ItemPool":
        return self if allowed is None else ItemPool(self.allowed & allowed, self.trending, self)


@dataclass(frozen=True)
class Query:
    """What the sources are asked.

    Attributes:
        users: For whom.
        excluded: The items that each of them must not get.
        pool: The items that anyone may get.
        width: How many candidates each user needs at least. Past USUAL_WIDTH, every source gives more than usual.
    """

    users: Users
    excluded: Pairs
    pool: ItemPool
    width: int = USUAL_WIDTH

    def count(self, usual: int) -> int:
        return max(1, min(usual * math.ceil(self.width / USUAL_WIDTH), self.pool.size))


class Source(Protocol):
    def candidates(self, query: Query) -> np.ndarray:
        """(users, n) int32 item rows, padded with -1: in the pool, and not excluded."""


@dataclass(frozen=True)
class Nearest:
    """The items with the greatest dot product."""

    index: Index
    count: int

    def candidates(self, query: Query) -> np.ndarray:
        return search(self.index, query.users.vectors, query, query.count(self.count))[0]


@dataclass(frozen=True)
class ItemNeighbours:
    """The items that a history, under one of its views, leads to most in a sparse (items, items) table."""

    table: sparse.csr_array
    view: str
    count: int

    def candidates(self, query: Query) -> np.ndarray:
        users = query.users
        weights = users.views.get(self.view, users.views["all"])
        return _best_in((users.pairs.starts, users.pairs.items, weights), self.table, query, self.count)


@dataclass(frozen=True)
class SegmentFavourites:
    """The favourites of the user's friends, country and so on."""

    memberships: Mapping[str, Membership]
    favourites: Mapping[str, sparse.csr_array]
    count: int

    def candidates(self, query: Query) -> np.ndarray:
        rows = {name: query.users.rows_of(self.memberships[name].matrix) for name in self.favourites}
        found = [_best_in(rows[name], table, query, self.count) for name, table in self.favourites.items()]
        return np.hstack([np.zeros((len(query.users), 0), np.int32), *found])


@dataclass(frozen=True)
class OwnItems:
    """What the user has had most often and most lately, for those who may be offered it again."""

    count: int

    def candidates(self, query: Query) -> np.ndarray:
        users = query.users
        pairs = users.pairs
        usable = np.flatnonzero(query.pool.allowed[pairs.items] & ~np.isin(pairs.keys, query.excluded.keys))
        weights = users.views.get("lately", users.views["weighted"])[usable]
        # Among the items of one basket, what sells best comes first.
        order = usable[np.lexsort([-query.pool.trending[pairs.items[usable]], -weights, pairs.users[usable]])]
        sizes = np.bincount(pairs.users[usable], minlength=len(users))
        places = spans(np.zeros(len(users), np.int64), sizes)
        count = min(query.count(self.count), sizes.max(initial=0))
        kept = places < count
        found = np.full((len(users), count), -1, np.int32)
        found[pairs.users[order[kept]], places[kept]] = pairs.items[order[kept]]
        return found


@dataclass(frozen=True)
class BestSellers:
    """The first of the pool that each user may get. It fills the list whenever the pool can."""

    count: int

    def candidates(self, query: Query) -> np.ndarray:
        return best_sellers(query, query.count(self.count))


def best_sellers(query: Query, count: int) -> np.ndarray:
    most_excluded = np.diff(query.excluded.starts).max(initial=0)
    best = np.tile(query.pool.best_sellers[: count + most_excluded], (len(query.users), 1))
    is_excluded = query.excluded.find(best) >= 0
    places = np.argsort(is_excluded, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(is_excluded, -1, best), places, axis=1)


def search(index: Index, vectors: np.ndarray, query: Query, count: int) -> Ranking:
    """The best `count` items for `vectors` (users, width) that the query permits, and their dot products."""
    pool = query.pool
    allowed = None if pool.size == len(pool.allowed) else pool.allowed
    return index.search(vectors, count, allowed, (query.excluded.starts, query.excluded.items))


def merge(found: Iterable[np.ndarray]) -> np.ndarray:
    """Several sources' candidates as one (users, n) matrix with no item twice in a row, and its padding last."""
    items = np.sort(np.hstack(list(found)).astype(np.int32), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    items = np.sort(items, axis=1)[:, ::-1]
    return np.ascontiguousarray(items[:, : max(1, (items >= 0).sum(axis=1).max(initial=0))])


def _best_in(rows: tuple, table: sparse.csr_array, query: Query, count: int) -> np.ndarray:
    from aghe.recommend.kernels import best_of_product

    excluded = (query.excluded.starts, query.excluded.items)
    # A row of a table is short, so asking for many more would find nothing new.
    return best_of_product(rows, parts_of(table), excluded, query.pool.allowed, min(query.count(count), 1000))[0]

"""Which candidates and signals serve each kind of request, and what is expected of them before any fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aghe.recommend.candidates import (
    USUAL_WIDTH,
    BestSellers,
    ItemNeighbours,
    Nearest,
    OwnItems,
    Query,
    SegmentFavourites,
    Source,
)
from aghe.recommend.cold import ContentModel
from aghe.recommend.scorers import Shortlist
from aghe.recommend.signals import (
    HistorySignal,
    ItemSignal,
    PassedOverSignal,
    SegmentSignal,
    Signal,
    TableSignal,
    VectorSignal,
)
from aghe.recommend.statistics import Membership, Statistics
from aghe.search.index import Index, build_index

NEW = "new"  # What a user takes next, of the items that they never had.
ANY = "any"  # The same, of all items. It is fitted only where users come back for the same items.
BASKET = "basket"  # What else goes into a basket that is being filled.
NEWCOMER = "newcomer"  # What a user with no history takes, going by their own columns and neighbours.
COLD = "cold"  # Which of the items without links a user takes.

OWN_WEIGHTS = {"own count": 1.0, "own weight": 1.0}


@dataclass(frozen=True)
class Shortlists:
    """Built on one day's statistics and vectors, for fitting and for serving alike."""

    statistics: Statistics
    content_tables: Mapping[str, sparse.csr_array]
    memberships: Mapping[str, Membership]
    vectors: VectorSignal
    index: Index

    def of(self, kind: str, own_too: bool) -> Shortlist:
        """`own_too` says whether the users' own items may be among the candidates."""
        return self._for_newcomers if kind == NEWCOMER else self._for_histories[own_too]

    @cached_property
    def _for_histories(self) -> dict[bool, Shortlist]:
        statistics = self.statistics
        tables = statistics.tables
        sources: list[Source] = [Nearest(self.index, USUAL_WIDTH), BestSellers(25), self._favourites(10)]
        sources.append(ItemNeighbours(tables.get("ease", tables["shared users"]), "lately", 30))
        sources.append(
            ItemNeighbours(tables.get("shared baskets", tables.get("next", tables["shared users"])), "last", 30)
        )
        sources += [ItemNeighbours(table, "last", 5) for table in self.content_tables.values()]
        signals: list[Signal] = [
            self.vectors,
            TableSignal(tables, ("all", "weighted", "last", "recent", "lately")),
            TableSignal(self.content_tables, ("all", "last")),
            PassedOverSignal(tables["shared users"]),
            SegmentSignal(self.memberships, statistics.segments),
            ItemSignal(statistics.items),
        ]
        return {
            False: Shortlist(sources, [*signals, HistorySignal(statistics, repeats=False)]),
            True: Shortlist([*sources, OwnItems(80)], [*signals, HistorySignal(statistics, repeats=True)]),
        }

    @cached_property
    def _for_newcomers(self) -> Shortlist:
        statistics = self.statistics
        sources: list[Source] = [Nearest(self.index, USUAL_WIDTH // 2), BestSellers(USUAL_WIDTH), self._favourites(30)]
        return Shortlist(
            sources, [self.vectors, SegmentSignal(self.memberships, statistics.segments), ItemSignal(statistics.items)]
        )

    def _favourites(self, count: int) -> Source:
        return SegmentFavourites(self.memberships, self.statistics.segments, count)


def cold_shortlist(
    model: ContentModel, tables: Mapping[str, sparse.csr_array], is_cold: np.ndarray, seed: int
) -> Shortlist:
    """For the items that `is_cold` (items,) marks. `tables` are those of the content."""
    rows = np.flatnonzero(is_cold)
    index = build_index(model.item_vectors(rows), seed)
    sources: list[Source] = [
        _NearestInContent(model, rows, index),
        *(ItemNeighbours(table, "all", 15) for table in tables.values()),
    ]
    return Shortlist(sources, [model, TableSignal(tables, ("all", "weighted", "lately"))])


@dataclass(frozen=True)
class _NearestInContent:
    model: ContentModel
    rows: np.ndarray
    index: Index

    def candidates(self, query: Query) -> np.ndarray:
        allowed = None if query.pool.size == len(self.rows) else query.pool.allowed[self.rows]
        # A user can have passed over an item that nobody liked, but seldom many.
        is_cold = query.pool.allowed[query.excluded.items]
        spare = np.bincount(query.excluded.users[is_cold]).max(initial=0)
        found = self.index.search(self.model.user_vectors(query.users), query.count(USUAL_WIDTH + spare), allowed)[0]
        items = np.where(found >= 0, self.rows[found], -1)
        return np.where(query.excluded.find(items) >= 0, -1, items)


def prior_weights(kind: str, names: Sequence[str]) -> dict[str, float]:
    """What a ranker believes before it has seen an example. It decides the lists only on very little data."""
    if kind == COLD:
        return {name: 0.3 for name in names if name.endswith(": all")} | {
            name: 0.05 for name in names if name.startswith("popular")
        }
    segments = {name: 1.0 if kind == NEWCOMER else 0.2 for name in names if name.startswith("segment ")}
    if kind == NEWCOMER:
        return segments | {"vectors": 0.3, "popular": 0.5, "trending": 0.5}
    weights = {"vectors": 0.5, "shared users: weighted": 0.5, "popular": 0.6, "near passed over": -0.3}
    content = {name: 0.1 for name in names if name.endswith(": all") and name.startswith(("alike", "shares", "linked"))}
    return weights | segments | content | OWN_WEIGHTS

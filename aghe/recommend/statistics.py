"""What is counted from the links. Nothing here is fitted, so it is simply counted again when they change."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.features import named, section
from aghe.compute.linalg import row_normalised
from aghe.compute.runtime import Runtime
from aghe.graph.histories import Histories
from aghe.io.state import State
from aghe.recommend.ease import Ease
from aghe.recommend.interactions import BASKETS_FROM, Interactions
from aghe.recommend.neighbours import NEIGHBOURS, compact, next_items, pruned_product, shared_baskets, shared_users
from aghe.recommend.users import Pairs

TREND_HALF_LIVES = {"hot": 0.15, "trending": 0.5, "in season": 2}  # In periods.
ERAS = 64
EASE_ITEMS = 4000


@dataclass(frozen=True)
class Membership:
    """Which segments each user belongs to, sparse (users, segments). With `of_users`, a segment is one friend."""

    matrix: sparse.csr_array
    of_users: bool = False


@dataclass(frozen=True)
class Statistics:
    """
    Attributes:
        items: Columns of shape (items,), as the ranker reads them.
        tables: Sparse (items, items), each leading from an item to those that its users also take.
        segments: Sparse (segments, items), the favourites of users who share a column's value or a neighbour.
        eras: (items, eras) The log of the links in each stretch of time. It has no columns without dates.
        era_starts: (eras - 1,) When each but the first begins.
        period: The stretch of time that the ranker looks ahead, and the unit of all ages. 0 without dates.
    """

    items: Mapping[str, np.ndarray]
    tables: Mapping[str, sparse.csr_array]
    segments: Mapping[str, sparse.csr_array]
    eras: np.ndarray
    era_starts: np.ndarray
    period: float

    @property
    def linked(self) -> np.ndarray:
        """(items,) Whether anyone liked the item."""
        return self.items["popular"] > 0

    def state(self) -> State:
        parts = (
            named("items", dict(self.items))
            | named("tables", dict(self.tables))
            | named("segments", dict(self.segments))
        )
        return parts | {"eras": self.eras, "era_starts": self.era_starts, "period": self.period}

    @classmethod
    def restored(cls, state: State) -> "Statistics":
        items, tables, segments = (
            dict(sorted(section(state, name).items())) for name in ("items", "tables", "segments")
        )
        return cls(items, tables, segments, state["eras"], state["era_starts"], state["period"])


def count_statistics(
    interactions: Interactions,
    memberships: Mapping[str, Membership],
    period: float,
    ease_limit: int,
    seed: int,
    runtime: Runtime,
) -> Statistics:
    """Count all that the candidate sources and signals read.

    Args:
        interactions: The links.
        memberships: Such as each user's country or friends.
        period: The unit of time, where the links have dates.
        ease_limit: EASE is solved for at most this many of the most popular items.
        seed: For the order within baskets that are too large to be counted whole.
        runtime: Its threads count the tables.
    """
    histories = interactions.histories
    pairs = Pairs.of(histories)
    matrix = sparse.csr_array((np.ones(len(pairs.keys), np.float32), pairs.items, pairs.starts), shape=histories.shape)
    items = _lasting_columns(interactions, pairs)
    eras, era_starts = np.zeros((histories.item_count, 0), np.float16), np.zeros(0)
    if interactions.dated and period:
        items |= _timely_columns(histories, pairs, interactions.latest, period)
        eras, era_starts = _eras(histories)

    tables = {"shared users": shared_users(histories, seed, runtime)}
    if histories.times is not None:
        tables["next"] = next_items(histories, seed, runtime)
    if interactions.basket_size() >= BASKETS_FROM:
        tables["shared baskets"] = shared_baskets(histories, seed, runtime)
    popular = _most_popular(matrix, min(ease_limit, EASE_ITEMS))
    if popular.nnz:
        tables["ease"] = _ease_table(popular)
    segments = {name: _favourites(members, matrix) for name, members in memberships.items()}
    return Statistics(
        items, {name: scaled(table) for name, table in tables.items()}, segments, eras, era_starts, period
    )


def trending_shares(interactions: Interactions, period: float) -> np.ndarray:
    """(items,) Each item's share of the users who like something now; or ever did, where there are no dates."""
    histories = interactions.histories
    pairs = Pairs.of(histories)
    weights = np.minimum(pairs.greatest(histories.weights), 1)
    if histories.times is not None and period:
        ages = (interactions.latest - pairs.greatest(histories.times)) / period
        # The whole past breaks ties among the items that sold nothing lately.
        weights *= 0.5 ** (ages / TREND_HALF_LIVES["trending"]) + 1e-3
    counts = np.bincount(pairs.items, weights, histories.item_count)
    return counts / max(counts.sum(), 1e-9)


def scaled(table: sparse.csr_array) -> sparse.csr_array:
    """With entries of about 1, so that the ranker's weights mean the same on any data."""
    return compact(table / np.abs(table.data).mean() if table.nnz else table)


def _lasting_columns(interactions: Interactions, pairs: Pairs) -> dict[str, np.ndarray]:
    histories = interactions.histories
    count = histories.item_count
    users = np.bincount(pairs.items, minlength=count)
    links = np.bincount(histories.items, minlength=count)
    returning = np.bincount(pairs.items, np.bincount(pairs.of_link) > 1, count)
    columns = {
        "popular": np.log1p(users),
        "links a user": np.log((links + 3) / (users + 3)),
        "taken again": returning / (users + 5),
        "mean weight": np.bincount(histories.items, np.log(histories.weights), count) / (links + 5),
        "passed over": np.log1p(np.bincount(interactions.passed_over.items, minlength=count) / (links + 3)),
        "history of its users": np.bincount(pairs.items, np.log(np.diff(pairs.starts)[pairs.users]), count)
        / np.maximum(users, 1),
    }
    if histories.times is not None:
        # Whether an item comes late in its users' histories tells its age, even where times are only positions.
        lateness = 0.5 ** (histories.basket_ages / 3)
        columns["in latest baskets"] = np.log1p(np.bincount(histories.items, lateness, count))
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _timely_columns(histories: Histories, pairs: Pairs, now: float, period: float) -> dict[str, np.ndarray]:
    assert histories.times is not None
    count = histories.item_count
    ages = (now - pairs.greatest(histories.times)) / period
    columns = {
        name: np.log1p(np.bincount(pairs.items, 0.5 ** (ages / life), count)) for name, life in TREND_HALF_LIVES.items()
    }
    oldest, newest = np.zeros(count), np.full(count, ages.max(initial=0))
    np.maximum.at(oldest, histories.items, (now - histories.times) / period)
    np.minimum.at(newest, pairs.items, ages)
    columns["item age"] = np.log1p(np.minimum(oldest, 6))
    columns["unsold for"] = np.log(0.05 + np.minimum(newest, 6))
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _eras(histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    assert histories.times is not None
    starts = np.quantile(histories.times, np.linspace(0, 1, ERAS + 1)[1:-1])
    cells = histories.items.astype(np.int64) * ERAS + starts.searchsorted(histories.times)
    counts = np.bincount(cells, minlength=histories.item_count * ERAS).reshape(-1, ERAS).astype(np.float32)
    gaps = np.abs(np.arange(ERAS)[:, None] - np.arange(ERAS))
    return np.log1p(counts @ (0.6**gaps).astype(np.float32)).astype(np.float16), starts


def _most_popular(matrix: sparse.csr_array, limit: int) -> sparse.csr_array:
    """With links to at most `limit` items. Items of equal popularity stay or go together."""
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    floor = np.sort(counts)[-limit - 1] if len(counts) > limit else 0
    kept = matrix.copy()
    kept.data *= counts[kept.indices] > floor
    kept.eliminate_zeros()
    return kept


def _ease_table(matrix: sparse.csr_array) -> sparse.csr_array:
    # The penalty is a few times the mean diagonal of the Gram matrix.
    return Ease(matrix, 10 + 4 * matrix.nnz / len(np.unique(matrix.indices))).table()


def _favourites(members: Membership, matrix: sparse.csr_array) -> sparse.csr_array:
    if members.of_users:
        return compact(matrix)
    return scaled(pruned_product(row_normalised(members.matrix.T.tocsr()), matrix, NEIGHBOURS))

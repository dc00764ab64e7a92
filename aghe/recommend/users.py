"""A batch of users to recommend to, and the views of their histories that signals and candidate sources share."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import sparse

from aghe.graph.histories import Histories, spans, starts_of
from aghe.recommend.interactions import Interactions, basket_counts, pair_keys

HALF_LIVES = {"last": 0.5, "recent": 3, "lately": 20}  # In baskets, counted back from a user's latest.


class SeenPolicy(Enum):
    """Which items of a user's own history may be recommended."""

    EXCLUDE = auto()
    ALLOW_LIKED = auto()
    ALLOW_ALL = auto()


@dataclass(frozen=True)
class Pairs:
    """The distinct items of each history, in the order of their rows.

    Attributes:
        starts: (users + 1,) User `u` has the pairs `starts[u]:starts[u + 1]`.
        keys: (pairs,) Sorted `pair_keys`.
        of_link: (links,) The pair of each link.
    """

    starts: np.ndarray
    keys: np.ndarray
    of_link: np.ndarray

    @classmethod
    def of(cls, histories: Histories) -> "Pairs":
        return cls.of_keys(pair_keys(histories.users, histories.items), len(histories))

    @classmethod
    def of_keys(cls, keys: np.ndarray, user_count: int) -> "Pairs":
        keys, of_link = np.unique(keys, return_inverse=True)
        return cls(starts_of(np.bincount(keys >> 32, minlength=user_count)), keys, of_link)

    @cached_property
    def users(self) -> np.ndarray:
        return self.keys >> 32

    @cached_property
    def items(self) -> np.ndarray:
        return self.keys.astype(np.int32)

    def total(self, values: np.ndarray) -> np.ndarray:
        """(pairs,) The sum of `values` (links,) over each pair's links."""
        return np.bincount(self.of_link, values, len(self.keys))

    def greatest(self, values: np.ndarray) -> np.ndarray:
        """(pairs,) The greatest of `values` (links,) over each pair's links."""
        found = np.full(len(self.keys), -np.inf)
        np.maximum.at(found, self.of_link, values.astype(np.float64))
        return found

    def find(self, items: np.ndarray) -> np.ndarray:
        """For `items` (users, n), the number of each user's pair with each, or -1."""
        if not len(self.keys):
            return np.full(items.shape, -1)
        wanted = pair_keys(np.arange(len(items))[:, None], items)
        places = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
        return np.where(self.keys[places] == wanted, places, -1)


@dataclass(frozen=True)
class Users:
    """Who is asked about.

    Attributes:
        interactions: Their links, which need not be those of the graph.
        rows: (users,) Each one's row in the graph, or -1 for a visitor.
        vectors: (users, width), to be multiplied with the items' vectors.
        now: The present, where times are dates.
        open_basket: Whether the links after `now` are a basket that is being filled.
    """

    interactions: Interactions
    rows: np.ndarray
    vectors: np.ndarray
    now: float
    open_basket: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, users: np.ndarray) -> "Users":
        return replace(
            self, interactions=self.interactions.take(users), rows=self.rows[users], vectors=self.vectors[users]
        )

    @property
    def histories(self) -> Histories:
        return self.interactions.histories

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.histories)

    def excluded(self, seen_policy: SeenPolicy) -> Pairs:
        """What each must not be offered."""
        interactions = self.interactions
        links = interactions.links
        if seen_policy is SeenPolicy.EXCLUDE and interactions.liked.all() and not interactions.within_one_type:
            return self.pairs
        keys = pair_keys(links.users, links.items)
        if seen_policy is SeenPolicy.ALLOW_ALL:
            keys = keys[:0]
        elif seen_policy is SeenPolicy.ALLOW_LIKED:
            # An item that was liked on another occasion was not turned down.
            is_excluded = ~interactions.liked
            if is_excluded.any():
                is_excluded &= ~np.isin(keys, self.pairs.keys)
            if self.open_basket and links.times is not None:
                is_excluded |= links.times > self.now
            keys = keys[is_excluded]
        if interactions.within_one_type:
            known = np.flatnonzero(self.rows >= 0)
            keys = np.concatenate([keys, pair_keys(known, self.rows[known])])
        return Pairs.of_keys(keys, len(self))

    @cached_property
    def views(self) -> dict[str, np.ndarray]:
        """Ways to weigh a history, each (pairs,) and adding up to 1 for each user."""
        histories, pairs = self.histories, self.pairs
        weights = {"all": np.ones(len(pairs.keys)), "weighted": pairs.total(histories.weights**2)}
        if histories.times is not None:
            for name, half_life in HALF_LIVES.items():
                weights[name] = pairs.total(0.5 ** (histories.basket_ages / half_life))
        return {name: _shares(values, pairs.users) for name, values in weights.items()}

    @cached_property
    def basket_counts(self) -> np.ndarray:
        """(users,) How many baskets each history has."""
        return basket_counts(self.histories)

    @cached_property
    def last_times(self) -> np.ndarray:
        """(users,) The time of the latest liked link, or `now` where there is none."""
        histories = self.histories
        times = np.full(len(self), self.now)
        if histories.times is not None:
            active = histories.sizes > 0
            times[active] = np.minimum(histories.times[histories.starts[1:][active] - 1], self.now)
        return times

    def mean_of(self, values: np.ndarray, view: str) -> np.ndarray:
        """(users, width) The mean of `values` (items, width) over each history, weighed by one of `views`."""
        pairs = self.pairs
        if len(self) == 1:  # Making a sparse matrix would take longer than the product.
            return self.views[view][None] @ values[pairs.items]
        return sparse.csr_array((self.views[view], pairs.items, pairs.starts), shape=self.histories.shape) @ values

    def rows_of(self, matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """These users' rows of a matrix over the graph's users, as starts, columns and shares. A visitor's is empty."""
        firsts = matrix.indptr[self.rows]
        sizes = np.where(self.rows >= 0, matrix.indptr[self.rows + 1] - firsts, 0)
        cells = spans(firsts, sizes)
        shares = _shares(matrix.data[cells], np.repeat(np.arange(len(self)), sizes))
        return starts_of(sizes), matrix.indices[cells].astype(np.int32), shares


def _shares(values: np.ndarray, users: np.ndarray) -> np.ndarray:
    return (values / np.bincount(users, values)[users]).astype(np.float32)

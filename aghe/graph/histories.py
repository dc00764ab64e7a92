"""What each user liked, in order of time: the input of every recommender."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Histories:
    """Liked links, user by user and oldest first. An item may recur in a history.

    A user's links with equal times are a basket, and their order within it means nothing. Without times, a whole
    history is one basket.

    Attributes:
        starts: (users + 1,) int64. User `u` has the links `starts[u]:starts[u + 1]`.
        items: (links,) int32, the item's row.
        weights: (links,) float32, positive, and about 1 for an ordinary link.
        times: (links,) float64 and finite, or None. They may be mere positions within one user's history.
        item_count: The size of the catalogue.
    """

    starts: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    times: np.ndarray | None
    item_count: int

    @classmethod
    def from_links(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        shape: tuple[int, int],
        weights: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> "Histories":
        """From links in any order. `shape` is (users, items). A link whose time is NaN counts as the oldest."""
        if weights is None:
            weights = np.ones(len(users), np.float32)
        if times is None or np.isnan(times).all():
            times = None
            order = np.argsort(users, kind="stable")
        else:
            times = np.nan_to_num(times.astype(np.float64), nan=np.nanmin(times) - 1)
            order = np.lexsort([times, users])
            times = times[order]
        starts = starts_of(np.bincount(users, minlength=shape[0]))
        return cls(starts, items[order].astype(np.int32), weights[order].astype(np.float32), times, shape[1])

    def __len__(self) -> int:
        """The number of users."""
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.item_count

    @cached_property
    def sizes(self) -> np.ndarray:
        """(users,) How many links each user has."""
        return np.diff(self.starts)

    @cached_property
    def users(self) -> np.ndarray:
        """(links,) The user of each link."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def baskets(self) -> np.ndarray:
        """(links,) The basket of each link. Baskets are numbered from 0 through all users, so this never falls."""
        opens = np.diff(self.users, prepend=-1) != 0
        if self.times is not None:
            opens[1:] |= self.times[1:] != self.times[:-1]
        return np.cumsum(opens) - 1

    @cached_property
    def basket_ages(self) -> np.ndarray:
        """(links,) How many baskets of the same user came later: 0 for the links of the latest."""
        return self.baskets[self.starts[self.users + 1] - 1] - self.baskets

    def take(self, users: np.ndarray) -> "Histories":
        """The histories of these users, in this order. The work does not depend on the other users."""
        sizes = self.starts[users + 1] - self.starts[users]
        return self._of_links(spans(self.starts[users], sizes), sizes)

    def where(self, kept: np.ndarray) -> "Histories":
        """The same users with only the links that the mask `kept` (links,) marks."""
        return self._of_links(np.flatnonzero(kept), np.bincount(self.users[kept], minlength=len(self)))

    def matrix(self, values: np.ndarray | None = None) -> "csr_array":
        """(users, items) float32: the sum of `values` (links,) for each pair. By default, of the weights."""
        from scipy.sparse import csr_array

        values = self.weights if values is None else values
        matrix = csr_array((values, self.items, self.starts), shape=self.shape, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        return matrix

    def _of_links(self, links: np.ndarray, sizes: np.ndarray) -> "Histories":
        times = None if self.times is None else self.times[links]
        return replace(self, starts=starts_of(sizes), items=self.items[links], weights=self.weights[links], times=times)


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """(rows + 1,) Where each row starts, when rows of these sizes are laid end to end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def spans(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges `first, ..., first + size - 1`, joined into one array."""
    starts = starts_of(sizes)
    return np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])

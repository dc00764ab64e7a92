"""The user tower: from a history and the user's own columns to a vector. It needs no torch."""

from dataclasses import dataclass, field, fields

import numpy as np
from scipy import sparse

from aghe.compose.retrieval import transformer
from aghe.compose.retrieval.features import named, section
from aghe.compose.retrieval.peers import inverse, scaled_rows
from aghe.compute.linalg import unit_rows
from aghe.graph.histories import Histories, starts_of
from aghe.io.state import State

BASKETS_AT_ONCE = 4096


def damped_pairs(histories: Histories, weights: np.ndarray | None = None) -> sparse.csr_array:
    """(users, items) Each pair's total weight, damped so that 1 stays 1 and a hundred visits count as seven."""
    pairs = histories.matrix(weights)
    pairs.data = np.log1p(pairs.data) / np.float32(np.log(2))
    return pairs


@dataclass(frozen=True)
class Baskets:
    """
    Attributes:
        starts: (users + 1,) User `u` has the baskets `starts[u]:starts[u + 1]`, oldest first.
        shares: (baskets, items) Each row sums to 1.
        strengths: (baskets,) The mean weight of each basket's links.
    """

    starts: np.ndarray
    shares: sparse.csr_array
    strengths: np.ndarray

    @classmethod
    def of(cls, histories: Histories) -> "Baskets":
        sizes = np.bincount(histories.baskets)
        link_starts = starts_of(sizes)
        weights = sparse.csr_array(
            (histories.weights, histories.items, link_starts), shape=(len(sizes), histories.item_count)
        )
        totals = weights.sum(axis=1)
        starts = np.searchsorted(link_starts, histories.starts)
        return cls(starts, scaled_rows(weights, inverse(totals)), (totals / sizes).astype(np.float32))


@dataclass(frozen=True)
class UserTower:
    """
    Attributes:
        temperature: A score divided by it is a logit.
        popularity_weight: How much of the log of an item's popularity is added to that logit.
        idf_power: In a set, an item counts as its popularity to the power of minus this.
        recency_power: In a set, an item counts as (1 + the number of later baskets) to the power of minus this.
        columns_weight: How much the user's own columns count beside a history of one link.
        network: The transformer's weights. Without them a history is a set.
    """

    temperature: float
    popularity_weight: float = 0.5
    idf_power: float = 0.0
    recency_power: float = 0.0
    columns_weight: float = 0.0
    network: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_state(cls, state: State) -> "UserTower":
        numbers = {part.name: state[part.name] for part in fields(cls) if part.name != "network"}
        return cls(**numbers, network=section(state, "network"))

    def to_state(self) -> State:
        numbers = {part.name: float(getattr(self, part.name)) for part in fields(self) if part.name != "network"}
        return numbers | named("network", self.network) | {"encoder": "sequence" if self.network else "set"}

    def vectors(self, items: np.ndarray, histories: Histories, from_columns: np.ndarray | None = None) -> np.ndarray:
        """(users, width) from the item vectors (items, width) and the factors (users, width - 1) that columns imply."""
        vectors = np.zeros((len(histories), items.shape[1]), np.float32)
        encoder = self._sequences if self.network else self._sets
        factors = unit_rows(encoder(items, histories))
        known = histories.sizes > 0
        if from_columns is not None:
            weights = self.columns_weight / np.sqrt(histories.sizes[known, None])
            factors[known] = unit_rows(factors[known] + weights * from_columns[known])
            factors[~known] = from_columns[~known]
        vectors[:, :-1] = factors
        # With no history to explain part of it, popularity counts in full.
        vectors[:, -1] = np.where(known, self.popularity_weight, 1)
        return vectors

    def _sets(self, items: np.ndarray, histories: Histories) -> np.ndarray:
        weights = histories.weights
        if self.recency_power:
            weights = weights * (1.0 + histories.basket_ages) ** -self.recency_power
        pairs = damped_pairs(histories, weights)
        pairs.data *= np.exp(-self.idf_power / self.temperature * items[pairs.indices, -1])
        return (pairs @ items)[:, :-1]

    def _sequences(self, items: np.ndarray, histories: Histories) -> np.ndarray:
        baskets = Baskets.of(histories)
        lengths = np.minimum(np.diff(baskets.starts), transformer.WINDOW)
        factors = np.zeros((len(histories), items.shape[1] - 1), np.float32)
        for length in np.unique(lengths[lengths > 0]):
            alike = np.flatnonzero(lengths == length)
            for users in np.array_split(alike, 1 + len(alike) * length // BASKETS_AT_ONCE):
                latest = baskets.starts[users + 1, None] + np.arange(-length, 0)
                means = (baskets.shares[latest.ravel()] @ items)[:, :-1].reshape(*latest.shape, -1)
                strengths = baskets.strengths[latest]
                encoded = transformer.encode(self.network, means, strengths, transformer.Operations(), last_only=True)
                factors[users] = encoded[:, 0]
        return factors

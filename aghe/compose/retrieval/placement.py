"""Vectors for the items that training did not see, estimated from those that it did.

An estimate starts as a ridge regression on the item's content. It is then corrected by that regression's errors on the
item's peers: first those in the graph and in content, then those that share a buyer with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.features import joined, named, ridge, section
from aghe.compose.retrieval.inputs import Inputs
from aghe.compose.retrieval.peers import Peers, best_mix, content_peers, graph_peers
from aghe.compute.linalg import sample_rows, unit_rows
from aghe.io.state import State

REGRESSION_ROWS = 20_000
MIXING_ROWS = 2000
BUYERS_AT_MOST = 100_000  # In the sample of items that weighs what shared buyers tell.


@dataclass(frozen=True)
class Catalogue:
    """
    Attributes:
        inputs: The graph's relations are read from it.
        features: The items' transformed blocks, each (items, axes).
        pairs: (users, items) The damped weight of each liked pair.
        factors: (items, width) What training gave each item: a unit vector, or zeros.
    """

    inputs: Inputs
    features: dict[str, np.ndarray]
    pairs: sparse.csr_array
    factors: np.ndarray

    @cached_property
    def learned(self) -> np.ndarray:
        return np.asarray(self.factors.any(axis=1))


class _Estimator:
    """Estimates a quantity of the items `rows` from its values on the learned items."""

    def __init__(self, catalogue: Catalogue, rows: np.ndarray) -> None:
        self.rows = rows
        self.learned = catalogue.learned
        self.content = joined(catalogue.features, len(self.learned))
        lookalikes = content_peers(catalogue.features, rows, catalogue.pairs.sum(axis=0) * self.learned)
        self.peers = graph_peers(catalogue.inputs) | lookalikes

    def fit(self, values: np.ndarray, seed: int) -> State:
        learned = np.flatnonzero(self.learned)
        sample = learned[sample_rows(len(learned), seed, REGRESSION_ROWS)]
        regression, intercept = ridge(self.content[sample], values[sample])
        state: State = {"regression": regression, "intercept": intercept}
        errors = self.errors(state, values)
        corrections = [peers.means(errors, self.learned, self.rows) for peers in self.peers.values()]
        return state | {"peers": dict(zip(self.peers, best_mix(corrections, errors[self.rows]).tolist(), strict=True))}

    def errors(self, state: State, values: np.ndarray) -> np.ndarray:
        errors = values - self.content @ state["regression"]
        errors -= state["intercept"]
        errors[~self.learned] = 0
        return errors

    def estimate(self, state: State, errors: np.ndarray) -> np.ndarray:
        estimates = self.content[self.rows] @ state["regression"] + state["intercept"]
        weights: Mapping[str, float] = state["peers"]
        for name, peers in self.peers.items():
            if weights.get(name):
                estimates += weights[name] * peers.means(errors, self.learned, self.rows)
        return estimates


def fit_placement(catalogue: Catalogue, seed: int) -> State:
    """Learn how well content and each kind of peer predict an item's factors and its popularity."""
    learned = np.flatnonzero(catalogue.learned)
    if not len(learned):
        return {}
    rows = learned[sample_rows(len(learned), seed, MIXING_ROWS)]
    estimator = _Estimator(catalogue, rows)
    of_factors = estimator.fit(catalogue.factors, seed)
    of_popularity = estimator.fit(_relative_popularity(catalogue), seed)

    errors = estimator.errors(of_factors, catalogue.factors)
    unexplained = catalogue.factors[rows] - estimator.estimate(of_factors, errors)
    # The items that will need it have few buyers.
    buyer_counts = np.bincount(catalogue.pairs.indices, minlength=len(errors))[rows]
    rarest = np.argsort(buyer_counts, kind="stable")
    rarest = rarest[: 1 + np.searchsorted(buyer_counts[rarest].cumsum(), BUYERS_AT_MOST)]
    correction = _buyer_means(catalogue, errors, rows[rarest])
    buyers = float(best_mix([correction], unexplained[rarest])[0])
    return named("factors", of_factors) | named("popularity", of_popularity) | {"buyers": buyers}


def place(state: State, catalogue: Catalogue, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors (rows, width) of unlearned items, and their expected log popularity (rows,), less the mean.

    Without buyers the factors are an expectation, and are short where little is known.
    """
    if not state or not catalogue.learned.any():
        return catalogue.factors[rows], np.zeros(len(rows), np.float32)
    estimator = _Estimator(catalogue, rows)
    of_factors = section(state, "factors")
    of_popularity = section(state, "popularity")
    errors = estimator.errors(of_factors, catalogue.factors)
    factors = estimator.estimate(of_factors, errors)
    bought = catalogue.pairs.sum(axis=0)[rows] > 0
    if bought.any():
        factors[bought] = unit_rows(factors[bought] + state["buyers"] * _buyer_means(catalogue, errors, rows[bought]))
    factors /= np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1)
    log_popularity = estimator.estimate(of_popularity, estimator.errors(of_popularity, _relative_popularity(catalogue)))
    return factors, log_popularity[:, 0]


def _relative_popularity(catalogue: Catalogue) -> np.ndarray:
    """(items, 1) The log of each item's count, less its mean over the learned items."""
    logs = np.log1p(catalogue.pairs.sum(axis=0))
    return (logs - logs[catalogue.learned].mean())[:, None]


def _buyer_means(catalogue: Catalogue, errors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    buyers = np.flatnonzero(np.diff(catalogue.pairs[:, rows].indptr))
    return Peers.grouped(catalogue.pairs[buyers].T.tocsr()).means(errors, catalogue.learned, rows)

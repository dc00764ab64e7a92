"""Item and user vectors from a fitted state. Their plain dot product ranks. Nothing here imports torch.

The last dimension is popularity. The others are the latent factors, whose length is at most 1.
"""

import numpy as np

from aghe.compose.retrieval.features import joined, section, transform_features
from aghe.compose.retrieval.inputs import Blocks, Inputs
from aghe.compose.retrieval.placement import Catalogue, place
from aghe.compose.retrieval.users import UserTower, damped_pairs
from aghe.graph.histories import Histories
from aghe.io.state import State

PRIOR_COUNT = 0.5  # Added to every item's count of users.


def item_vectors(state: State, inputs: Inputs, fitted_rows: np.ndarray | None = None) -> np.ndarray:
    """(items, width) A vector for each of today's items.

    An item that had links at the fit keeps its factors. Any other is placed from its content, its peers and its buyers.
    Popularity follows today's links.

    Args:
        state: From `fit`.
        inputs: Today's links, content and relations.
        fitted_rows: (items,) The row that each item had at the fit, or -1. By default the rows are the same.
    """
    factors = np.array(state["factors"]) if fitted_rows is None else _moved(state["factors"], fitted_rows)
    pairs = damped_pairs(inputs.histories)
    priors = np.full(len(factors), PRIOR_COUNT, np.float32)
    unlearned = np.flatnonzero(~factors.any(axis=1))
    if len(unlearned):
        features = transform_features(section(state, "item_features"), inputs.item_features, len(factors))
        catalogue = Catalogue(inputs, features, pairs, factors)
        factors[unlearned], log_popularity = place(section(state, "placement"), catalogue, unlearned)
        priors[unlearned] *= np.exp(np.clip(log_popularity, -3, 3))
    return with_popularity(factors, pairs.sum(axis=0) + priors, state["temperature"])


def user_vectors(
    state: State, item_vectors: np.ndarray, histories: Histories, user_features: Blocks | None = None
) -> np.ndarray:
    """(users, width) A vector for each history. The work does not depend on the size of the catalogue.

    Args:
        state: From `fit`.
        item_vectors: (items, width) From `item_vectors`, with the same state.
        histories: Any users' liked links. An empty history gets what its columns imply, and what is popular.
        user_features: The encoded columns by name, with a row for each history.
    """
    return UserTower.from_state(state).vectors(item_vectors, histories, factors_of_columns(state, user_features))


def factors_of_columns(state: State, user_features: Blocks | None) -> np.ndarray | None:
    """(users, width - 1) How users with these columns differ from the average user, or None without columns."""
    if not user_features or "columns" not in state:
        return None
    rows = len(next(iter(user_features.values())).present)
    return joined(transform_features(section(state, "user_features"), user_features, rows), rows) @ state["columns"]


def with_popularity(factors: np.ndarray, counts: np.ndarray, temperature: float) -> np.ndarray:
    """(items, width) from the factors (items, width - 1) and the positive counts (items,)."""
    logs = np.log(counts, dtype=np.float32)
    return np.column_stack([factors, np.float32(temperature) * logs])


def _moved(factors: np.ndarray, fitted_rows: np.ndarray) -> np.ndarray:
    moved = np.zeros((len(fitted_rows), factors.shape[1]), np.float32)
    moved[fitted_rows >= 0] = factors[fitted_rows[fitted_rows >= 0]]
    return moved

"""What the recommender needs of an embedding: item vectors, and a user's vector as a function of the history."""

from dataclasses import dataclass

import numpy as np

from aghe.compose.retrieval.inputs import Blocks
from aghe.compose.retrieval.vectors import user_vectors
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.histories import Histories
from aghe.io.state import State
from aghe.recommend.interactions import Interactions
from aghe.recommend.users import Users
from aghe.search.index import Index


@dataclass(frozen=True)
class Vectors:
    """
    Attributes:
        index: Over the items' vectors, whose last dimension is popularity and whose others are taste.
        towers: The fitted state of the `retrieval` composition.
        user_features: The encoded columns of the graph's users.
    """

    index: Index
    towers: State
    user_features: Blocks

    @property
    def items(self) -> np.ndarray:
        """(items, width)"""
        return self.index.vectors

    @property
    def temperature(self) -> float:
        """A dot product divided by it is a logit."""
        return float(self.towers["temperature"])

    def users(self, interactions: Interactions, rows: np.ndarray, now: float, open_basket: bool = False) -> Users:
        """Give vectors to some users. The arguments are those of `Users`."""
        vectors = vectors_of_users(self.towers, self.items, interactions.histories, self.user_features, rows)
        return Users(interactions, rows, vectors, now, open_basket)


def vectors_of_users(
    towers: State, items: np.ndarray, histories: Histories, features: Blocks, rows: np.ndarray
) -> np.ndarray:
    """(users, width) from their histories and their `rows` of `features`. A visitor, at -1, has no columns."""
    own = {}
    for name, block in features.items():
        present = block.present[rows] & (rows >= 0)
        own[name] = MaskedMatrix(block.values[rows] * present[:, None], present)
    return user_vectors(towers, items, histories, own)

"""What the two trainable models share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from aghe.compose.retrieval.kernels import Hardware, NegativeSampler, SparseMatrix, unit
from aghe.compose.retrieval.optimiser import IDS, Optimiser, Weights
from aghe.compose.retrieval.propagation import normalised_pairs
from aghe.compose.retrieval.users import UserTower, damped_pairs
from aghe.compose.retrieval.vectors import PRIOR_COUNT, with_popularity
from aghe.graph.histories import Histories

PROJECTION = "projection"  # The name of the weights that map content into the space.


@dataclass(frozen=True)
class Links:
    """The links that a stage learns from. With `repeats`, what a user already has may also be what comes next."""

    histories: Histories
    repeats: bool
    hardware: Hardware

    @property
    def has_order(self) -> bool:
        """Whether any user has two baskets."""
        times = self.histories.times
        starts = np.unique(self.histories.starts)
        return times is not None and bool((times[starts[1:] - 1] > times[starts[:-1]]).any())

    @cached_property
    def pairs(self) -> sparse.csr_array:
        return damped_pairs(self.histories)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.pairs.sum(axis=0)

    @cached_property
    def negatives(self) -> NegativeSampler:
        return NegativeSampler(self.counts)

    @cached_property
    def normalised(self) -> SparseMatrix:
        return SparseMatrix(normalised_pairs(self.pairs), self.hardware)


@dataclass(frozen=True)
class Towers:
    """A model at one moment: the item vectors (items, width), and the tower that makes users' vectors of them."""

    items: np.ndarray
    users: UserTower

    @classmethod
    def of(cls, factors: Tensor, links: Links, users: UserTower) -> "Towers":
        learned = factors.float().cpu().numpy()
        learned[links.counts == 0] = 0
        return cls(with_popularity(learned, links.counts + PRIOR_COUNT, users.temperature), users)


class Model(ABC):
    """
    Attributes:
        first_check: The step at which it is first worth scoring.
        max_steps: The most steps before it learns from the validation links.
    """

    optimiser: Optimiser
    links: Links
    content: Tensor
    first_check: int
    max_steps: int

    def learn_from(self, links: Links) -> None:
        """Take the batches from these links from now on."""
        self.links = links

    def extend_to(self, links: Links) -> None:
        """As `learn_from`, for more links than before. An item that had none starts near its users' other items."""
        newcomers = np.flatnonzero((self.links.counts == 0) & (links.counts > 0))
        if len(newcomers):
            ids = self.optimiser.weights[IDS]
            buyers = np.flatnonzero(np.diff(links.pairs[:, newcomers].indptr))
            pairs = normalised_pairs(links.pairs[buyers])
            sums = SparseMatrix(pairs, links.hardware) @ ids.to(links.hardware.dtype)
            nearby = SparseMatrix(pairs[:, newcomers].T.tocsr(), links.hardware) @ sums
            ids[links.hardware.tensor(newcomers)] += unit(nearby.float()) * ids.norm(dim=1).mean() / 2
        self.learn_from(links)

    @abstractmethod
    def step(self, rate_scale: float) -> None:
        """Learn from one batch, at `rate_scale` times the full rate."""

    @abstractmethod
    def towers(self, weights: Weights) -> Towers: ...

    def own_vectors(self, weights: Weights, rows: Tensor | None) -> Tensor:
        """(rows, width) id + content @ projection. `weights` holds the ids of just these rows."""
        if not self.content.shape[1]:
            return weights[IDS]
        if rows is None:
            return weights[IDS].addmm(self.content, weights[PROJECTION])
        # torch compiles and keeps a kernel for each shape of a 16-bit product, so shapes are rounded up.
        padded = functional.pad(rows, (0, -len(rows) % 256))
        return weights[IDS] + (self.content.index_select(0, padded) @ weights[PROJECTION])[: len(rows)]

"""Histories as sets: a user is the weighted mean of their items, and learns to find some from the others."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from aghe.compose.retrieval.kernels import SparseMatrix, narrowed, softmax_losses, unit
from aghe.compose.retrieval.model import PROJECTION, Links, Model, Towers
from aghe.compose.retrieval.optimiser import IDS, Optimiser, Weights
from aghe.compose.retrieval.peers import inverse, scaled_rows
from aghe.compose.retrieval.propagation import Smoothing
from aghe.compose.retrieval.users import UserTower, damped_pairs

USERS_PER_STEP = 8192
LINKS_PER_STEP = 300_000
USERS_PER_SOFTMAX = 512  # They share their negatives.
NEGATIVES = (128, 768)  # At least and at most, for each softmax.
HIDDEN_SHARE = 0.4
COLLABORATION = 16.0  # The weight of what an item's users also liked, beside the item's own vector.
SMOOTHING = 3.0  # The weight of its peers.
# Past either size, the graph is propagated once before training, and a step touches only its batch's items.
PROPAGATED_ITEMS = 100_000
PROPAGATED_LINKS = 4_000_000
START_SCALE = 0.1  # Of each coordinate.
CONTENT_RATE_SCALE = 0.3  # The projection's rate, as a share of the ids'.


@dataclass(frozen=True)
class SetSettings:
    """`temperature` and `idf_power` are as in `UserTower`, and `rate` is Adam's."""

    temperature: float
    rate: float
    idf_power: float


CANDIDATES = (
    SetSettings(temperature=0.16, rate=0.04, idf_power=0.1),  # For short, noisy histories. It is the plain default.
    SetSettings(temperature=0.08, rate=0.04, idf_power=0.2),  # For long ones that tell users well apart.
    SetSettings(temperature=0.35, rate=0.12, idf_power=0.0),  # For links that show only a few broad tastes.
)


def propagates(links: Links) -> bool:
    """Whether the graph is small enough to be propagated over at every step."""
    return links.histories.item_count <= PROPAGATED_ITEMS and links.pairs.nnz <= PROPAGATED_LINKS


class SetModel(Model):
    first_check = 20
    max_steps = 300

    def __init__(
        self,
        links: Links,
        start: np.ndarray,
        content: Tensor,
        smoothing: Smoothing | None,
        settings: SetSettings,
        rng: np.random.Generator,
    ) -> None:
        """`start` (items, width) has unit rows, and `content` is (items, axes)."""
        self.content = content
        self.smoothing = smoothing
        self.settings = settings
        self.rng = rng
        self.propagates = propagates(links)
        if smoothing and not self.propagates:
            start = unit(smoothing.two_hops(links.hardware.floats(start), SMOOTHING)).float().cpu().numpy()
        width = start.shape[1]
        weights = {IDS: start * np.float32(START_SCALE * width**0.5), PROJECTION: np.zeros((content.shape[1], width))}
        rates = {IDS: settings.rate, PROJECTION: CONTENT_RATE_SCALE * settings.rate}
        self.optimiser = Optimiser(weights, rates, links.hardware)
        self.learn_from(links)

    def __str__(self) -> str:
        return str(self.settings)

    def learn_from(self, links: Links) -> None:
        self.links = links
        self.waiting = np.zeros(0, np.int64)
        self.idf = np.maximum(links.counts, 0.01) ** -np.float32(self.settings.idf_power)

    def step(self, rate_scale: float) -> None:
        hardware = self.links.hardware
        shown, hidden = self._split(self._next_users())
        if not hidden.nnz:
            return
        sizes = hidden.sum(axis=1)
        importance = hardware.tensor(np.sqrt(sizes) / np.sqrt(sizes).sum())
        negatives = self._negatives(len(sizes))
        masks = self._masks(shown + hidden, negatives)
        shown.data *= self.idf[shown.indices]
        hidden = scaled_rows(hidden, inverse(sizes))

        rows = None
        if not self.propagates:
            touched, (shown, hidden) = narrowed([shown, hidden], negatives.ravel())
            negatives = np.searchsorted(touched, negatives)
            rows = hardware.tensor(touched)
        leaves = self.optimiser.leaves(rows)
        factors = self._factors(leaves, rows)
        queries = unit(SparseMatrix(shown, hardware) @ factors) / self.settings.temperature
        positives = SparseMatrix(hidden, hardware) @ factors
        drawn = factors.index_select(0, hardware.tensor(negatives.ravel()))
        groups = zip(
            queries.split(USERS_PER_SOFTMAX),
            positives.split(USERS_PER_SOFTMAX),
            drawn.split(negatives.shape[1]),
            masks,
            strict=True,
        )
        losses = [softmax_losses(*group) for group in groups]
        (torch.cat(losses) @ importance).backward()
        self.optimiser.update(leaves, rows, rate_scale)

    def towers(self, weights: Weights) -> Towers:
        factors = self._factors({name: values.to(self.links.hardware.dtype) for name, values in weights.items()}, None)
        return Towers.of(factors, self.links, UserTower(self.settings.temperature, idf_power=self.settings.idf_power))

    def _factors(self, weights: Weights, rows: Tensor | None) -> Tensor:
        vectors = self.own_vectors(weights, rows)
        if self.propagates:
            if self.smoothing:
                vectors = self.smoothing.two_hops(vectors, SMOOTHING)
            links = self.links.normalised
            vectors = torch.add(vectors, links.transposed @ (links @ vectors), alpha=COLLABORATION)
        return unit(vectors)

    def _negatives(self, user_count: int) -> np.ndarray:
        """(groups of users, negatives) Each group gets an even spread of popular and rare items."""
        groups = math.ceil(user_count / USERS_PER_SOFTMAX)
        count = int(np.clip(self.links.histories.item_count // 16, *NEGATIVES))
        return self.links.negatives.draw(count * groups, self.rng).reshape(count, groups).T

    def _masks(self, had: sparse.csr_array, negatives: np.ndarray) -> list[Tensor | None]:
        """For each group, (users, negatives): what a user has is no negative, unless it may be recommended again."""
        if self.links.repeats:
            return [None] * len(negatives)
        had = had.astype(bool)
        firsts = range(0, had.shape[0], USERS_PER_SOFTMAX)
        groups = (had[first : first + USERS_PER_SOFTMAX] for first in firsts)
        return [
            self.links.hardware.tensor(own[:, drawn].toarray()) for own, drawn in zip(groups, negatives, strict=True)
        ]

    def _next_users(self) -> np.ndarray:
        """Every user with two links comes once before any comes again."""
        sizes = self.links.histories.sizes
        if len(self.waiting) < USERS_PER_STEP:
            fresh = self.rng.permutation(np.flatnonzero(sizes > 1))
            self.waiting = np.concatenate([self.waiting, fresh[~np.isin(fresh, self.waiting)]])
        count = 1 + np.searchsorted(sizes[self.waiting[: USERS_PER_STEP - 1]].cumsum(), LINKS_PER_STEP)
        users, self.waiting = np.split(self.waiting, [count])
        return users

    def _split(self, users: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The links that are shown and those to be found, each (users that have both, items)."""
        histories = self.links.histories.take(users)
        is_hidden = self.rng.random(len(histories.items)) < HIDDEN_SHARE
        shown, hidden = histories.where(~is_hidden), histories.where(is_hidden)
        usable = np.flatnonzero((shown.sizes > 0) & (hidden.sizes > 0))
        return damped_pairs(shown.take(usable)), damped_pairs(hidden.take(usable))

"""Histories in order: after each basket, a transformer learns to find the items of the next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from aghe.compose.retrieval import transformer
from aghe.compose.retrieval.kernels import Hardware, SparseMatrix, narrowed, softmax_losses, unit
from aghe.compose.retrieval.model import PROJECTION, Links, Model, Towers
from aghe.compose.retrieval.optimiser import IDS, Optimiser, Weights
from aghe.compose.retrieval.users import Baskets, UserTower
from aghe.compute.linalg import principal_axes, sample_rows, unit_rows
from aghe.graph.histories import spans

MAX_WIDTH = 128
POSITIONS_PER_STEP = 2048
LINKS_PER_STEP = 16_384
RATE = 0.003
GAP_RATE = 0.02  # For the attention's biases, which have further to go.
WARM_UP = 30
MAX_PASSES = 18
MAX_STEPS = 6000
START_SCALE = 0.05  # Of each coordinate.
ID_DROPOUT = 0.4


@dataclass(frozen=True)
class SequenceSettings:
    temperature: float
    layers: int
    dropout: float


def sequence_settings(links: Links, temperature: float | None) -> SequenceSettings:
    """Long histories earn a second layer, and the fewer links an item has, the more is dropped out."""
    histories = links.histories
    baskets_per_user = (histories.baskets[-1] + 1) / np.count_nonzero(histories.sizes)
    links_per_item = len(histories.items) / np.count_nonzero(links.counts)
    dropout = float(np.interp(np.log(links_per_item), np.log([10, 300]), [0.25, 0.15]))
    return SequenceSettings(temperature or 0.07, layers=2 if baskets_per_user >= 20 else 1, dropout=dropout)


class TorchOperations(transformer.Operations):
    """Dropout masks are slices of one pool, because drawing them would take a third of a step."""

    def __init__(self, hardware: Hardware, dropout: float, rng: np.random.Generator) -> None:
        self.hardware = hardware
        self.rng = rng
        kept = rng.random(4 * POSITIONS_PER_STEP * MAX_WIDTH, np.float32) >= dropout
        self.pool = hardware.floats(kept / (1 - dropout))

    def constant(self, values: np.ndarray) -> Tensor:
        return self.hardware.floats(values)

    def standardise(self, values: Tensor) -> Tensor:
        return functional.layer_norm(values, values.shape[-1:])

    def softmax(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1)

    def linear(self, values: Tensor, matrix: Tensor) -> Tensor:
        return values @ matrix

    def relu(self, values: Tensor) -> Tensor:
        return values.relu()

    def dropout(self, values: Tensor) -> Tensor:
        start = self.rng.integers(len(self.pool) - values.numel())
        return values * self.pool[start : start + values.numel()].view(values.shape)

    def by_gap(self, biases: Tensor, gaps: np.ndarray) -> Tensor:
        # Unlike indexing, index_select adds up its gradient in a fixed order.
        chosen = biases.float().index_select(1, self.hardware.tensor(gaps.ravel()))
        return chosen.view(-1, *gaps.shape).to(biases.dtype)


@dataclass(frozen=True)
class Windows:
    """Runs of consecutive baskets. Each has its user, its first basket, and a length that leaves out its last."""

    users: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray


class SequenceModel(Model):
    def __init__(
        self, links: Links, start: np.ndarray, content: Tensor, settings: SequenceSettings, rng: np.random.Generator
    ) -> None:
        """`start` (items, any width) has the factors of the set model, and `content` is (items, axes)."""
        self.content = content
        self.settings = settings
        self.rng = rng
        self.ops = TorchOperations(links.hardware, settings.dropout, rng)
        # Content can stand in for an id only as far as it tells items apart.
        self.id_dropout = ID_DROPOUT * min(1, content.shape[1] / 256)

        heads = len(transformer.HEAD_SLOPES)
        width = min(MAX_WIDTH, start.shape[1] // heads * heads)
        network = transformer.initial_weights(width, settings.layers, rng)
        ids = width**0.5 * _narrower(start, width, rng) + 0.2 * rng.standard_normal((len(start), width), np.float32)
        projection = rng.normal(scale=START_SCALE, size=(content.shape[1], width))
        weights = network | {IDS: START_SCALE * ids, PROJECTION: projection}
        rates = {name: GAP_RATE if name.endswith(".gaps") else RATE for name in weights}
        hidden = [name for name in network if name.endswith(transformer.MATRICES)]
        self.optimiser = Optimiser(weights, rates, links.hardware, hidden)
        self.learn_from(links)

        steps_per_pass = len(self.baskets.strengths) / self.positions_per_step
        self.max_steps = int(np.clip(MAX_PASSES * steps_per_pass, 150, MAX_STEPS))
        self.first_check = int(np.clip(4 * steps_per_pass, 2 * WARM_UP, 0.3 * MAX_STEPS))

    def __str__(self) -> str:
        return str(self.settings)

    def learn_from(self, links: Links) -> None:
        self.links = links
        self.baskets = Baskets.of(links.histories)
        basket_count = len(self.baskets.strengths)
        mean_size = len(links.histories.items) / basket_count
        self.positions_per_step = int(max(256, min(POSITIONS_PER_STEP, LINKS_PER_STEP / mean_size, basket_count / 32)))
        self.batches = self._batches()
        histories = links.histories
        # Without repeats a pair has one link, so the sum for it is that link's basket, counted from 1.
        self.had_since = histories.matrix(1 + histories.baskets - self.baskets.starts[histories.users])

    def step(self, rate_scale: float) -> None:
        hardware = self.links.hardware
        windows = next(self.batches)
        offsets = np.arange(_padded(windows.lengths.max()) + 1)
        baskets = windows.firsts[:, None] + np.minimum(offsets, windows.lengths[:, None])
        strengths = self.baskets.strengths[baskets]
        importance = (strengths[:, 1:] * (offsets[1:] <= windows.lengths[:, None])).ravel()
        negatives = self.links.negatives.draw(int(np.clip(self.links.histories.item_count // 8, 128, 1024)), self.rng)

        touched, (shares,) = narrowed([self.baskets.shares[baskets.ravel()]], negatives)
        rows = hardware.tensor(touched)
        leaves = self.optimiser.leaves(rows)
        kept = self.rng.random((len(touched), 1)) >= self.id_dropout
        factors = unit(self.own_vectors(leaves | {IDS: leaves[IDS] * hardware.floats(kept)}, rows))
        means = (SparseMatrix(shares, hardware) @ factors).view(*baskets.shape, -1)
        encoded = transformer.encode(leaves, means[:, :-1], strengths[:, :-1], self.ops)

        queries = unit(encoded.flatten(0, 1)) / self.settings.temperature
        drawn = factors.index_select(0, hardware.tensor(np.searchsorted(touched, negatives)))
        masked = None if self.links.repeats else self._already_had(windows, baskets[:, :-1], negatives)
        losses = softmax_losses(queries, means[:, 1:].flatten(0, 1), drawn, masked)
        (losses @ hardware.tensor(importance / np.float32(self.positions_per_step))).backward()
        self.optimiser.update(leaves, rows, rate_scale * min(1, (self.optimiser.steps + 1) / WARM_UP))

    def towers(self, weights: Weights) -> Towers:
        dtype = self.links.hardware.dtype
        # An id counts for as much as it did on average in training.
        own = {IDS: (1 - self.id_dropout) * weights[IDS].to(dtype), PROJECTION: weights[PROJECTION].to(dtype)}
        network = {name: values.cpu().numpy().copy() for name, values in weights.items() if name not in own}
        users = UserTower(self.settings.temperature, network=network)
        return Towers.of(unit(self.own_vectors(own, None).float()), self.links, users)

    def _already_had(self, windows: Windows, baskets: np.ndarray, negatives: np.ndarray) -> Tensor:
        """(positions, negatives) These are never recommended, so the model need not learn to rank them low."""
        since = self.had_since[windows.users][:, negatives].toarray()
        since[since == 0] = np.inf
        reached = (1 + baskets - self.baskets.starts[windows.users, None]).astype(np.float32)
        return self.links.hardware.tensor(since[:, None, :] <= reached[:, :, None]).flatten(0, 1)

    def _batches(self) -> Iterator[Windows]:
        """Endless. A batch holds windows of like length, so little of it is padding."""
        while True:
            windows = cut_windows(self.baskets.starts, self.rng)
            shuffled = self.rng.permutation(len(windows.lengths))
            order = shuffled[np.argsort(-windows.lengths[shuffled], kind="stable")]
            batches = []
            while len(order):
                batch, order = np.split(order, [self.positions_per_step // _padded(windows.lengths[order[0]])])
                batches.append(batch)
            for number in self.rng.permutation(len(batches)):
                batch = batches[number]
                yield Windows(windows.users[batch], windows.firsts[batch], windows.lengths[batch])


def cut_windows(starts: np.ndarray, rng: np.random.Generator) -> Windows:
    """Windows that predict each basket but a user's first once. A long history is cut at other places each time."""
    window = transformer.WINDOW
    predicted = np.maximum(np.diff(starts) - 1, 0)
    shifts = np.where(predicted > window, rng.integers(window, size=len(predicted)), 0)
    counts = -(-(predicted + shifts) // window)
    users = np.repeat(np.arange(len(counts)), counts)
    firsts = spans(np.zeros_like(counts), counts) * window - shifts[users]
    ends = np.minimum(firsts + window, predicted[users])
    firsts = np.maximum(firsts, 0)
    return Windows(users, starts[users] + firsts, ends - firsts)


def _padded(length: int) -> int:
    """Few distinct shapes mean few kernels to compile."""
    return length if length <= 10 else math.ceil(length / 10) * 10


def _narrower(factors: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """(items, width) Unit rows on the principal axes, turned at random so that no coordinate dominates."""
    axes = principal_axes(factors[sample_rows(len(factors), seed=0)], width, seed=0)
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0][: axes.shape[1]]
    return unit_rows(factors @ (axes @ rotation).astype(np.float32))

"""Training one SeHGNN network, with early stopping."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import nn

from aghe.classify.sehgnn.network import Network
from aghe.compute.gpu import Backward, shrinking
from aghe.compute.runtime import Runtime
from aghe.compute.training import mixed_precision, seeded
from aghe.recipe.settings import SehgnnSettings

ROWS_AT_ONCE = 2048
AVERAGE_OVER = 20  # Steps. The weights that are scored and kept are a running mean.


@dataclass(frozen=True)
class Supervision:
    """What a network learns from.

    Attributes:
        targets: 1 for each class that a node has, (nodes, classes).
        weights: How much each node counts in the loss, (nodes,). Nodes with 0 are not trained on.
        validation_rows: The nodes that say when to stop.
        validation_targets: Their classes, (validation rows, classes).
    """

    targets: np.ndarray
    weights: np.ndarray
    validation_rows: np.ndarray
    validation_targets: np.ndarray
    multilabel: bool


@dataclass(frozen=True)
class Model:
    """A network with the `tensors` that it reads, each (nodes, its width), by metapath."""

    network: Network
    tensors: Mapping[str, np.ndarray]
    multilabel: bool
    device: torch.device
    epochs: int = 0

    def batch(self, rows: np.ndarray, blank: str | None = None) -> list[torch.Tensor]:
        """The network's input for those nodes. The tensor named by `blank` is set to its mean, which is zero."""
        batch = {name: torch.from_numpy(tensor[rows]).to(self.device) for name, tensor in self.tensors.items()}
        if blank is not None:
            batch[blank] = 0 * batch[blank]
        return list(batch.values())

    def output(
        self, name: Literal["logits", "fused", "attention"], rows: np.ndarray, blank: str | None = None
    ) -> torch.Tensor:
        """One of the network's `Outputs` for any number of nodes, on the CPU. `blank` is as for `batch`."""

        def infer(batch_rows: np.ndarray) -> np.ndarray:
            with torch.inference_mode():
                outputs = self.network(self.batch(batch_rows, blank))
            return getattr(outputs, name).cpu().numpy()

        self.network.eval()
        batches = np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
        return torch.from_numpy(np.concatenate([shrinking(infer, batch_rows) for batch_rows in batches]))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(rows, classes)."""
        logits = self.output("logits", rows)
        probabilities = logits.sigmoid() if self.multilabel else logits.softmax(dim=1)
        return probabilities.numpy()

    def mean_loss(self, rows: np.ndarray, targets: np.ndarray, blank: str | None = None) -> torch.Tensor:
        """The cross-entropy against `targets` (rows, classes). `blank` is as for `batch`."""
        return _cross_entropy(self.output("logits", rows, blank), targets, self.multilabel).mean()


def train(
    tensors: Mapping[str, np.ndarray], supervision: Supervision, settings: SehgnnSettings, seed: int, runtime: Runtime
) -> Model:
    """A network trained on `tensors`, as it was after the epoch with the lowest validation loss."""
    device = runtime.torch_device()
    with seeded(seed, device):  # The first weights come from the CPU's generator, and a GPU's dropout from its own.
        return _best_model(_Trainer(tensors, supervision, settings, seed, device), supervision, settings)


def _best_model(trainer: "_Trainer", supervision: Supervision, settings: SehgnnSettings) -> Model:
    model = trainer.averaged
    best_loss = np.inf
    best_epoch = 0
    best_weights = model.network.state_dict()
    for epoch in range(1, settings.epochs + 1):
        trainer.run_epoch()
        loss = float(model.mean_loss(supervision.validation_rows, supervision.validation_targets))
        if loss < best_loss:
            best_loss = loss
            best_epoch = epoch
            best_weights = copy.deepcopy(model.network.state_dict())
        elif epoch - best_epoch >= settings.patience:
            break
    model.network.load_state_dict(best_weights)
    return replace(model, epochs=best_epoch)


class _Trainer:
    """Trains a network, and keeps the running mean of its weights in `averaged`."""

    def __init__(
        self,
        tensors: Mapping[str, np.ndarray],
        supervision: Supervision,
        settings: SehgnnSettings,
        seed: int,
        device: torch.device,
    ) -> None:
        self._supervision = supervision
        self._settings = settings
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._steps = 0

        widths = [tensor.shape[1] for tensor in tensors.values()]
        self._network = Network(widths, supervision.targets.shape[1], settings, seed).to(device)
        self.averaged = Model(copy.deepcopy(self._network), tensors, supervision.multilabel, device)
        self._optimiser = torch.optim.AdamW(
            self._network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self._backward = Backward(self._optimiser)

    def run_epoch(self) -> None:
        rows = self._rng.permutation(np.flatnonzero(self._supervision.weights))
        for batch_rows in np.array_split(rows, -(-len(rows) // self._settings.batch)):
            self._backward(self._loss, batch_rows)
            self._optimiser.step()
            self._steps += 1
            self._update_average()

    def _loss(self, rows: np.ndarray) -> torch.Tensor:
        supervision = self._supervision
        with mixed_precision(self._device, self._settings.precision):
            logits = self._network(self.averaged.batch(rows)).logits

        smoothing = self._settings.smoothing
        outcomes = 2 if supervision.multilabel else supervision.targets.shape[1]
        smoothed = supervision.targets[rows] * (1 - smoothing) + smoothing / outcomes
        losses = _cross_entropy(logits.float(), smoothed, supervision.multilabel)
        return (losses * torch.from_numpy(supervision.weights[rows]).to(self._device)).mean()

    def _update_average(self) -> None:
        with torch.no_grad():
            for mean, current in zip(self.averaged.network.parameters(), self._network.parameters(), strict=True):
                mean.lerp_(current, 1 / min(self._steps, AVERAGE_OVER))


def _cross_entropy(logits: torch.Tensor, targets: np.ndarray, multilabel: bool) -> torch.Tensor:
    """Of each row, from `logits` and `targets`, both (rows, classes)."""
    wanted = torch.from_numpy(targets).to(logits.device)
    if multilabel:
        return nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(dim=1)
    return nn.functional.cross_entropy(logits, wanted, reduction="none")

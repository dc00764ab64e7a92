"""Fitting SeHGNN on one fold, in one or more stages."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.sehgnn.inputs import Inputs
from aghe.classify.sehgnn.network import Network
from aghe.compute.gpu import Backward, shrinking
from aghe.compute.linalg import sample_rows
from aghe.compute.runtime import Runtime
from aghe.encode.training import mixed_precision, seeded
from aghe.evaluate.scores import f1_scores
from aghe.graph.graph import Labels

ROWS_AT_ONCE = 2048
MAX_VALIDATION_ROWS = 20_000
AVERAGE_OVER = 20  # Steps. The weights that are scored and kept are a running mean.
THRESHOLDS = np.linspace(0.2, 0.6, 21)


@dataclass(frozen=True)
class Trained:
    network: Network
    tensors: Mapping[str, np.ndarray]
    multilabel: bool
    device: torch.device
    epochs: int = 0

    def batch(self, rows: np.ndarray) -> list[torch.Tensor]:
        return [torch.from_numpy(tensor[rows]).to(self.device) for tensor in self.tensors.values()]

    def outputs(self, rows: np.ndarray, which: int = 0, blank: str | None = None) -> torch.Tensor:
        """One of the network's three outputs. The tensor named by `blank` is set to its mean."""

        def piece(rows: np.ndarray) -> np.ndarray:
            batch = zip(self.tensors, self.batch(rows), strict=True)
            with torch.inference_mode():
                return self.network([0 * one if name == blank else one for name, one in batch])[which].cpu().numpy()

        self.network.eval()
        pieces = np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
        return torch.from_numpy(np.concatenate([shrinking(piece, part) for part in pieces]))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        logits = self.outputs(rows)
        return (logits.sigmoid() if self.multilabel else logits.softmax(dim=1)).numpy()

    def loss(self, logits: torch.Tensor, targets: np.ndarray) -> torch.Tensor:
        """Of each row."""
        wanted = torch.from_numpy(targets).to(logits.device)
        if self.multilabel:
            return nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(dim=1)
        return nn.functional.cross_entropy(logits, wanted, reduction="none")


def fit_fold(
    inputs: Inputs, labels: Labels, fold: Fold, runtime: Runtime
) -> tuple[Predictions, dict[str, Any], Trained]:
    """Only the labels of `fold.train` are propagated or trained on; those of `fold.validation` say when to stop."""
    settings, count = inputs.settings, len(labels.values)
    validation = fold.validation[sample_rows(len(fold.validation), 0, MAX_VALIDATION_ROWS)]
    truth = np.zeros((count, len(labels.classes)), np.float32)
    truth[fold.train], answers = labels.one_hot(fold.train), labels.one_hot(validation)
    weights = np.zeros(count, np.float32)
    weights[fold.train] = 1

    known, targets, stage_weights, probabilities = truth, truth, weights, np.zeros_like(truth)
    for stage in range(settings.stages):
        tensors = inputs.features | (inputs.labels(known) if settings.label_hops else {})
        seeds = np.random.SeedSequence([inputs.seed, fold.seed, stage]).generate_state(settings.members).tolist()
        data = (tensors, labels.multilabel, (targets, stage_weights), (validation, answers))
        members = [_train(inputs, *data, seed, runtime) for seed in seeds]
        needed = np.arange(count) if stage + 1 < settings.stages else np.union1d(validation, fold.test)
        probabilities[needed] = np.mean([member.probabilities(needed) for member in members], axis=0)
        # The next stage propagates this one's beliefs, and trains on the surest of them too.
        sureness = (
            np.maximum(probabilities, 1 - probabilities).mean(axis=1)
            if labels.multilabel
            else probabilities.max(axis=1)
        )
        guesses = Labels(labels.classes, Predictions.likeliest(probabilities, labels.multilabel).labels).one_hot(
            slice(None)
        )
        known, targets = (np.where(weights[:, None] > 0, truth, other) for other in (probabilities, guesses))
        stage_weights = np.where(weights > 0, 1, sureness * (sureness > settings.confidence)).astype(np.float32)
        stage_weights[validation] = 0

    def validation_f1(threshold: float) -> float:
        guessed = Predictions.likeliest(probabilities[validation], labels.multilabel, threshold)
        return f1_scores(labels.values[validation], guessed.labels, len(labels.classes))[0]

    # F1 over thresholds is jagged on a few hundred nodes, so its smoothed peak is taken.
    curve = np.convolve([validation_f1(threshold) for threshold in THRESHOLDS], np.ones(5), "same")
    threshold = float(THRESHOLDS[curve.argmax()]) if labels.multilabel else 0.5
    details: dict[str, Any] = {"validation_micro_f1": validation_f1(threshold), "epochs": members[0].epochs}
    details["metapaths"] = _what_mattered(members[0], validation[:500], answers[:500])
    return Predictions.likeliest(probabilities[fold.test], labels.multilabel, threshold), details, members[0]


def _train(
    inputs: Inputs,
    tensors: Mapping[str, np.ndarray],
    multilabel: bool,
    training: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    seed: int,
    runtime: Runtime,
) -> Trained:
    """Returns the weights of the epoch with the lowest validation loss."""
    settings, device, (targets, weights) = inputs.settings, runtime.torch_device(), training
    with seeded(seed):
        network = Network([tensor.shape[1] for tensor in tensors.values()], targets.shape[1], settings, seed).to(device)
    model = Trained(copy.deepcopy(network), tensors, multilabel, device)
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )

    def batch_loss(batch: np.ndarray) -> torch.Tensor:
        with mixed_precision(device, settings.precision):
            logits = network(model.batch(batch))[0]
        evenly = settings.smoothing / (2 if multilabel else targets.shape[1])
        losses = model.loss(logits.float(), targets[batch] * (1 - settings.smoothing) + evenly)
        return (losses * torch.from_numpy(weights[batch]).to(device)).mean()

    rng, rows, backward = np.random.default_rng(seed), np.flatnonzero(weights), Backward(optimiser)
    best_loss, best_epoch, best_weights, steps = np.inf, 0, model.network.state_dict(), 0
    for epoch in range(1, settings.epochs + 1):
        for batch in np.array_split(rng.permutation(rows), -(-len(rows) // settings.batch)):
            backward(batch_loss, batch)
            optimiser.step()
            steps += 1
            with torch.no_grad():
                for mean, current in zip(model.network.parameters(), network.parameters(), strict=True):
                    mean.lerp_(current, 1 / min(steps, AVERAGE_OVER))
        if (loss := float(model.loss(model.outputs(validation[0]), validation[1]).mean())) < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(model.network.state_dict())
        elif epoch - best_epoch >= settings.patience:
            break
    model.network.load_state_dict(best_weights)
    return Trained(model.network, tensors, multilabel, device, best_epoch)


def _what_mattered(trained: Trained, rows: np.ndarray, answers: np.ndarray) -> dict[str, dict[str, float]]:
    """For each metapath, its share of the attention, and how much the validation loss rises without it."""
    attention, base = trained.outputs(rows, which=2).mean(dim=0), trained.loss(trained.outputs(rows), answers).mean()
    return {
        name: {
            "attention": float(share),
            "loss_without": float(trained.loss(trained.outputs(rows, blank=name), answers).mean() - base),
        }
        for name, share in zip(trained.tensors, attention, strict=True)
    }

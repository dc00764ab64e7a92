"""Fitting SeHGNN on one fold. Each stage after the first also learns from what the one before it believed."""

from dataclasses import dataclass

import numpy as np

from aghe.classify.f1 import f1_scores
from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.problem import MetapathImportance
from aghe.classify.sehgnn.inputs import Inputs
from aghe.classify.sehgnn.training import Model, Supervision, train
from aghe.compute.linalg import sample_rows
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Labels

MAX_VALIDATION_ROWS = 20_000
IMPORTANCE_ROWS = 500
THRESHOLDS = np.linspace(0.2, 0.6, 21)


@dataclass(frozen=True)
class FittedFold:
    """The `predictions` for a fold's test nodes. `model` and `metapaths` are those of the last stage's first member."""

    predictions: Predictions
    model: Model
    validation_micro_f1: float
    metapaths: list[MetapathImportance]


def fit_fold(inputs: Inputs, labels: Labels, fold: Fold, runtime: Runtime) -> FittedFold:
    """Only the labels of `fold.train` are propagated or trained on; those of `fold.validation` say when to stop."""
    settings = inputs.settings
    validation = fold.validation[sample_rows(len(fold.validation), 0, MAX_VALIDATION_ROWS)]
    given = _given_supervision(labels, fold.train, validation)
    supervision = given
    beliefs = given.targets  # What is propagated along the metapaths, (nodes, classes).
    probabilities = np.zeros_like(beliefs)

    for stage in range(settings.stages):
        tensors = dict(inputs.features)
        if settings.label_hops:
            tensors |= inputs.labels(beliefs)
        seeds = np.random.SeedSequence([inputs.seed, fold.seed, stage]).generate_state(settings.members).tolist()
        members = [train(tensors, supervision, settings, seed, runtime) for seed in seeds]

        is_last = stage + 1 == settings.stages
        rows = np.union1d(validation, fold.test) if is_last else np.arange(len(probabilities))
        probabilities[rows] = np.mean([member.probabilities(rows) for member in members], axis=0)
        if not is_last:
            beliefs = np.where(given.weights[:, None] > 0, given.targets, probabilities)
            supervision = _with_pseudo_labels(given, probabilities, labels.classes, settings.confidence)

    threshold = _best_threshold(probabilities, labels, validation) if labels.multilabel else 0.5
    return FittedFold(
        predictions=Predictions.likeliest(probabilities[fold.test], labels.multilabel, threshold),
        model=members[0],
        validation_micro_f1=_micro_f1(probabilities, labels, validation, threshold),
        metapaths=_importances(members[0], labels, validation[:IMPORTANCE_ROWS]),
    )


def _given_supervision(labels: Labels, train_rows: np.ndarray, validation: np.ndarray) -> Supervision:
    targets = np.zeros((len(labels.values), len(labels.classes)), np.float32)
    targets[train_rows] = labels.one_hot(train_rows)
    weights = np.zeros(len(targets), np.float32)
    weights[train_rows] = 1
    return Supervision(targets, weights, validation, labels.one_hot(validation), labels.multilabel)


def _with_pseudo_labels(
    given: Supervision, probabilities: np.ndarray, classes: list[str], min_confidence: float
) -> Supervision:
    """The given labels, and the predicted ones of the surest other nodes, weighted by their confidence."""
    if given.multilabel:
        confidence = np.maximum(probabilities, 1 - probabilities).mean(axis=1)
    else:
        confidence = probabilities.max(axis=1)
    predicted = Labels(classes, Predictions.likeliest(probabilities, given.multilabel).labels)

    is_given = given.weights > 0
    targets = np.where(is_given[:, None], given.targets, predicted.one_hot(slice(None)))
    weights = np.where(is_given, 1, confidence * (confidence > min_confidence)).astype(np.float32)
    weights[given.validation_rows] = 0
    return Supervision(targets, weights, given.validation_rows, given.validation_targets, given.multilabel)


def _best_threshold(probabilities: np.ndarray, labels: Labels, rows: np.ndarray) -> float:
    """F1 over thresholds is jagged on a few hundred nodes, so its smoothed peak is taken."""
    scores = [_micro_f1(probabilities, labels, rows, threshold) for threshold in THRESHOLDS]
    smoothed = np.convolve(scores, np.ones(5), "same")
    return float(THRESHOLDS[smoothed.argmax()])


def _micro_f1(probabilities: np.ndarray, labels: Labels, rows: np.ndarray, threshold: float) -> float:
    predicted = Predictions.likeliest(probabilities[rows], labels.multilabel, threshold)
    return f1_scores(labels.values[rows], predicted.labels, len(labels.classes)).micro


def _importances(model: Model, labels: Labels, rows: np.ndarray) -> list[MetapathImportance]:
    targets = labels.one_hot(rows)
    attention = model.output("attention", rows).mean(dim=0)
    loss = model.mean_loss(rows, targets)
    return [
        MetapathImportance(
            metapath=name, attention=float(share), loss_without=float(model.mean_loss(rows, targets, blank=name) - loss)
        )
        for name, share in zip(model.tensors, attention, strict=True)
    ]

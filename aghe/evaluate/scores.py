"""A classifier's scores over folds and classes."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from aghe.classify.f1 import class_counts, f1_scores
from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.evaluate.statistics import Normality, Sample, normality
from aghe.graph.graph import Labels

MAX_CONFUSION_CLASSES = 100


class ClassScores(TypedDict):
    """One class's scores and counts, pooled over all folds."""

    precision: float
    recall: float
    f1: float
    hits: int
    true: int
    predicted: int


class Scores(Normality):
    """Means and spreads over the folds. One fold has no spread."""

    micro_f1: float
    macro_f1: float
    micro_f1_std: float | None
    macro_f1_std: float | None
    micro_f1_interval: list[float] | None
    scores: list[float]  # Each fold's Micro-F1.
    macro_scores: list[float]
    seed_scores: list[float]  # Each run's Micro-F1.
    per_class: dict[str, ClassScores]
    confusion: list[list[int]] | None  # A row for each true class. None for multi-label or very many classes.


def score(runs: Sequence[Predictions], labels: Labels, folds: Sequence[Fold]) -> tuple[Scores, Sample]:
    """The scores, and the sample of Micro-F1 that paired tests take.

    Args:
        runs: Each has the predictions for the folds' test nodes, end to end. Several runs, as from several seeds, are
            averaged fold by fold.
        labels: The true labels of all nodes.
        folds: The folds that were predicted.
    """
    truths = [labels.values[fold.test] for fold in folds]
    fold_ends = np.cumsum([len(truth) for truth in truths])
    pairs = [pair for run in runs for pair in zip(truths, np.split(run.labels, fold_ends[:-1]), strict=True)]
    f1 = np.array([f1_scores(truth, predicted, len(labels.classes)) for truth, predicted in pairs])
    f1 = f1.reshape(len(runs), len(folds), 2)
    micro, macro = f1.mean(axis=0).T

    sample = _micro_f1_sample(micro, pairs, folds)
    interval = sample.interval()
    all_truth = np.concatenate(truths * len(runs))
    all_predicted = np.concatenate([run.labels for run in runs])
    scores: Scores = {
        "micro_f1": micro.mean(),
        "macro_f1": macro.mean(),
        "micro_f1_std": _deviation(micro),
        "macro_f1_std": _deviation(macro),
        "micro_f1_interval": np.clip(interval, 0, 1).tolist() if interval else None,
        "scores": micro.tolist(),
        "macro_scores": macro.tolist(),
        "seed_scores": f1[..., 0].mean(axis=1).tolist(),
        **normality(micro),
        "per_class": _per_class(all_truth, all_predicted, labels.classes),
        "confusion": _confusion(all_truth, all_predicted, labels),
    }
    return scores, sample


def _deviation(scores: np.ndarray) -> float | None:
    return scores.std(ddof=1) if len(scores) > 1 else None


def _micro_f1_sample(micro: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]], folds: Sequence[Fold]) -> Sample:
    """A value for each fold. Where all folds score the same nodes, as one fold does, a value for each node."""
    if all(np.array_equal(fold.test, folds[0].test) for fold in folds):
        return Sample(np.mean([_node_shares(truth, predicted) for truth, predicted in pairs], axis=0))
    tested = sum(len(fold.test) for fold in folds)
    trained = sum(len(fold.train) for fold in folds)
    return Sample(micro, overlap=tested / trained)


def _node_shares(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Micro-F1 to first order in each node. With one label a node, it is 1 where the prediction is right."""
    if truth.ndim == 1:
        return (truth == predicted).astype(float)
    hits = 2 * (truth & predicted).sum(axis=1)
    mentions = truth.sum(axis=1) + predicted.sum(axis=1)
    micro = hits.sum() / mentions.sum()
    return micro + (hits - micro * mentions) / mentions.mean()


def _per_class(truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> dict[str, ClassScores]:
    counts = class_counts(truth, predicted, len(classes))
    per_class = {}
    for number, name in enumerate(classes):
        hits = int(counts.hits[number])
        times_true = int(counts.true[number])
        times_predicted = int(counts.predicted[number])
        per_class[name] = ClassScores(
            precision=hits / max(times_predicted, 1),
            recall=hits / max(times_true, 1),
            f1=2 * hits / max(times_true + times_predicted, 1),
            hits=hits,
            true=times_true,
            predicted=times_predicted,
        )
    return per_class


def _confusion(truth: np.ndarray, predicted: np.ndarray, labels: Labels) -> list[list[int]] | None:
    classes = len(labels.classes)
    if labels.multilabel or classes > MAX_CONFUSION_CLASSES:
        return None
    cells = np.bincount(truth * classes + predicted, minlength=classes**2)
    return cells.reshape(classes, classes).tolist()

"""F1 scores over folds and classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.evaluate.statistics import Sample, normality
from aghe.graph.graph import Labels

MAX_CONFUSION_CLASSES = 100


def f1_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> tuple[float, float]:
    """Micro-F1, and Macro-F1 over the classes that are true or predicted at least once."""
    hits, true, said = _tallies(truth, predicted, classes)
    met = true + said > 0
    return float(2 * hits.sum() / (true + said).sum()), float(np.mean(2 * hits[met] / (true + said)[met]))


def _tallies(truth: np.ndarray, predicted: np.ndarray, classes: int) -> list[np.ndarray]:
    """For each class: how often it is rightly predicted, true, and predicted."""
    if truth.ndim == 2:
        return [found.sum(axis=0) for found in (truth & predicted, truth, predicted)]
    return [np.bincount(found, minlength=classes) for found in (truth[truth == predicted], truth, predicted)]


def score(runs: Sequence[Predictions], labels: Labels, folds: Sequence[Fold]) -> tuple[dict[str, Any], Sample]:
    """The scores, and what paired tests take. Several runs, as from several seeds, are averaged fold by fold."""
    truths, cuts = [labels.values[fold.test] for fold in folds], np.cumsum([len(fold.test) for fold in folds])[:-1]
    pairs = [list(zip(truths, np.split(run.labels, cuts), strict=True)) for run in runs]
    by_run = np.array([[f1_scores(*pair, len(labels.classes)) for pair in run] for run in pairs])
    micro, macro = by_run.mean(axis=0).T
    if all(np.array_equal(fold.test, folds[0].test) for fold in folds):
        sample = Sample(np.mean([_node_shares(*pair) for run in pairs for pair in run], axis=0))
    else:
        sample = Sample(micro, sum(len(fold.test) for fold in folds) / sum(len(fold.train) for fold in folds))
    report = {
        "micro_f1": micro.mean(),
        "macro_f1": macro.mean(),
        "micro_f1_std": micro.std(ddof=1) if len(folds) > 1 else None,
        "macro_f1_std": macro.std(ddof=1) if len(folds) > 1 else None,
        "micro_f1_interval": (interval := sample.interval()) and np.clip(interval, 0, 1).tolist(),
        "scores": micro.tolist(),
        "macro_scores": macro.tolist(),
        "seed_scores": by_run[..., 0].mean(axis=1).tolist(),
    }
    truth, predicted = np.concatenate(truths * len(runs)), np.concatenate([run.labels for run in runs])
    return report | normality(micro) | _by_class(truth, predicted, labels), sample


def _node_shares(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Micro-F1 to first order in each node. With one label a node, it is 1 where the prediction is right."""
    if truth.ndim == 1:
        return (truth == predicted).astype(float)
    hits, mentions = 2 * (truth & predicted).sum(axis=1), truth.sum(axis=1) + predicted.sum(axis=1)
    micro = hits.sum() / mentions.sum()
    return micro + (hits - micro * mentions) / mentions.mean()


def _by_class(truth: np.ndarray, predicted: np.ndarray, labels: Labels) -> dict[str, Any]:
    """Pooled over all folds. A confusion matrix has a row for each true class."""
    count = len(labels.classes)
    per_class = {
        name: {"precision": hits / max(said, 1), "recall": hits / max(true, 1), "f1": 2 * hits / max(true + said, 1)}
        | {"hits": hits, "true": true, "predicted": said}
        for name, (hits, true, said) in zip(
            labels.classes, np.array(_tallies(truth, predicted, count)).T.tolist(), strict=True
        )
    }
    if labels.multilabel or count > MAX_CONFUSION_CLASSES:
        return {"per_class": per_class, "confusion": None}
    return {
        "per_class": per_class,
        "confusion": np.bincount(truth * count + predicted, minlength=count**2).reshape(count, -1).tolist(),
    }

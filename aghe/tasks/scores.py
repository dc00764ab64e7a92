"""F1 scores over folds, and whether they look normally distributed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aghe.graph.graph import Labels
from aghe.tasks.folds import Fold
from aghe.tasks.predictions import Predictions

SIGNIFICANCE = 0.05


def f1_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> tuple[float, float]:
    """Micro-F1, and Macro-F1 over the classes that are true or predicted at least once."""
    if truth.ndim == 2:
        hits, mentions = (truth & predicted).sum(axis=0), truth.sum(axis=0) + predicted.sum(axis=0)
    else:
        hits = np.bincount(truth[truth == predicted], minlength=classes)
        mentions = np.bincount(np.concatenate([truth, predicted]), minlength=classes)
    met = mentions > 0
    return float(2 * hits.sum() / mentions.sum()), float(np.mean(2 * hits[met] / mentions[met]))


def score(predictions: Predictions, labels: Labels, folds: Sequence[Fold]) -> dict[str, Any]:
    by_fold = np.split(predictions.labels, np.cumsum([len(fold.test) for fold in folds])[:-1])
    micro, macro = np.array(
        [
            f1_scores(labels.values[fold.test], predicted, len(labels.classes))
            for fold, predicted in zip(folds, by_fold, strict=True)
        ]
    ).T
    return {
        "micro_f1": micro.mean(),
        "macro_f1": macro.mean(),
        "micro_f1_std": micro.std(ddof=1) if len(folds) > 1 else None,
        "macro_f1_std": macro.std(ddof=1) if len(folds) > 1 else None,
        "scores": micro.tolist(),
        "macro_scores": macro.tolist(),
        **normality(micro),
    }


def normality(scores: np.ndarray) -> dict[str, Any]:
    if len(scores) < 3 or np.ptp(scores) < 1e-12:
        cause = "fewer than three scores" if len(scores) < 3 else "all scores are equal"
        return {"shapiro_w": None, "shapiro_p": None, "looks_normal": None, "normality": f"Not tested: {cause}."}
    from scipy.stats import shapiro

    statistic, p_value = map(float, shapiro(scores))
    verdict = (
        "The fold scores are consistent with a normal distribution, so their mean and deviation sum them up fairly."
        if p_value >= SIGNIFICANCE
        else "The fold scores do not look normally distributed, so read them as well as their mean and deviation."
    )
    return {"shapiro_w": statistic, "shapiro_p": p_value, "looks_normal": p_value >= SIGNIFICANCE, "normality": verdict}

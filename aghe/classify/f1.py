"""F1 scores of predicted labels. Labels have the form of `Labels.values`: (nodes,), or (nodes, classes) of booleans."""

from typing import NamedTuple

import numpy as np


class F1(NamedTuple):
    micro: float
    macro: float


class ClassCounts(NamedTuple):
    """For each class, (classes,): how often it is rightly predicted, is true, and is predicted."""

    hits: np.ndarray
    true: np.ndarray
    predicted: np.ndarray


def class_counts(truth: np.ndarray, predicted: np.ndarray, classes: int) -> ClassCounts:
    """Compare the `predicted` labels with the `truth`, where there are that many `classes`."""
    if truth.ndim == 2:
        return ClassCounts((truth & predicted).sum(axis=0), truth.sum(axis=0), predicted.sum(axis=0))
    return ClassCounts(
        hits=np.bincount(truth[truth == predicted], minlength=classes),
        true=np.bincount(truth, minlength=classes),
        predicted=np.bincount(predicted, minlength=classes),
    )


def f1_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> F1:
    """Micro-F1, and Macro-F1 over those of the `classes` that are in `truth` or `predicted` at least once."""
    counts = class_counts(truth, predicted, classes)
    mentions = counts.true + counts.predicted
    met = mentions > 0
    micro = 2 * counts.hits.sum() / mentions.sum()
    macro = np.mean(2 * counts.hits[met] / mentions[met])
    return F1(float(micro), float(macro))

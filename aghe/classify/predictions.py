"""What a classifier says of some nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aghe.classify.folds import Fold
from aghe.graph.graph import Labels

CLASSIFIERS = ("svm", "xgboost", "ensemble", "sehgnn")
ENSEMBLE = ("svm", "xgboost")


@dataclass(frozen=True)
class Predictions:
    """`labels` has the form of `Labels.values`; `probabilities` has a column for each class."""

    labels: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def likeliest(cls, probabilities: np.ndarray, multilabel: bool, threshold: float = 0.5) -> "Predictions":
        """The likeliest class; for multi-label, also every other whose chance is over `threshold`."""
        labels = probabilities.argmax(axis=1)
        if multilabel:
            labels = (probabilities > threshold) | (np.arange(probabilities.shape[1]) == labels[:, None])
        return cls(labels, probabilities.astype(np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(
            np.concatenate([part.labels for part in parts]), np.concatenate([part.probabilities for part in parts])
        )

    def confidence(self) -> np.ndarray:
        """The chance of the predicted class, or the mean of those of several."""
        if self.labels.ndim == 2:
            return ((self.probabilities * self.labels).sum(axis=1) / self.labels.sum(axis=1)).astype(np.float32)
        return self.probabilities[np.arange(len(self.labels)), self.labels]


def soft_vote(members: Sequence[Predictions]) -> Predictions:
    return Predictions.likeliest(
        np.mean([member.probabilities for member in members], axis=0), members[0].labels.ndim == 2
    )


def majority(labels: Labels, fold: Fold) -> Predictions:
    """What can be said without looking at a node: each class's share of the training nodes."""
    shares = np.array(list(Labels(labels.classes, labels.values[fold.train]).counts().values())) / len(fold.train)
    return Predictions.likeliest(np.tile(shares, (len(fold.test), 1)), labels.multilabel)

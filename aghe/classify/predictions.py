"""What a classifier says of some nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aghe.classify.folds import Fold
from aghe.graph.graph import Labels


@dataclass(frozen=True)
class Predictions:
    """Predicted labels and their probabilities.

    Attributes:
        labels: Class numbers, (nodes,); for multi-label, booleans, (nodes, classes).
        probabilities: (nodes, classes).
    """

    labels: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def likeliest(cls, probabilities: np.ndarray, multilabel: bool, threshold: float = 0.5) -> "Predictions":
        """The likeliest class of each row; if `multilabel`, also every other whose probability is over `threshold`."""
        labels = probabilities.argmax(axis=1)
        if multilabel:
            is_likeliest = np.arange(probabilities.shape[1]) == labels[:, None]
            labels = is_likeliest | (probabilities > threshold)
        return cls(labels, probabilities.astype(np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """The `parts` end to end."""
        labels = np.concatenate([part.labels for part in parts])
        probabilities = np.concatenate([part.probabilities for part in parts])
        return cls(labels, probabilities)

    @property
    def multilabel(self) -> bool:
        return self.labels.ndim == 2

    def confidence(self) -> np.ndarray:
        """The probability of each node's predicted class, or the mean of those of several, (nodes,)."""
        if self.multilabel:
            return ((self.probabilities * self.labels).sum(axis=1) / self.labels.sum(axis=1)).astype(np.float32)
        return self.probabilities[np.arange(len(self.labels)), self.labels]


def soft_vote(members: Sequence[Predictions]) -> Predictions:
    """Predict from the mean probabilities of the `members`, which are several classifiers' for the same nodes."""
    probabilities = np.mean([member.probabilities for member in members], axis=0)
    return Predictions.likeliest(probabilities, members[0].multilabel)


def majority(labels: Labels, fold: Fold) -> Predictions:
    """What can be said of the fold's test nodes without looking at them: each class's share of its training nodes."""
    counts = Labels(labels.classes, labels.values[fold.train]).counts()
    shares = np.array(list(counts.values())) / len(fold.train)
    return Predictions.likeliest(np.tile(shares, (len(fold.test), 1)), labels.multilabel)

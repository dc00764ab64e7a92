"""A user's own scikit-learn estimator as a classifier."""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

import numpy as np

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.problem import Classifier, Problem
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Labels
from aghe.recipe.recipe import Recipe


class Estimator(Protocol):
    def fit(self, vectors: np.ndarray, labels: np.ndarray, /) -> Self: ...

    def predict(self, vectors: np.ndarray, /) -> np.ndarray: ...


class ScikitLearnClassifier(Classifier):
    """Fits a clone of `estimator` on each fold. Its predictions have a probability of 1."""

    def __init__(self, estimator: Estimator, recipe: Recipe, runtime: Runtime) -> None:
        super().__init__(recipe, runtime)
        self.estimator = estimator

    def predict(self, problem: Problem, folds: Sequence[Fold]) -> Iterator[Predictions]:
        from sklearn.base import clone

        self.facts["method"] = repr(self.estimator)
        labels = problem.labels
        for fold in folds:
            fitted = clone(self.estimator).fit(problem.vectors[fold.train], labels.values[fold.train])
            predicted = np.asarray(fitted.predict(problem.vectors[fold.test])).astype(labels.values.dtype)
            yield Predictions(predicted, Labels(labels.classes, predicted).one_hot(slice(None)))

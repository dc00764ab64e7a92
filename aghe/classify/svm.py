"""The `svm` classifier: exact while the kernel matrix fits in memory, and approximate beyond."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from aghe.classify.exact_svm import exact_svm
from aghe.classify.folds import Fold
from aghe.classify.nystrom_svm import nystrom_svm
from aghe.classify.predictions import Predictions
from aghe.classify.problem import Classifier, Problem
from aghe.compute.linalg import centre_and_scale, sample_rows


class Svm(Classifier):
    tuning_factors: ClassVar = {"c": (1, 1 / 3, 3, 10), "gamma": (1, 0.3)}
    tuning_folds = 3

    def predict(self, problem: Problem, folds: Sequence[Fold]) -> Iterator[Predictions]:
        settings = self.recipe.svm
        gamma = scaled_gamma(problem.vectors, settings.gamma)
        if problem.labels.known.sum() <= settings.exact_rows:
            self.facts["method"] = "RBF SVM"
            return exact_svm(problem.vectors, problem.labels, folds, settings.c, gamma, self.runtime.threads)
        method = "least-squares SVM on Nyström features"
        self.facts["method"] = method
        self.facts["notes"] = [f"With more than {settings.exact_rows:,} labelled nodes, svm is a {method}."]
        return nystrom_svm(problem.vectors, problem.labels, folds, settings.c, gamma, self.recipe.seed)


def scaled_gamma(vectors: np.ndarray, gamma: float) -> float:
    """`gamma` over the total variance of `vectors`. It is taken from all nodes and no label, so folds can share it."""
    _, scale = centre_and_scale(vectors[sample_rows(len(vectors), 0)])
    return gamma * scale**2

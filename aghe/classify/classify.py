"""Stage 4: one classifier over many folds."""

from collections.abc import Sequence

import numpy as np

from aghe.classify.estimator import Estimator, ScikitLearnClassifier
from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.problem import FitFacts, Problem
from aghe.classify.registry import classifier_class
from aghe.compute.runtime import Runtime
from aghe.recipe.recipe import Recipe


def classify(
    classifier: str | Estimator, problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime
) -> tuple[list[Predictions], FitFacts]:
    """The predictions for each fold's test nodes, and facts about how they were made.

    Args:
        classifier: A name in `registry.MODELS`, or a scikit-learn estimator.
        problem: The labelled nodes and their vectors.
        folds: The classifier is fitted anew on each one's training nodes.
        recipe: Gives the classifier's settings and seed.
    """
    if isinstance(classifier, str):
        title = classifier
        model = classifier_class(classifier)(recipe, runtime)
    else:
        title = "classifier"
        model = ScikitLearnClassifier(classifier, recipe, runtime)

    by_fold = []
    with runtime.progress(title, len(folds), "folds") as bar:
        for predictions in model.predict(problem, folds):
            by_fold.append(predictions)
            bar.update()
    return by_fold, model.facts


def fused_vectors(problem: Problem, recipe: Recipe, runtime: Runtime) -> np.ndarray:
    """SeHGNN's vectors before its head, (nodes, sehgnn.width), from a fit on all the problem's labelled nodes."""
    from aghe.classify.sehgnn.classifier import Sehgnn

    return Sehgnn(recipe, runtime).fused_vectors(problem)

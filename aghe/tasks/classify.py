"""Stage 4: one classifier over many folds."""

from collections.abc import Sequence

import numpy as np

from aghe.graph.graph import Labels
from aghe.recipe.recipe import Recipe
from aghe.runtime import Runtime
from aghe.tasks.boosting import boosted_trees
from aghe.tasks.folds import Fold
from aghe.tasks.nystrom import nystrom_svm
from aghe.tasks.predictions import Predictions
from aghe.tasks.svm import svm


def classify(
    classifier: str, features: np.ndarray, labels: Labels, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime
) -> tuple[Predictions, str]:
    """The predictions for each fold's test nodes, end to end, and the name of the method that made them."""
    if classifier == "xgboost":
        method = "gradient-boosted trees"
        by_fold = boosted_trees(features, labels, folds, recipe.xgboost, recipe.seed, runtime.threads)
    elif labels.known.sum() <= recipe.svm.exact_rows:
        method, by_fold = "RBF SVM", svm(features, labels, folds, recipe.svm, runtime.threads)
    else:
        method = "least-squares SVM on Nyström features (more labelled nodes than svm.exact_rows)"
        by_fold = nystrom_svm(features, labels, folds, recipe.svm, recipe.seed)
    parts = []
    with runtime.progress(classifier, len(folds), "folds") as bar:
        for part in by_fold:
            parts.append(part)
            bar.update()
    return Predictions.joined(parts), method

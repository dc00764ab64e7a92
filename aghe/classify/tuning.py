"""Choosing a classifier's settings inside each training fold."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from aghe.classify.classify import Problem, classify
from aghe.classify.folds import CrossValidation, Fold, only
from aghe.classify.predictions import Predictions
from aghe.compute.runtime import Runtime
from aghe.evaluate.scores import f1_scores
from aghe.recipe.recipe import Recipe

# Each value is a factor on the recipe's setting. The first candidate, which wins ties, is the setting itself.
FACTORS: dict[str, dict[str, tuple[float, ...]]] = {
    "svm": {"c": (1, 1 / 3, 3, 10), "gamma": (1, 0.3)},
    "xgboost": {"depth": (1, 0.5), "rounds": (1, 2)},
    "sehgnn": {"width": (1, 2), "learning_rate": (1, 0.4)},
}
INNER_FOLDS = 3


def tuned(
    classifier: str, problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime
) -> tuple[list[Predictions], dict[str, Any]]:
    """As `classify`, with each fold's settings chosen on its training nodes alone."""
    settings, labels = getattr(recipe, classifier), problem.labels
    candidates = [
        {
            name: _scaled(getattr(settings, name), factor)
            for name, factor in zip(FACTORS[classifier], factors, strict=True)
        }
        for factors in product(*FACTORS[classifier].values())
    ]
    recipes = [
        recipe.model_copy(update={classifier: settings.model_copy(update=candidate)}) for candidate in candidates
    ]
    # The slower classifiers are judged on one inner fold of the three.
    used = INNER_FOLDS if classifier == "svm" else 1
    inner = [
        replace(part, seed=fold.seed)
        for number, fold in enumerate(folds)
        for part in CrossValidation(1, INNER_FOLDS).split(only(problem.nodes, fold.train), number)[:used]
    ]

    def merits(candidate: Recipe) -> np.ndarray:
        parts = zip(inner, classify(classifier, problem, inner, candidate, runtime)[0], strict=True)
        scores = [f1_scores(labels.values[fold.test], part.labels, len(labels.classes))[0] for fold, part in parts]
        return np.reshape(scores, (len(folds), used)).mean(axis=1)

    winners = np.argmax([merits(candidate) for candidate in recipes], axis=0)
    by_fold: dict[int, Predictions] = {}
    for winner in np.unique(winners):
        numbers = np.flatnonzero(winners == winner).tolist()
        parts, facts = classify(classifier, problem, [folds[number] for number in numbers], recipes[winner], runtime)
        by_fold.update(zip(numbers, parts, strict=True))
    facts = {
        "method": f"{facts['method']}, tuned",
        "notes": facts.get("notes", []),
        "tuned": [candidates[w] for w in winners],
    }
    return [by_fold[number] for number in range(len(folds))], facts


def _scaled(value: float, factor: float) -> float:
    return max(1, round(value * factor)) if isinstance(value, int) else value * factor

"""Choosing a classifier's settings inside each training fold."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from aghe.classify.classify import classify
from aghe.classify.f1 import f1_scores
from aghe.classify.folds import CrossValidation, Fold, labelled_only
from aghe.classify.predictions import Predictions
from aghe.classify.problem import FitFacts, Problem
from aghe.classify.registry import classifier_class
from aghe.compute.runtime import Runtime
from aghe.recipe.recipe import Recipe

INNER_FOLDS = 3

Candidate = dict[str, float]  # Values for some of a classifier's settings.


def tuned(
    classifier: str, problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime
) -> tuple[list[Predictions], FitFacts]:
    """As `classify`, with each fold's settings chosen on its training nodes alone."""
    if not classifier_class(classifier).tuning_factors:
        return classify(classifier, problem, folds, recipe, runtime)
    candidates = _candidates(classifier, recipe)
    recipes = [_with_settings(recipe, classifier, candidate) for candidate in candidates]
    winners = _choose(classifier, problem, folds, recipes, runtime)

    # The folds that chose the same settings are fitted together, so that they can share work.
    by_fold: dict[int, Predictions] = {}
    for winner in np.unique(winners):
        numbers = np.flatnonzero(winners == winner).tolist()
        own_folds = [folds[number] for number in numbers]
        predictions, facts = classify(classifier, problem, own_folds, recipes[winner], runtime)
        by_fold.update(zip(numbers, predictions, strict=True))

    tuned_facts = FitFacts(
        method=f"{facts.get('method', classifier)}, tuned",
        notes=facts.get("notes", []),
        tuned=[candidates[winner] for winner in winners],
    )
    return [by_fold[number] for number in range(len(folds))], tuned_facts


def _candidates(classifier: str, recipe: Recipe) -> list[Candidate]:
    """Every combination of the classifier's factors, applied to the recipe's settings."""
    settings = getattr(recipe, classifier)
    options = {
        name: [_times(getattr(settings, name), factor) for factor in factors]
        for name, factors in classifier_class(classifier).tuning_factors.items()
    }
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def _times(value: float, factor: float) -> float:
    if isinstance(value, int):
        return max(1, round(value * factor))
    return value * factor


def _with_settings(recipe: Recipe, classifier: str, candidate: Candidate) -> Recipe:
    settings = getattr(recipe, classifier).model_copy(update=candidate)
    return recipe.model_copy(update={classifier: settings})


def _choose(
    classifier: str, problem: Problem, folds: Sequence[Fold], recipes: Sequence[Recipe], runtime: Runtime
) -> np.ndarray:
    """For each fold, the number of the recipe with the best Micro-F1 on inner folds of its training nodes."""
    used = classifier_class(classifier).tuning_folds
    inner_folds = []
    for number, fold in enumerate(folds):
        splits = CrossValidation(1, INNER_FOLDS).split(labelled_only(problem.nodes, fold.train), seed=number)
        inner_folds += [replace(split, seed=fold.seed) for split in splits[:used]]

    labels = problem.labels
    mean_scores = []
    for recipe in recipes:
        predictions, _ = classify(classifier, problem, inner_folds, recipe, runtime)
        scores = [
            f1_scores(labels.values[fold.test], predicted.labels, len(labels.classes)).micro
            for fold, predicted in zip(inner_folds, predictions, strict=True)
        ]
        mean_scores.append(np.reshape(scores, (len(folds), -1)).mean(axis=1))
    return np.argmax(mean_scores, axis=0)

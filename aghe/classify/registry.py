"""The classifiers by name. None is imported until it is used."""

import pkgutil

from aghe.classify.problem import Classifier
from aghe.recipe.recipe import Recipe

MODELS = {
    "svm": "aghe.classify.svm:Svm",
    "xgboost": "aghe.classify.boosting:BoostedTrees",
    "sehgnn": "aghe.classify.sehgnn.classifier:Sehgnn",
}

# "ensemble" fits nothing: it is the `soft_vote` of these models' predictions, and is listed after them.
ENSEMBLE = ("svm", "xgboost")
CLASSIFIERS = tuple(dict.fromkeys([*ENSEMBLE, "ensemble", *MODELS]))


def classifier_class(name: str) -> type[Classifier]:
    """The class that is listed in `MODELS` under `name`."""
    return pkgutil.resolve_name(MODELS[name])


def classifier_settings(name: str, recipe: Recipe) -> list[object]:
    """The recipe's tables that set up the classifier called `name`, as plain JSON values."""
    models = ENSEMBLE if name == "ensemble" else (name,)
    return [getattr(recipe, model).model_dump() for model in models if hasattr(recipe, model)]

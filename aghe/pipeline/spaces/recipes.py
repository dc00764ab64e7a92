"""Which recipe a command works with, where the current space was fitted with one of its own."""

from collections.abc import Mapping
from typing import Any

from aghe.recipe.fitted import GRAPH_SECTIONS, fitted_changes, section_of
from aghe.recipe.quality import BEST_MODELS
from aghe.recipe.recipe import Recipe
from aghe.store.spaces import Space, StatedRecipe


def continued(today: StatedRecipe, space: Space) -> StatedRecipe:
    """`today`'s recipe, with the `--set` values that the space was fitted with and that today's does not overrule."""
    fitted = space.recipe
    kept = {key: value for key, value in fitted.build_overrides.items() if _may_be_fitted(key, space)}
    restated = {key for key, value in today.build_overrides.items() if fitted.build_overrides.get(key) != value}
    return StatedRecipe(
        origin=today.origin,
        keys=today.keys,
        build_overrides=kept | today.build_overrides,
        embed_overrides={key: value for key, value in fitted.embed_overrides.items() if key not in restated},
    )


def for_embedding(today: StatedRecipe, space: Space, overrides: Mapping[str, Any]) -> StatedRecipe:
    """As `continued`, with the `overrides` of a new `embed`. Of the last one's, only those that were fitted stay."""
    stated = continued(today, space)
    kept = {key: value for key, value in stated.embed_overrides.items() if _may_be_fitted(key, space)}
    return stated.model_copy(update={"embed_overrides": kept | dict(overrides)})


def changes_to(space: Space, recipe: Recipe) -> list[str]:
    """The keys in which `recipe` asks for another fit than the space's.

    Both sides are resolved with today's defaults, so a default that an upgrade has changed is no difference.
    """
    return fitted_changes(space.recipe.resolve(), recipe, space.settings)


def _may_be_fitted(key: str, space: Space) -> bool:
    if section_of(key) in GRAPH_SECTIONS:
        return True
    if key == "quality":  # The space holds the models that it stood for.
        return any(_may_be_fitted(f"{section}.encoder", space) for section in BEST_MODELS)
    return any(f"{fitted}.".startswith(f"{key}.") or key.startswith(f"{fitted}.") for fitted in space.settings)

"""Which of a recipe's keys a fit depends on. A change to any other leaves a space as it is."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from pydantic import BaseModel

from aghe.recipe.recipe import Recipe

GRAPH_SECTIONS = ("nodes", "edges", "graph")
# No embedding sees these, and `table` only says where the rows come from.
UNFITTED_NODE_KEYS = {"table", "name", "label", "group", "given_split"}
WORD_LISTS = {"liked", "seen", "disliked", "order"}


def graph_roles(recipe: Recipe) -> dict[str, Any]:
    """What the recipe makes of each column. Where the tables are, and which rows they keep, may change."""
    roles = recipe.model_dump(include=set(GRAPH_SECTIONS), exclude_defaults=True)
    for node in roles.get("nodes", {}).values():
        for key in UNFITTED_NODE_KEYS:
            node.pop(key, None)
    for edge in roles.get("edges", {}).values():
        del edge["table"]
        # A log gains a new status now and then. Like a filter, its word only says which rows count.
        if edge.get("feedback", {}).keys() & WORD_LISTS:
            del edge["feedback"]
    roles.get("graph", {}).pop("path", None)
    return roles


def settings_in(recipe: Recipe, keys: Iterable[str]) -> dict[str, Any]:
    """The values of some dotted `keys`. A section's name, such as "text", stands for all of its keys."""
    settings: dict[str, Any] = {}
    for key in keys:
        value = reduce(getattr, key.split("."), recipe)
        if isinstance(value, BaseModel):
            settings |= {f"{key}.{name}": inner for name, inner in value.model_dump().items()}
        else:
            settings[key] = value
    return settings


def fitted_changes(before: Recipe, after: Recipe, keys: Iterable[str]) -> list[str]:
    """Where two recipes differ, among the graph's roles and the settings with these dotted `keys`."""
    keys = list(keys)
    old = graph_roles(before) | settings_in(before, keys)
    new = graph_roles(after) | settings_in(after, keys)
    return [key for key in old | new if old.get(key) != new.get(key)]


def section_of(key: str) -> str:
    return key.partition(".")[0]

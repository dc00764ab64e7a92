"""Finding a recipe, reading it, and laying `--set` values over it."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from aghe.errors import AgheError, nearest
from aghe.recipe.quality import with_models
from aghe.recipe.recipe import Recipe

Overrides = Mapping[str, Any]

LOCAL_RECIPE = Path("aghe.toml")


def built_in_recipes() -> dict[str, Path]:
    """The recipes that come with aghe, by name."""
    # A wheel has the folder inside the package; a checkout has it beside.
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(recipe: str | Path) -> Path:
    """The file of `recipe`, which is a path or a built-in name."""
    if Path(recipe).is_file():
        return Path(recipe).absolute()
    built_in = built_in_recipes()
    if str(recipe) not in built_in:
        options = [*built_in, *map(str, Path(recipe).parent.glob("*.toml"))]
        raise AgheError(f'"{recipe}" is no recipe file or built-in name. {nearest(str(recipe), options)}')
    return built_in[str(recipe)]


def read_recipe(path: Path) -> dict[str, Any]:
    """The keys of the TOML file at `path`, not yet checked."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise AgheError(f"{path.name} is not UTF-8, which TOML requires. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise AgheError(f"{path.name} is not valid TOML: {error}.") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key=value` texts. A value that is not TOML is a string."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise AgheError(f'--set takes key=value, such as metapath.dim=64, not "{assignment}".')
        try:
            overrides[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = value
    return overrides


def with_overrides(keys: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """A copy of a recipe's `keys` with `overrides`, such as {"metapath.dim": 64}, laid over them."""
    merged = copy.deepcopy(dict(keys))
    for dotted, value in overrides.items():
        *parents, last = dotted.split(".")
        table = merged
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise AgheError(f'Cannot set {dotted}: "{parent}" is a value, not a table. Set it whole.')
        table[last] = copy.deepcopy(value)
    return merged


def validate(keys: Mapping[str, Any]) -> Recipe:
    """The recipe that `keys` describe. The first mistake in them is raised, with its place."""
    try:
        return Recipe.model_validate(with_models(keys))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(str(part) for part in error["loc"] if part != "[key]")
        mistake = f"{place}: {_cause(error)}" if place else _cause(error)
        raise AgheError(f"In the recipe, {mistake}") from None


def _cause(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in the words of a recipe."""
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "this key is required."
        case "model_type":
            return f"this should be a table of keys, not {error['input']!r}."
        case _:
            return f"{error['msg'].replace('Input', 'this')}, not {error['input']!r}."

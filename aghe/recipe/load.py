"""Finding a recipe, reading it, and laying `--set` values over it."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from aghe.errors import AgheError, nearest
from aghe.recipe.recipe import Recipe

Overrides = Mapping[str, Any]

LOCAL_RECIPE = Path("aghe.toml")


def built_in_recipes() -> dict[str, Path]:
    # A wheel has the folder inside the package; a checkout has it beside.
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(recipe: str | Path) -> Path:
    if Path(recipe).is_file():
        return Path(recipe).absolute()
    built_in = built_in_recipes()
    if str(recipe) not in built_in:
        options = [*built_in, *map(str, Path(recipe).parent.glob("*.toml"))]
        raise AgheError(f'"{recipe}" is no recipe file or built-in name. {nearest(str(recipe), options)}')
    return built_in[str(recipe)]


def read_recipe(path: Path) -> dict[str, Any]:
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
    try:
        return Recipe.model_validate(keys)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(str(part) for part in error["loc"] if part != "[key]")
        if error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            cause = "this key is required."
        elif error["type"] == "model_type":
            cause = f"this should be a table of keys, not {error['input']!r}."
        else:
            cause = f"{error['msg'].replace('Input', 'this')}, not {error['input']!r}."
        raise AgheError(f"In the recipe, {place}: {cause}" if place else f"In the recipe, {cause}") from None

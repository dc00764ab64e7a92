"""The file that `init` may write, and the name that gives its recipe a workspace of its own."""

import os
from pathlib import Path
from typing import Any

from aghe.errors import AgheError
from aghe.io.files import digest_of
from aghe.recipe.infer import words
from aghe.recipe.load import LOCAL_RECIPE, built_in_recipes, read_recipe
from aghe.recipe.recipe import Recipe

SIGNATURE = "Written by `aghe init`."
WORKSPACES = Path("artifacts")


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse to replace a recipe unasked, and any other file at all."""
    if not out.exists():
        return
    if not _is_recipe(out):
        raise AgheError(f"{out} is no aghe recipe, so init will not replace it. Choose another --out.")
    if not overwrite:
        raise AgheError(f"{out} exists. Choose another --out, or replace the recipe with --force.")


def recipe_name(out: Path, subject: str) -> str:
    """A name that no other recipe or workspace here has. A recipe that is written again keeps its name.

    Args:
        out: The recipe's file.
        subject: What the recipe is about, which names it where the file is just aghe.toml.
    """
    neighbours = {path.resolve() for folder in (out.parent, Path.cwd()) for path in folder.glob("*.toml")}
    taken = {_stated_name(path).casefold() for path in neighbours - {out.resolve()}}
    earlier = _stated_name(out)
    if earlier and earlier.casefold() not in taken:
        return earlier
    taken |= {path.name.casefold() for path in WORKSPACES.glob("*")}
    taken |= {*built_in_recipes(), "demo"}
    return words.unused(_name_from_place(out, subject), taken)


def _name_from_place(out: Path, subject: str) -> str:
    """Recipes in different folders can be run from this one, so the way to the folder is part of the name."""
    folder = out.parent.resolve()
    inside = folder.is_relative_to(Path.cwd().resolve())
    way = os.path.relpath(folder) if inside else folder.name
    title = f"{way} {subject if out.name == LOCAL_RECIPE.name else out.stem}"
    if len(title) > words.MAX_NAME_LENGTH:
        return f"{words.plain_name(title)}_{digest_of(title)[:6]}"
    return words.plain_name(title)


def _is_recipe(path: Path) -> bool:
    """A recipe with a slip in it still counts, since that is when people start again."""
    if not path.is_file() or path.suffix != ".toml":
        return False
    if path.name == LOCAL_RECIPE.name or path.read_bytes().startswith(f"# {SIGNATURE}".encode()):
        return True
    keys = _keys(path).keys()
    return keys <= Recipe.model_fields.keys() and bool(keys & {"nodes", "edges", "graph"})


def _stated_name(path: Path) -> str:
    name = _keys(path).get("name")
    return name if isinstance(name, str) else ""


def _keys(path: Path) -> dict[str, Any]:
    try:
        return read_recipe(path)
    except (AgheError, OSError):
        return {}

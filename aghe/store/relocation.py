"""Finding the recipe and tables of a workspace that has been moved or copied."""

import os
from pathlib import Path

from aghe.io.tables.load import table_files
from aghe.store.state import Source, WorkspaceState


def relocate(state: WorkspaceState, location: Path) -> None:
    """Point `state` at the files that came along to `location`. Those that stayed behind are read where they are."""
    source = state.source
    if source is not None:
        origin = source.recipe.origin
        recipe = Path(origin or "")
        moved_recipe = _carried(recipe, state.location, location) if recipe.is_absolute() else None
        moved_data = _carried(source.data, state.location, location)
        recipe_came = moved_recipe is not None and moved_recipe.is_file()
        # A copy that lacks a table must not fall back on the original's.
        if (recipe_came and source.data.is_relative_to(recipe.parent)) or _has_tables(source, moved_data):
            source.data = moved_data
        if recipe_came:
            for stated in [source.recipe, *(space.recipe for space in state.spaces.values())]:
                if stated.origin == origin:
                    stated.origin = str(moved_recipe)
    state.location = location


def _carried(path: Path, old: Path, new: Path) -> Path:
    """Where `path` is if it kept its place relative to the workspace."""
    if path.anchor != old.anchor:
        return path
    return Path(os.path.normpath(new / os.path.relpath(path, old)))


def _has_tables(source: Source, folder: Path) -> bool:
    tables = source.recipe.resolve().tables.values()
    patterns = [pattern for table in tables for pattern in table.path if not Path(pattern).expanduser().is_absolute()]
    return any(table_files(pattern, folder) for pattern in patterns)

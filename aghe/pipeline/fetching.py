"""Filling a recipe's data folder."""

import os
from pathlib import Path
from typing import Any

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.tables.prepare import Tables
from aghe.io.web.fetch import fetch_files
from aghe.pipeline.source import RecipeLike, named_source
from aghe.recipe.load import Overrides


def fetch(
    recipe: RecipeLike,
    *,
    data: str | Path | None = None,
    posters: bool = False,
    settings: Overrides | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Download a recipe's tables, and return what `aghe fetch --json` prints.

    Args:
        recipe: A built-in name, a path or a dict.
        data: The folder to fill. By default aghe's cache for a built-in recipe, and otherwise the recipe's folder.
        posters: Add posters and plots from TMDB, with the key in TMDB_API_KEY.
        settings: Values laid over the recipe.
        runtime: Whether aghe is offline, and shows progress.
    """
    source = named_source(recipe, data, settings or {})
    runtime = runtime or Runtime()
    checked = source.recipe.resolve()
    if not checked.fetch and not posters:
        raise AgheError(
            f'The recipe "{checked.name}" names nothing to fetch. Give the folder of its files with --data.'
        )
    report = {
        "data": str(source.data),
        "files": list(map(str, fetch_files(checked.fetch.values(), source.data, runtime))),
    }
    if not posters:
        return report
    from aghe.io.web.tmdb import KEY_VARIABLE, check_address, fetch_posters

    if checked.tmdb is None or (table := Tables(checked, source.data).get(checked.tmdb.table)) is None:
        raise AgheError(f'The recipe "{checked.name}" has no [tmdb] table that says where its IMDb ids are.')
    check_address(checked.tmdb.api, settings or {})
    if runtime.offline:
        raise AgheError("--posters needs the network, and aghe is offline.")
    if not (key := os.environ.get(KEY_VARIABLE, "").strip()):
        raise AgheError(
            f"--posters needs your TMDB key in {KEY_VARIABLE}. Get one at https://www.themoviedb.org/settings/api"
        )
    ids = table.text(checked.tmdb.column).drop_null().to_pylist()
    return report | {"tmdb": fetch_posters(ids, checked.tmdb, source.data, key, runtime)}

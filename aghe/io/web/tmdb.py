"""Posters and plots from TMDB, found by IMDb id with the user's own key.

https://developer.themoviedb.org/reference/find-by-id, /docs/image-basics and /docs/rate-limiting
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.io.files import digest_of, replacing
from aghe.io.tables.load import load_table
from aghe.io.tables.notes import Notes
from aghe.io.web.client import Client, Failure
from aghe.recipe.data import TableSpec, TmdbSpec

KEY_VARIABLE = "TMDB_API_KEY"
REQUESTS_PER_SECOND = 40
POSTER_SIZE = "w342"
PLOT_COLUMNS = ("imdb_id", "plot")


def fetch_posters(ids: Sequence[str], spec: TmdbSpec, folder: Path, key: str, runtime: Runtime) -> dict[str, Any]:
    """Each answer is cached and each poster saved as it comes, so a second run asks only for what is left."""
    ids = [imdb_id for imdb_id in dict.fromkeys(ids) if re.fullmatch(r"tt\d+", imdb_id)]
    posters = {imdb_id: folder / spec.posters / f"{imdb_id}.jpg" for imdb_id in ids}
    plotted, cache = _ids_with_plots(folder / spec.plots), Cache(f"tmdb-{digest_of(spec.api)}")
    answers = {imdb_id: json.loads(answer) for imdb_id, answer in cache.get(ids).items()}

    def lacks_poster(imdb_id: str) -> bool:
        return not posters[imdb_id].exists() and answers.get(imdb_id, {}).get("poster", True)

    due = [imdb_id for imdb_id in ids if lacks_poster(imdb_id) or not (imdb_id in plotted or imdb_id in answers)]
    client = Client(20_000_000, timeout=30, connections=16, public_only=False, per_second=REQUESTS_PER_SECOND)
    failures: Counter[str] = Counter()
    image_base: list[str] = []

    async def ask(path: str, **query: str) -> Any:
        # A read access token is a JWT and goes in a header; the shorter API key goes in the query.
        headers, query = ({"Authorization": f"Bearer {key}"}, query) if "." in key else ({}, query | {"api_key": key})
        try:
            return json.loads((await client.get(f"{spec.api}/{path}?{urlencode(query)}", headers)).body)
        except ValueError:
            raise Failure("an answer that is not JSON") from None
        except Failure as failure:
            if failure.status == 401:
                raise AgheError(f"TMDB refused the key in {KEY_VARIABLE}.") from None
            raise

    async def configure(_: None) -> None:
        images = (await ask("configuration"))["images"]
        image_base.append(
            images["secure_base_url"] + (POSTER_SIZE if POSTER_SIZE in images["poster_sizes"] else "original")
        )

    async def fetch(imdb_id: str) -> None:
        try:
            if imdb_id not in answers:
                found = await ask(f"find/{imdb_id}", external_source="imdb_id")
                first: dict[str, Any] = next(iter(found.get("movie_results") or found.get("tv_results") or []), {})
                answers[imdb_id] = {"poster": first.get("poster_path"), "plot": first.get("overview")}
                cache.put({imdb_id: json.dumps(answers[imdb_id]).encode()})
            if lacks_poster(imdb_id):
                body = (await client.get(image_base[0] + answers[imdb_id]["poster"])).body
                with replacing(posters[imdb_id]) as scratch:
                    scratch.write_bytes(body)
        except Failure as failure:
            failures[str(failure)] += 1
        bar.update()

    try:
        with runtime.progress("Asking TMDB", len(due), "titles") as bar:
            client.for_each([None] if due else [], configure)
            client.for_each(due, fetch)
    except Failure as failure:
        raise AgheError(f"TMDB could not be reached: {failure}.") from None
    finally:
        new = {i: answers[i]["plot"] for i in ids if i not in plotted and answers.get(i, {}).get("plot")}
        _add_plots(folder / spec.plots, new)
    return {
        "titles": len(ids),
        "posters": sum(path.exists() for path in posters.values()),
        "plots": len(plotted.intersection(ids)) + len(new),
        "failed": dict(failures),
    }


def _ids_with_plots(path: Path) -> set[str]:
    if not path.exists():
        return set()
    table = load_table([path], path.name, TableSpec(), PLOT_COLUMNS, Notes())
    if tuple(table.columns) != PLOT_COLUMNS or table.separator != "," or b"\0" in path.read_bytes()[:100]:
        raise AgheError(f"{path} is not a UTF-8 table of {','.join(PLOT_COLUMNS)}, so plots cannot be added to it.")
    return set(table.text("imdb_id").to_pylist())


def _add_plots(path: Path, plots: dict[str, str]) -> None:
    if not plots:
        return
    with replacing(path) as scratch:
        scratch.write_bytes(
            (path.read_bytes().rstrip(b"\r\n") if path.exists() else ",".join(PLOT_COLUMNS).encode()) + b"\n"
        )
        with scratch.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(plots.items())

"""Posters and plots from TMDB, found by IMDb id with the user's own key.

https://developer.themoviedb.org/reference/find-by-id, /docs/image-basics and /docs/rate-limiting
"""

import csv
import json
import logging
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import urlencode

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.io.files import digest_of, replacing
from aghe.io.tables.load import load_table
from aghe.io.tables.notes import Notes
from aghe.io.web.client import Client, Failure
from aghe.recipe.data import TMDB_API, TableSpec, TmdbSpec
from aghe.recipe.load import with_overrides

KEY_VARIABLE = "TMDB_API_KEY"
REQUESTS_PER_SECOND = 40
POSTER_SIZE = "w342"
PLOT_COLUMNS = ("imdb_id", "plot")
CACHE_DAYS = 180
TERMS = (
    "TMDB's API terms are reported to forbid use for machine learning, and keeping its data for more than six months. "
    "Read https://www.themoviedb.org/api-terms-of-use before you rely on these posters and plots. aghe drops its own "
    "cache of TMDB's answers after six months; the files in the data folder are yours to delete."
)

log = logging.getLogger(__name__)


class PosterReport(TypedDict):
    """How many titles there are, how many have a poster and a plot, and how many requests failed, by cause."""

    titles: int
    posters: int
    plots: int
    failed: dict[str, int]


class _Answer(TypedDict):
    poster: str | None  # Its path on TMDB's image host.
    plot: str | None


def check_address(api: str, overrides: Mapping[str, Any]) -> None:
    """Refuse to send the user's key to an `api` other than TMDB's, unless their own `overrides` name it.

    A recipe may come from anyone.
    """
    asked_for = with_overrides({}, overrides).get("tmdb", {}).get("api")
    if api not in (TMDB_API, asked_for):
        raise AgheError(
            f"The recipe would send your TMDB key to {api:.200}, which is not TMDB's address. "
            "If you trust it, give it yourself with --set tmdb.api=ADDRESS."
        )


def fetch_posters(ids: Sequence[str], spec: TmdbSpec, folder: Path, key: str, runtime: Runtime) -> PosterReport:
    """Each answer is cached and each poster saved as it comes, so a second run asks only for what is left.

    Args:
        ids: IMDb ids, such as "tt0111161". Anything else is passed over.
        spec: The API's address, and where posters and plots go.
        folder: What those paths are relative to.
        key: The user's API key or read access token.
        runtime: Shows the progress.
    """
    log.warning(TERMS)
    ids = [imdb_id for imdb_id in dict.fromkeys(ids) if re.fullmatch(r"tt\d+", imdb_id)]
    plotted = _ids_with_plots(folder / spec.plots)
    tmdb = _Tmdb(spec.api, key, folder / spec.posters, ids)
    described = plotted | tmdb.answers.keys()
    due = [imdb_id for imdb_id in ids if tmdb.lacks_poster(imdb_id) or imdb_id not in described]
    failures: Counter[str] = Counter()

    async def fetch(imdb_id: str) -> None:
        try:
            await tmdb.fetch(imdb_id)
        except Failure as failure:
            failures[str(failure)] += 1
        bar.update()

    try:
        with runtime.progress("Asking TMDB", len(due), "titles") as bar:
            if due:
                tmdb.client.for_each([POSTER_SIZE], tmdb.find_image_host)
                tmdb.client.for_each(due, fetch)
    except Failure as failure:
        raise AgheError(f"TMDB could not be reached: {failure}.") from None
    finally:
        new_plots = tmdb.plots([imdb_id for imdb_id in ids if imdb_id not in plotted])
        _add_plots(folder / spec.plots, new_plots)
    return PosterReport(
        titles=len(ids),
        posters=sum(tmdb.poster(imdb_id).exists() for imdb_id in ids),
        plots=len(plotted.intersection(ids)) + len(new_plots),
        failed=dict(failures),
    )


class _Tmdb:
    """The API, and what it has answered so far about `ids`."""

    def __init__(self, api: str, key: str, posters: Path, ids: Sequence[str]) -> None:
        self.client = Client(20_000_000, timeout=30, connections=16, public_only=False, per_second=REQUESTS_PER_SECOND)
        self._api = api
        self._key = key
        self._posters = posters
        self._image_host = ""
        self._cache = _unexpired_cache(api)
        self.answers: dict[str, _Answer] = {imdb_id: json.loads(text) for imdb_id, text in self._cache.get(ids).items()}

    def poster(self, imdb_id: str) -> Path:
        return self._posters / f"{imdb_id}.jpg"

    def lacks_poster(self, imdb_id: str) -> bool:
        known_to_have_none = imdb_id in self.answers and not self.answers[imdb_id]["poster"]
        return not known_to_have_none and not self.poster(imdb_id).exists()

    def plots(self, ids: Sequence[str]) -> dict[str, str]:
        answered = {imdb_id: self.answers[imdb_id]["plot"] for imdb_id in ids if imdb_id in self.answers}
        return {imdb_id: plot for imdb_id, plot in answered.items() if plot}

    async def find_image_host(self, size: str) -> None:
        images = (await self._ask("configuration"))["images"]
        self._image_host = images["secure_base_url"] + (size if size in images["poster_sizes"] else "original")

    async def fetch(self, imdb_id: str) -> None:
        if imdb_id not in self.answers:
            found = await self._ask(f"find/{imdb_id}", external_source="imdb_id")
            results = found.get("movie_results") or found.get("tv_results") or [{}]
            self.answers[imdb_id] = _Answer(poster=results[0].get("poster_path"), plot=results[0].get("overview"))
            self._cache.put({imdb_id: json.dumps(self.answers[imdb_id]).encode()})
        if self.lacks_poster(imdb_id):
            reply = await self.client.get(f"{self._image_host}{self.answers[imdb_id]['poster']}")
            with replacing(self.poster(imdb_id)) as scratch:
                scratch.write_bytes(reply.body)

    async def _ask(self, path: str, **query: str) -> Any:
        headers = {}
        if "." in self._key:  # A read access token is a JWT; the shorter API key has no point.
            headers["Authorization"] = f"Bearer {self._key}"
        else:
            query["api_key"] = self._key
        try:
            reply = await self.client.get(f"{self._api}/{path}?{urlencode(query)}", headers)
            return json.loads(reply.body)
        except ValueError:
            raise Failure("an answer that is not JSON") from None
        except Failure as failure:
            if failure.status == 401:
                raise AgheError(f"TMDB refused the key in {KEY_VARIABLE}.") from None
            raise


def _unexpired_cache(api: str) -> Cache:
    """The cache of answers from `api`. All of it is deleted once it is `CACHE_DAYS` old, or if its age is unknown."""
    cache = Cache(f"tmdb-{digest_of(api)}")
    started = float(cache.get(["started"]).get("started", 0))
    if time.time() - started > CACHE_DAYS * 24 * 3600:
        cache.path.unlink(missing_ok=True)
        cache.put({"started": str(time.time()).encode()})
    return cache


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
    earlier = path.read_bytes().rstrip(b"\r\n") if path.exists() else ",".join(PLOT_COLUMNS).encode()
    with replacing(path) as scratch:
        scratch.write_bytes(earlier + b"\n")
        with scratch.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(plots.items())

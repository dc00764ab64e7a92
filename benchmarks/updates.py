"""`aghe add` and `aghe update` on imdb with posters and plots, against embedding everything again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, Run, aghe, apart, cache_in, compare

SIZES = ["small"]
TABLE = "movie_metadata.csv"


def write_films(file: str, low: float, high: float = 1) -> set[str]:
    """Write the films whose lot, drawn from 0 to 1, is from `low` to `high`. Returns their ids."""
    table = pd.read_csv(DATA / "movies" / TABLE, dtype=str, keep_default_na=False)
    films = table.movie_imdb_link.str.extract(r"(tt\d+)")[0]
    film_numbers, _ = pd.factorize(films)
    lots = np.random.default_rng(0).random(len(films))[film_numbers]
    chosen = (low <= lots) & (lots <= high)
    table[chosen].to_csv(file, index=False)
    return set(films[chosen])


def build_without(share: float, workspace: str) -> Run:
    write_films(TABLE, share)
    building = aghe("build-graph", "imdb", "--data", ".", "-w", workspace)
    return building.then(aghe("embed"))


def micro_f1(test_films: set[str] | None) -> float:
    """In the workspace last built: on the `test_films` after training on the others, or else 5x10."""
    from aghe import Project

    project = Project.open()
    folds = None
    if test_films:
        movies = project.graph.nodes["movie"]
        is_test = np.isin(movies.ids.to_pylist(), list(test_films))
        folds = [(np.flatnonzero(movies.labels.known & ~is_test), np.flatnonzero(movies.labels.known & is_test))]
    return project.evaluate(cv=folds)["results"][0]["micro_f1"]


def scored(run: Run, test_films: set[str] | None = None) -> Run:
    return replace(run, quality=f"Micro-F1 {100 * apart(micro_f1, test_films):.2f}")


def compare_add() -> None:
    build_without(0.2, "added")
    new_films = write_films("new.csv", 0, 0.2)
    added = scored(aghe("add", "new.csv"), new_films)
    again = scored(aghe("embed", "--fresh"), new_films)
    compare("add of a fifth of the films, scored on those", added, {"embedding all again (transductive)": again})


def compare_update() -> None:
    with cache_in("cache"):
        cold = build_without(0.01, "updated")
        write_films(TABLE, 0)
        updated = scored(aghe("update"))
        warm = scored(build_without(0, "rebuilt"))
    rebuilds = {"building the other 99% from nothing": cold, "a rebuild with every backbone vector cached": warm}
    compare("update with 1% new films", updated, rebuilds)


def main(large: bool) -> None:
    for name in ("posters", "plots.csv"):
        Path(name).symlink_to(DATA / "movies" / name)
    compare_add()
    compare_update()

"""`aghe add` and `aghe update` on imdb with posters and plots, against embedding everything again."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, Run, aghe, apart, compare

SIZES = ["small"]


def write_table(name: str, low: float, high: float = 1) -> set[str]:
    """The films whose lot, drawn from 0 to 1, is in this range."""
    table = pd.read_csv(DATA / "movies" / "movie_metadata.csv", dtype=str, keep_default_na=False)
    films = table.movie_imdb_link.str.extract(r"(tt\d+)")[0]
    chosen = pd.Series(np.random.default_rng(0).random(len(films))[pd.factorize(films)[0]]).between(low, high)
    table[chosen].to_csv(name, index=False)
    return set(films[chosen])


def start_without(share: float, workspace: str) -> Run:
    write_table("movie_metadata.csv", share)
    return aghe("build-graph", "imdb", "--data", ".", "-w", workspace).then(aghe("embed"))


def f1(new_films: set[str] | None = None) -> str:
    from aghe import Project

    project, folds = Project.open(), None
    if new_films:
        movies = project.graph.nodes["movie"]
        new, known = np.isin(movies.ids.to_pylist(), list(new_films)), movies.labels.known
        folds = [(np.flatnonzero(known & ~new), np.flatnonzero(known & new))]
    return f"Micro-F1 {100 * project.evaluate(cv=folds)['results'][0]['micro_f1']:.2f}"


def main(large: bool) -> None:
    for name in ("posters", "plots.csv"):
        Path(name).symlink_to(DATA / "movies" / name)
    start_without(0.2, "added")
    new = write_table("new.csv", 0, 0.2)
    added = replace(aghe("add", "new.csv"), quality=apart(f1, new))
    again = replace(aghe("embed", "--fresh"), quality=apart(f1, new))
    compare("add of a fifth of the films, scored on those", added, {"embedding all again (transductive)": again})

    os.environ["AGHE_CACHE"] = str(Path("cache").absolute())
    cold = start_without(0.01, "updated")
    write_table("movie_metadata.csv", 0)
    updated = replace(aghe("update"), quality=apart(f1))
    warm = replace(start_without(0, "rebuilt"), quality=apart(f1))
    del os.environ["AGHE_CACHE"]
    rebuilds = {"building the other 99% from nothing": cold, "a rebuild with every backbone vector cached": warm}
    compare("update with 1% new films", updated, rebuilds)

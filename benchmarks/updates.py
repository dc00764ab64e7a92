"""`aghe add` and `aghe update` on imdb with posters and plots, against embedding everything again."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, compare, timed
from sklearn.svm import SVC

from aghe import Project

table = pd.read_csv(DATA / "movies" / "movie_metadata.csv", dtype=str, keep_default_na=False)
films = table.movie_imdb_link.str.extract(r"(tt\d+)")[0]
luck = films.map(dict(zip(films.unique(), np.random.default_rng(0).random(films.nunique()), strict=True)))


def aghe(*arguments: str) -> float:
    return timed(lambda: subprocess.run([sys.executable, "-m", "aghe", *arguments], check=True, capture_output=True))[0]


def start_without(share: float, workspace: str) -> None:
    table[luck >= share].to_csv("movie_metadata.csv", index=False)
    aghe("build-graph", "imdb", "--data", ".", "-w", workspace)
    aghe("embed")


def f1_on_new(share: float) -> float:
    project = Project.open()
    vectors, movies = project.embed()["movie"], project.graph.nodes["movie"]
    new, known = np.isin(movies.ids.to_pylist(), films[luck < share]), movies.labels.known
    model = SVC().fit(vectors[known & ~new], movies.labels.values[known & ~new])
    return 100 * model.score(vectors[known & new], movies.labels.values[known & new])


def f1() -> float:
    return 100 * Project.open().evaluate()["results"][0]["micro_f1"]


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for name in ("posters", "plots.csv"):
        Path(name).symlink_to(DATA.absolute() / "movies" / name)

    start_without(0.2, "added")
    table[luck < 0.2].to_csv("new.csv", index=False)
    aghe("add", "new.csv")
    added = f1_on_new(0.2)
    aghe("embed", "--fresh")
    print(f"Micro-F1 on a fifth of the films: added {added:.2f}, transductive {f1_on_new(0.2):.2f}", flush=True)

    start_without(0.01, "updated")
    table.to_csv("movie_metadata.csv", index=False)
    seconds, updated = aghe("update"), f1()
    rebuild = aghe("build-graph", "imdb", "--data", ".", "-w", "rebuilt") + aghe("embed")
    compare("update with 1% new films", seconds, "a rebuild", rebuild, f"Micro-F1 {updated:.2f} against {f1():.2f}")

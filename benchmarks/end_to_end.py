"""`aghe run imdb-paper` with an empty cache and workspace, against a plain script. The model is on disk for both."""

import json
import os
from dataclasses import replace
from pathlib import Path

from common import DATA, aghe, compare, python

SIZES = ["small"]


def main(large: bool) -> None:
    os.environ["AGHE_CACHE"] = str(Path("cache").absolute())
    ours = aghe("run", "imdb-paper", "--data", DATA / "movies")
    del os.environ["AGHE_CACHE"]
    f1 = json.loads(Path("artifacts/imdb-paper/evaluation.json").read_text())["results"][0]["micro_f1"]
    peer = python(Path(__file__).with_name("plain_script.py"), DATA / "movies" / "movie_metadata.csv")
    peer = replace(peer, quality=Path("output.txt").read_text().splitlines()[-1])
    compare("aghe run imdb-paper", replace(ours, quality=f"Micro-F1 {100 * f1:.1f}"), {"a plain script": peer})

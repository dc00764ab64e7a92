"""`aghe run imdb-paper` with an empty cache and workspace, against a plain script. The model is on disk for both."""

import json
from dataclasses import replace
from pathlib import Path

from common import DATA, OUTPUT, aghe, cache_in, compare, python

SIZES = ["small"]


def main(large: bool) -> None:
    with cache_in("cache"):
        ours = aghe("run", "imdb-paper", "--data", DATA / "movies")
    scores = json.loads(Path("artifacts/imdb-paper/evaluation.json").read_text())
    ours = replace(ours, quality=f"Micro-F1 {100 * scores['results'][0]['micro_f1']:.1f}")

    peer = python(Path(__file__).with_name("plain_script.py"), DATA / "movies" / "movie_metadata.csv")
    peer = replace(peer, quality=OUTPUT.read_text().splitlines()[-1])
    compare("aghe run imdb-paper", ours, {"a plain script": peer})

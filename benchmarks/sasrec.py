"""How long RecTools' SASRec takes to reach its best NDCG@10 on Beauty, and aghe to pass it.

RECTOOLS_PYTHON names the interpreter of an environment with `rectools[torch]`: `make .venv-rectools/installed`.
"""

import json
import os
import subprocess
from pathlib import Path

import pandas as pd
from common import DATA, OUTPUT, Run
from quick_fit import race, scored
from recommend import pairs, published

SIZES = ("large",)
RECTOOLS_PYTHON = os.environ.get("RECTOOLS_PYTHON", Path(__file__).parents[1] / ".venv-rectools" / "bin" / "python")
SECONDS = 360  # Of training. It is at its best within half of that.
# As the eSASRec paper chose for Beauty, but for the last three. Its histories of 50 and its 256 negatives make a pass
# about ten times as long on a CPU, and Beauty's histories are mostly shorter than 10.
SETTINGS = {
    "n_factors": 64,
    "n_blocks": 1,
    "n_heads": 1,
    "dropout_rate": 0.2,
    "loss": "sampled_softmax",
    "session_max_len": 10,
    "n_negatives": 128,
    "lr": 0.002,
}


def sasrec() -> tuple[Run, Run, int]:
    """Its runs on the validation and the test part, after the number of passes that is best on the former."""
    script = Path(__file__).with_name("rectools_peer.py")
    arguments = [RECTOOLS_PYTHON, script, DATA / "benchmarks" / "beauty", json.dumps(SETTINGS), str(SECONDS)]
    with OUTPUT.open("w") as output:
        subprocess.run(arguments, stdout=output, stderr=output, check=True)
    seconds = pd.read_csv("checks.csv", index_col="passes").seconds

    def run_after(passes: int, part: str) -> Run:
        return scored(seconds[passes], pairs(pd.read_csv(f"{part}-{passes}.csv")), published("beauty", part))

    curve = {passes: run_after(passes, "validation") for passes in seconds.index}
    for passes, run in curve.items():
        print(f"SASRec on the validation part, after {passes} passes: {run}", flush=True)
    best = max(curve, key=lambda passes: curve[passes].score)
    return curve[best], run_after(best, "test"), best


def main(large: bool) -> None:
    validation, test, passes = sasrec()
    race("beauty", {f"SASRec, {passes} passes": test}, validation.score, [{"encoder": "sequence"}])

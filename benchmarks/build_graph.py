"""`aghe build-graph` on ten million interaction rows, against a careful pandas script. Each is a fresh process."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import clicks, compare, peak_gb, timed

RECIPE = """
name = "clicks"
tables.clicks.path = "clicks.csv"

[edges.rated]
table = "clicks"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
weight = "stars"
time = "time"
"""
PANDAS = """
import pandas as pd
rows = pd.read_csv("clicks.csv", engine="pyarrow", dtype={"user": "str", "item": "str"}, keep_default_na=False)
for name in ("user", "item"):
    codes, ids = pd.factorize(rows[name].str.strip())
    rows[name] = codes.astype("int32")
    ids.to_frame(index=False, name="id").to_parquet(f"{name}.parquet")
assert (rows.stars >= 0).all()
rows.drop_duplicates().to_parquet("edges.parquet")
"""


def write_clicks(rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    ids = [
        pc.binary_join_element_wise(letter, pa.array(numbers).cast(pa.string()), "")
        for letter, numbers in zip("ui", clicks(rows // 20, 100_000, rows), strict=True)
    ]
    rng = np.random.default_rng(1)
    table = pa.table(
        [*ids, rng.integers(1, 6, rows), rng.integers(1.5e9, 1.7e9, rows)], ["user", "item", "stars", "time"]
    )
    pyarrow.csv.write_csv(table, "clicks.csv", pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_clicks(10_000_000)
        Path("aghe.toml").write_text(RECIPE)
        seconds, _ = timed(lambda: subprocess.run([sys.executable, "-m", "aghe", "build-graph"], check=True))
        memory = peak_gb(resource.RUSAGE_CHILDREN)
        peer_seconds, _ = timed(lambda: subprocess.run([sys.executable, "-c", PANDAS], check=True))
        compare("build-graph", seconds, "pandas", peer_seconds, f"aghe's peak: {memory:.2f} GB")

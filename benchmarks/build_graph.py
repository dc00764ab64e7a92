"""`aghe build-graph` on interaction rows, against a careful pandas script."""

from pathlib import Path

from common import aghe, apart, compare, python
from generated import links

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

    users, items = links(rows // 20, 100_000, rows, groups=500)
    rng = np.random.default_rng(1)
    columns = {
        "user": pc.binary_join_element_wise("u", pa.array(users).cast(pa.string()), ""),
        "item": pc.binary_join_element_wise("i", pa.array(items).cast(pa.string()), ""),
        "stars": rng.integers(1, 6, rows),
        "time": rng.integers(1.5e9, 1.7e9, rows),
    }
    unquoted = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.table(columns), "clicks.csv", unquoted)


def main(large: bool) -> None:
    rows = 10_000_000 if large else 100_000
    apart(write_clicks, rows)
    Path("aghe.toml").write_text(RECIPE)
    compare(f"build-graph on {rows:,} rows", aghe("build-graph"), {"pandas": python("-c", PANDAS)})

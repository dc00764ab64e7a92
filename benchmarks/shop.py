"""A generated shop, fitted and recommended to, and the dot product's lists against implicit's `recommend`.

Large has a million users, 300,000 items and 40 million clicks. Small has a tenth of each.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from common import Run, aghe, apart, compare
from generated import links
from implicit_peer import recommend_with_implicit

RECIPE = """
name = "shop"
tables.clicks.path = "clicks.parquet"
recommend.relation = "clicked"

[edges.clicked]
table = "clicks"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
time = "time"
"""
PEER_USERS = 20_000
IMPLICIT_FACTORS = 100  # Its default.


def write_shop(users: int, items: int, clicks: int) -> None:
    user, item = links(users, items, clicks, groups=500)
    seconds = 1_600_000_000 + np.arange(clicks)
    pd.DataFrame({"user": user, "item": item, "time": seconds}).to_parquet("clicks.parquet")
    Path("aghe.toml").write_text(RECIPE)


def implicit(width: int | None) -> Run:
    """On the first `width` dimensions of aghe's vectors, for a sample of users. It reads and writes no file."""
    from scipy.sparse import csr_matrix

    from aghe import Project

    project = Project.open()
    vectors = project.embed("retrieval")
    users = vectors["user"][:, :width]
    items = vectors["item"][:, :width]
    clicks = project.graph.edges["clicked"]
    seen = csr_matrix((np.ones(len(clicks), np.float32), (clicks.source, clicks.target)), (len(users), len(items)))
    sample = np.random.default_rng(0).choice(len(users), PEER_USERS, replace=False)
    seconds, _ = recommend_with_implicit(users[sample], items, seen[sample], 10)
    return Run(seconds, f"{items.shape[1]} dimensions", share=PEER_USERS / len(users))


def main(large: bool) -> None:
    scale = 10 if large else 1
    users = 100_000 * scale
    items = 30_000 * scale
    apart(write_shop, users, items, 4_000_000 * scale)
    print(f"A shop of {users:,} users and {items:,} items")

    compare("build-graph", aghe("build-graph"))
    compare("Fitting the vectors", aghe("embed", "--composition", "retrieval"))
    compare("Fitting the index and the ranker", aghe("recommend", "0"))
    compare("recommend --all", aghe("recommend", "--all", "--out", "all.parquet"))

    ours = aghe("recommend", "--all", "--out", "all.parquet", "--set", "recommend.rerank=false")
    peers = {"implicit": apart(implicit, None), "implicit at its default width": apart(implicit, IMPLICIT_FACTORS)}
    compare("recommend --all with rerank = false", ours, peers)

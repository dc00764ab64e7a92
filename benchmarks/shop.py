"""A generated shop of 300,000 items and 40 million clicks, fitted and evaluated; and a warm `similar`."""

import numpy as np
import pandas as pd
from common import Run, apart, compare, timed
from generated import links

ENDS = {end: {"type": name, "column": name} for end, name in (("source", "user"), ("target", "item"))}
RECIPE = {
    "name": "shop",
    "tables": {"clicks": {"path": "clicks.parquet"}},
    "edges": {"clicked": {"table": "clicks", "time": "time", **ENDS}},
    "recommend": {"relation": "clicked", "evaluated_users": 500},
}


def warm_similar() -> Run:
    from aghe import Project

    vectors = pd.DataFrame({"vector": list(np.random.default_rng(0).standard_normal((100_000, 256), np.float32))})
    recipe = {"name": "items", "nodes": {"item": {"table": "items", "vectors": "vector"}}}
    project = Project.build(recipe, frames={"items": vectors})
    project.similar(0)
    times = [timed(lambda item=item: project.similar(item))[0] for item in range(1, 101)]
    return Run(sum(times), f"median {1000 * np.median(times):.1f} ms")


def write_clicks(items: int) -> None:
    user, item = links(items * 10 // 3, items, items * 400 // 3, groups=500)
    pd.DataFrame({"user": user, "item": item, "time": 1_600_000_000 + np.arange(len(user))}).to_parquet(
        "clicks.parquet"
    )


def fit_and_evaluate() -> Run:
    from aghe import Project

    seconds, report = timed(lambda: Project.build(RECIPE).evaluate(task="link"))
    return Run(seconds, "NDCG@10: " + ", ".join(f"{row['model']} {row['ndcg']:.4f}" for row in report["results"]))


def main(large: bool) -> None:
    if not large:
        compare("100 warm calls of similar on 100,000 items", apart(warm_similar))
    apart(write_clicks, items := 300_000 if large else 15_000)
    compare(f"A shop of {items:,} items and {items * 400 // 3:,} clicks", apart(fit_and_evaluate))

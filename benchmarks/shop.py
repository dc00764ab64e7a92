"""A generated shop of 300,000 items and 40 million clicks, fitted and evaluated; and a warm `similar`."""

import sys
import tempfile

import numpy as np
import pandas as pd
from common import clicks, peak_gb, timed

from aghe import Project, Runtime

scale = float(sys.argv[1]) if sys.argv[1:] else 1
with tempfile.TemporaryDirectory() as folder:
    vectors = pd.DataFrame({"vector": list(np.random.default_rng(0).normal(size=(100_000, 256)).astype(np.float32))})
    recipe = {"name": "items", "nodes": {"item": {"table": "items", "vectors": "vector"}}}
    project = Project.build(recipe, frames={"items": vectors}, workspace=f"{folder}/items")
    project.similar(0)
    times = [timed(lambda item=item: project.similar(item))[0] for item in range(1, 101)]
    print(f"A warm similar on 100,000 items: median {1000 * np.median(times):.1f} ms", flush=True)
    del project, vectors

    users, items = clicks(int(1_000_000 * scale), int(300_000 * scale), int(40_000_000 * scale))
    pd.DataFrame({"user": users, "item": items, "time": 1_600_000_000 + np.arange(len(users))}).to_parquet(
        f"{folder}/clicks.parquet"
    )
    del users, items
    ends = {end: {"type": name, "column": name} for end, name in (("source", "user"), ("target", "item"))}
    recipe = {
        "name": "shop",
        "tables": {"clicks": {"path": "clicks.parquet"}},
        "edges": {"clicked": {"table": "clicks", "time": "time", **ends}},
        "recommend": {"relation": "clicked", "evaluated_users": 500},
    }
    seconds, project = timed(
        lambda: Project.build(recipe, data=folder, workspace=f"{folder}/shop", runtime=Runtime(show_progress=True))
    )
    print(f"Built {project.summary()['nodes']} in {seconds:.0f} s", flush=True)
    seconds, report = timed(lambda: project.evaluate(task="link"))
    print(f"Fitted and evaluated in {seconds:.0f} s; peak {peak_gb():.1f} GB")
    print({row["model"]: round(row["ndcg"], 4) for row in report["results"]})

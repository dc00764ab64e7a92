import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import build, pairs

import aghe
from aghe.graph.graph import Graph


@dataclass
class Inferred:
    report: dict
    recipe: dict
    graph: Graph

    @property
    def log(self):
        return self.recipe["edges"][self.recipe["recommend"]["relation"]]

    @property
    def links(self):
        return set(pairs(self.graph, self.recipe["recommend"]["relation"]))

    @property
    def items(self):
        return self.graph.nodes[self.log["target"]["type"]]

    @property
    def said(self):
        return "\n".join([*self.report["notes"], *self.report["unsure"]])


@pytest.fixture
def infer():
    """Write the frames or texts, run `init` on them, and build its recipe. Frames in .dat files get no header."""

    def run(tables, **options):
        for name, table in tables.items():
            if isinstance(table, str | bytes):
                Path(name).write_bytes(table if isinstance(table, bytes) else table.encode())
            elif name.endswith(".jsonl"):
                table.to_json(name, orient="records", lines=True)
            else:
                table.to_csv(name, index=False, header=not name.endswith(".dat"), sep="," if ".csv" in name else "\t")
        report = aghe.init(list(tables), overwrite=True, **options)
        text = Path("aghe.toml").read_text(encoding="utf-8")
        return Inferred(report, tomllib.loads(text), build(text)[0])

    return run


@pytest.fixture
def items():
    titles = [
        f"{one} {other}"
        for one in ("Oak", "Tin", "Silk", "Clay", "Wool")
        for other in ("lamp", "rug", "cup", "box", "fan", "hat")
    ]
    return pd.DataFrame({"product_id": [f"p{n:02}" for n in range(30)], "title": titles})


@pytest.fixture
def log(items):
    """40 users with six items each, three on each of two days."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user:02}", item, f"2024-03-{1 + user % 14 + 14 * (number // 3):02}")
        for user in range(40)
        for number, item in enumerate(rng.choice(items.product_id, 6, replace=False))
    ]
    return pd.DataFrame(rows, columns=["user_id", "product_id", "date"])

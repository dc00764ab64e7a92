"""Synthetic inputs of any size, with power-law degrees and planted groups."""

from pathlib import Path

import numpy as np
import pandas as pd

VENUES = 349
PAPERS_RECIPE = """
name = "papers"
tables.papers.path = "papers.parquet"
tables.writes.path = "writes.parquet"
tables.cites.path = "cites.parquet"
tables.about.path = "about.parquet"
tables.works_at.path = "works_at.parquet"

[nodes.paper]
table = "papers"
id = "paper"
label = "venue"
vectors = { path = "features.npy", ids = "ids.txt" }
"""
EDGES_RECIPE = """
[edges.{name}]
table = "{name}"
source = {{ type = "{source_type}", column = "source" }}
target = {{ type = "{target_type}", column = "target" }}
"""
RELATIONS = {
    "writes": ("author", "paper", 7_150_000),
    "cites": ("paper", "paper", 5_420_000),
    "about": ("paper", "field", 7_500_000),
    "works_at": ("author", "institution", 1_040_000),
}
NODES = {"paper": 740_000, "author": 1_190_000, "field": 60_000, "institution": 8_700}


def links(sources: int, targets: int, count: int, groups: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The source and target of `count` links.

    Every source has a link. Four in five stay within the source's group, which is its number modulo `groups`.
    """
    rng = np.random.default_rng(seed)
    source = (sources * rng.random(count) ** 1.5).astype(np.int32)
    source[:sources] = rng.permutation(sources)[:count]
    group = np.where(rng.random(count) < 0.8, source % groups, rng.integers(groups, size=count))
    rank_in_group = (max(1, targets // groups) * rng.random(count) ** 3).astype(np.int32)
    target = rank_in_group * groups + group
    return source, (target % targets).astype(np.int32)


def write_papers(scale: float, folder: Path = Path()) -> Path:
    """At scale 1, the shape of ogbn-mag: 2 million nodes, 21 million edges, 128 features and 349 classes."""
    sizes = {name: int(count * scale) for name, count in NODES.items()}
    papers = np.arange(sizes["paper"])
    venues = papers % VENUES
    folder.mkdir(exist_ok=True)
    pd.DataFrame({"paper": papers, "venue": venues}).to_parquet(folder / "papers.parquet")

    rng = np.random.default_rng(0)
    centres = 0.2 * rng.standard_normal((VENUES, 128), np.float32)
    np.save(folder / "features.npy", centres[venues] + rng.standard_normal((len(papers), 128), np.float32))
    (folder / "ids.txt").write_text("\n".join(map(str, papers)))

    recipe = PAPERS_RECIPE
    for seed, (name, (source_type, target_type, count)) in enumerate(RELATIONS.items()):
        source, target = links(sizes[source_type], sizes[target_type], int(count * scale), VENUES, seed)
        if name == "about":  # Three hubs, each on a third of the papers.
            target[: len(papers)] = rng.integers(3, size=len(papers))
        pd.DataFrame({"source": source, "target": target}).to_parquet(folder / f"{name}.parquet")
        recipe += EDGES_RECIPE.format(name=name, source_type=source_type, target_type=target_type)
    (folder / "aghe.toml").write_text(recipe)
    return folder / "aghe.toml"

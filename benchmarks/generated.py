"""Synthetic inputs of any size, with power-law degrees and planted groups."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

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

CATEGORIES = 20
WORDS = 10_000
CATALOGUE_RECIPE = """
name = "catalogue"
tables.products.path = "products.csv"
tables.clicks.path = "clicks_*.csv"
text.encoder = "tfidf"
image.encoder = "pixels"
recommend.relation = "clicked"

[nodes.product]
table = "products"
id = "product"
name = "title"
text = ["title", "description"]
image = "photos/{product}.png"
numbers = ["price"]
label = "category"

[edges.made_by]
table = "products"
source = { type = "product", column = "product" }
target = { type = "brand", column = "brand" }

[edges.clicked]
table = "clicks"
source = { type = "user", column = "user" }
target = { type = "product", column = "product" }
time = "time"
"""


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


def write_catalogue(items: int) -> None:
    """A shop's products, with text and a small photo each, and four clicks to a product by a fifth as many users.

    `new.csv` has one more product, and `later.csv` the last hundredth of the clicks.
    """
    rng = np.random.default_rng(0)
    products = _products(items + 1, rng)
    products.loc[items, "product"] = "new"
    products[:items].to_csv("products.csv", index=False)
    products[items:].to_csv("new.csv", index=False)
    _write_photos(products["product"], rng)

    user, item = links(items // 5, items, 4 * items, CATEGORIES)
    clicks = pd.DataFrame({"user": np.char.add("u", user.astype(str)), "product": np.char.add("p", item.astype(str))})
    clicks = clicks.sample(frac=1, random_state=0)
    clicks["time"] = pd.date_range("2024-01-01", "2024-12-31", len(clicks)).floor("s")
    clicks[: -len(clicks) // 100].to_csv("clicks_1.csv", index=False)
    clicks[-len(clicks) // 100 :].to_csv("later.csv", index=False)
    Path("aghe.toml").write_text(CATALOGUE_RECIPE)


def _products(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """A product's category is its number modulo CATEGORIES. Its words and its brand hint at it."""
    numbers = np.arange(count)
    categories = numbers % CATEGORIES
    words = np.char.add("w", _hints(categories, WORDS, 24, 0.1, rng).astype(str)).tolist()
    brands = _hints(categories, count // 10, 1, 0.5, rng)[:, 0]
    columns = {
        "product": [f"p{number}" for number in numbers],
        "title": [" ".join(row[:4]) for row in words],
        "description": [" ".join(row[4:]) for row in words],
        "brand": [f"b{brand}" for brand in brands],
        "price": rng.lognormal(3, 0.6, count).round(2),
        "category": [f"c{category}" if number % 7 else "" for number, category in enumerate(categories)],
    }
    return pd.DataFrame(columns)


def _hints(categories: np.ndarray, values: int, draws: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """(products, draws): numbers below `values`, low ones most often. That `share` is of the product's category."""
    shape = (len(categories), draws)
    groups = np.where(rng.random(shape) < share, categories[:, None], rng.integers(CATEGORIES, size=shape))
    ranks = (values // CATEGORIES * rng.random(shape) ** 3).astype(int)
    return ranks * CATEGORIES + groups


def _write_photos(ids: pd.Series, rng: np.random.Generator) -> None:
    Path("photos").mkdir()
    colours = rng.integers(64, 192, (CATEGORIES, 3))
    for number, product in enumerate(ids):
        pixels = colours[number % CATEGORIES] + rng.integers(-32, 32, 3) + rng.integers(-32, 32, (16, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{product}.png")

"""A small shop on disk, and what its user sees of it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import cli, picture

WORDS = [["kettle", "pan", "ladle", "whisk"], ["rake", "hose", "spade", "seeds"], ["banjo", "drum", "flute", "cello"]]
RECIPE = """\
name = "shop"
tables.items.path = "items.csv"
tables.orders.path = "orders.csv"
text = { encoder = "tfidf", dim = 6, autoencoder = false }
image = { encoder = "pixels", dim = 4 }
metapath = { dim = 8, walks_per_node = 2 }
full.dim = 8

[nodes.item]
table = "items"
id = "id"
name = "title"
text = ["title"]
numbers = ["price"]
label = "kind"
%s

[edges.made_by]
table = "items"
source = { type = "item" }
target = { type = "brand", column = "brand" }

[edges.bought]
table = "orders"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
"""


def item(number, id=None):
    words = WORDS[number % 3]
    title = f"{words[number % 4]} {words[number // 3 % 4]}"
    return {
        "id": id or f"p{number}",
        "title": title,
        "brand": f"b{number % 6}",
        "price": 5 + number,
        "kind": f"k{number % 3}",
    }


def items(numbers):
    return pd.DataFrame(map(item, numbers))


def write_shop(folder=Path(), count=36, photos=False):
    folder.mkdir(parents=True, exist_ok=True)
    items(range(count)).to_csv(folder / "items.csv", index=False)
    rng = np.random.default_rng(0)
    orders = [
        (f"u{user}", f"p{user % 3 + 3 * n}") for user in range(18) for n in rng.choice(count // 3, 4, replace=False)
    ]
    pd.DataFrame(orders, columns=["user", "item"]).to_csv(folder / "orders.csv", index=False)
    if photos:
        (folder / "photos").mkdir()
        for number in range(count):
            (folder / "photos" / f"p{number}.png").write_bytes(picture(number, (8, 8)))
    (folder / "aghe.toml").write_text(RECIPE % ('image = "photos/{id}.png"' if photos else ""))


def edit(path, change):
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False)


def append(path, rows):
    edit(path, lambda table: pd.concat([table, rows.astype(str)]))


def exported(*options):
    """The items' table by id, and the space's id."""
    cli("export", "--out", "out", *options)
    return pd.read_parquet("out/nodes/item.parquet").set_index("id"), json.loads(Path("out/manifest.json").read_text())[
        "space"
    ]


def mean_cosine(before, after):
    shared = before.index.intersection(after.index)
    return (np.stack(before.embedding[shared]) * np.stack(after.embedding[shared])).sum(axis=1).mean()

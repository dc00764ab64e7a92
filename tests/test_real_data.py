"""Slow checks on real data: make test-real. Counts are confirmed with pandas alone."""

import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import aghe

pytestmark = pytest.mark.real_data


def f1(project, composition):
    return project.evaluate(composition)["results"][0]["micro_f1"]


def test_imdb_paper_is_magnns_graph(real_data):
    project = aghe.Project.build("imdb-paper", data=real_data / "movies")
    summary = project.summary()
    assert summary["nodes"] == {"movie": 4278, "director": 2081, "actor": 5257}
    assert summary["edges"] == {"directed_by": 4278, "stars": 12828}
    assert summary["labels"]["movie"] == {"Action": 1135, "Comedy": 1584, "Drama": 1559}
    assert f1(project, "agg+metapath") >= 0.70


def test_imdb_with_posters_and_plots(real_data):
    project = aghe.Project.build("imdb", data=real_data / "movies")
    assert project.summary()["nodes"]["movie"] == 4919
    assert f1(project, "full") >= 0.81


def test_a_cropped_and_recompressed_poster_finds_its_film(real_data):
    """Each side loses up to 15%, and the rest is saved as a JPEG of quality 40 to 80."""
    project = aghe.Project.build("imdb", data=real_data / "movies")
    posters = {path.stem: path for path in (real_data / "movies" / "posters").iterdir()}
    films = [film for film in project.graph.nodes["movie"].ids.to_pylist() if film in posters]
    rng = np.random.default_rng(0)
    found = 0
    for film in rng.choice(films, 500, replace=False):
        poster = Image.open(posters[film]).convert("RGB")
        lost = rng.uniform(0, 0.15, 4) * (poster.size * 2)
        photo = io.BytesIO()
        ImageOps.crop(poster, tuple(map(int, lost))).save(photo, "JPEG", quality=int(rng.integers(40, 81)))
        found += project.search(image=photo.getvalue(), k=1)["target"][0] == film
    print(f"{found} of 500 found first")
    assert found >= 475


def test_movielens_recommendations(real_data):
    rows = aghe.Project.build("movielens", data=real_data / "movies").evaluate(task="link")["results"]
    ndcg = {row["model"]: row["ndcg"] for row in rows}
    assert ndcg["aghe"] >= 0.165 and ndcg["popularity"] == pytest.approx(0.085, abs=0.001)


def links(table, source, target, split=None):
    cells = table[target].str.split(split) if split else table[target]
    pairs = pd.DataFrame({"source": table[source], "target": cells}).explode("target").dropna()
    pairs = pairs.assign(target=pairs.target.str.strip()).drop_duplicates()
    return pairs[pairs.target != ""]


def counts(*files, **options):
    report = aghe.init(list(files), **options)
    return report["nodes"], report["edges"]


def test_init_on_imdb_top_1000(real_data):
    table = pd.read_csv(path := real_data / "samples/imdb_top_1000.csv").reset_index()
    stars, genres = (
        links(table.melt("index", [f"Star{n}" for n in range(1, 5)]), "index", "value"),
        links(table, "index", "Genre", ","),
    )
    assert counts(path) == (
        {
            "item": 1000,
            "star": stars.target.nunique(),
            "genre": genres.target.nunique(),
            "director": table.Director.nunique(),
        },
        {"star": len(stars), "genre": len(genres), "director": 1000},
    )


def test_init_on_goodbooks(real_data):
    authors = links(pd.read_csv(path := real_data / "samples/goodbooks.csv"), "book_id", "authors", ",")
    assert counts(path) == ({"book": 10_000, "author": authors.target.nunique()}, {"authors": len(authors)})


def test_init_on_imdbs_dump(real_data):
    folder = real_data / "samples/imdb-tsv"
    people, titles, roles = (
        pd.read_csv(path, sep="\t", na_values="\\N", quoting=3) for path in sorted(folder.iterdir())
    )
    known_for, nodes_and_edges = links(people, "nconst", "knownForTitles", ","), counts(folder)
    assert (nodes_and_edges[0]["person"], nodes_and_edges[0]["title"]) == (len(people), len(titles))
    assert nodes_and_edges[1] == {
        "title_principals": roles.drop(columns="ordering").drop_duplicates().nconst.isin(people.nconst).sum(),
        "primary_profession": len(links(people, "nconst", "primaryProfession", ",")),
        "known_for_titles": known_for.target.isin(titles.tconst).sum(),
        "genres": len(links(titles, "tconst", "genres", ",")),
    }


def test_init_on_amazon_magazines(real_data):
    folder = real_data / "samples/amazon-magazines"
    reviews, items = (pd.read_json(path, lines=True, dtype=False) for path in sorted(folder.iterdir()))
    nodes, edges = counts(folder)
    assert (nodes["subscription"], nodes["reviewer"]) == (items.asin.nunique(), reviews.reviewerID.nunique())
    assert edges["magazine_subscriptions_5"] == len(
        reviews[reviews.asin.isin(items.asin)].astype(str).drop_duplicates()
    )
    assert [edges["category"], edges["brand"]] == [len(links(items, "asin", name)) for name in ("category", "brand")]
    assert edges["also_buy"] == links(items, "asin", "also_buy").target.isin(items.asin).sum()


def test_init_on_movielens(real_data):
    folder = real_data / "movies/ml-latest-small"
    movies, ratings, tags = (pd.read_csv(folder / f"{name}.csv") for name in ("movies", "ratings", "tags"))
    genres = links(movies, "movieId", "genres", "|")
    assert counts(folder) == (
        {"movie": len(movies), "user": ratings.userId.nunique(), "genre": genres.target.nunique()},
        {"ratings": len(ratings), "tags": len(tags), "genres": len(genres)},
    )


def test_init_on_lastfm(real_data):
    plays, friends = (pd.read_csv(real_data / f"lastfm/user_{name}.dat", sep="\t") for name in ("artists", "friends"))
    assert counts(real_data / "lastfm") == (
        {"artist": plays.artistID.nunique(), "user": plays.userID.nunique()},
        {"user_artists": len(plays), "user_friends": len(friends)},
    )


def test_init_on_a_shops_raw_invoices(real_data):
    lines = pd.read_csv(path := real_data / "retail/online-retail.csv.gz", dtype={"CustomerID": str})
    report = aghe.init(path)
    columns = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate", "weight": "Quantity"}
    assert report["recommend"]["columns"] == columns and not report["unsure"]
    graph = aghe.Project.build("aghe.toml").graph
    items, edges = graph.nodes["item"], graph.edges["online_retail"]
    names = dict(zip(items.ids.to_pylist(), items.names.to_pylist(), strict=True))
    assert names["85123A"] == "WHITE HANGING HEART T-LIGHT HOLDER" and all(names[code] != code for code in names)
    assert not names.keys() & {"POST", "DOT", "M", "D", "C2", "BANK CHARGES", "AMAZONFEE", "CRUK"}
    products = lines[lines.CustomerID.notna() & lines.StockCode.str.match(r"\d{5}")]
    assert set(products.StockCode) - names.keys() == {"23444", "23574"}  # Carriage and packing.
    assert (edges.weight[graph.liked("online_retail")] > 0).all()


TRAIN = """
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import BPR
from recbole.trainer import Trainer
config = Config("BPR", "demo", ["demo.yaml"], {"epochs": 1, "use_gpu": False, "show_progress": False})
dataset = create_dataset(config)
vectors = dataset.get_preload_weight("iid")
train, valid, test = data_preparation(config, dataset)
trainer = Trainer(config, BPR(config, train.dataset))
trainer.fit(train, valid)
print(len(train.dataset), vectors.shape[1], round(vectors[dataset.token2id("item_id", "7"), 0], 5), "ndcg@10" in trainer.evaluate(test))
"""


def test_recbole_trains_on_the_export(catalogue):
    if not (python := os.environ.get("RECBOLE_PYTHON")):
        pytest.skip("RecBole needs an environment of its own: make test-recbole")
    aghe.Project.build(catalogue).export("recbole", out="out")
    first = float(Path("out/demo/demo.itememb").read_text().splitlines()[8].split()[1])
    assert subprocess.check_output([python, "-c", TRAIN], cwd="out", text=True).split()[-4:] == [
        "480",
        "256",
        str(round(first, 5)),
        "True",
    ]

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import cli, cli_json, write_files

from aghe import AgheError, Project
from aghe.compose.retrieval.trainer import Trainer
from aghe.evaluate.link_baselines import baselines, tune_ease
from aghe.recommend import loading
from aghe.recommend.loading import RecommenderParts
from aghe.recommend.service import RecommendationService, Request
from aghe.recommend.splits import LinkSplit

RECIPE = """
name = "shop"
tables = { items.path = "items.csv", buys.path = "buys.csv" }
text.encoder = "tfidf"
retrieval = { dim = 32, max_steps = 40 }
recommend.relation = "bought"
nodes.item = { table = "items", id = "id", name = "title", text = "blurb", numbers = ["sales", "mystery", "size"] }
edges.made_by = { table = "items", source = { type = "item" }, target = { type = "maker", column = "maker" } }
edges.also_buy = { table = "items", source = { type = "item" }, target = { type = "item", column = "also" } }
[edges.bought]
table = "buys"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
time = "time"
"""


@pytest.fixture
def shop():
    """Four tastes. An item's id tells its taste, as do its words and its maker. Nobody has bought items 140 to 159."""
    rng = np.random.default_rng(0)
    taste, fame = np.arange(160) % 4, rng.lognormal(0, 0.6, 160) * (np.arange(160) < 140)
    buys = []
    for user in range(120):
        chances = fame * np.where(taste == user % 4, 40, 1)
        buys += [(user, item, time) for time, item in enumerate(rng.choice(160, 15, False, chances / chances.sum()))]
    buys = pd.DataFrame(buys, columns=["user", "item", "time"])
    sales = np.bincount(buys.item, minlength=160)
    items = pd.DataFrame(
        {"id": range(160), "title": [f"Thing {n}" for n in range(160)], "sales": sales, "mystery": 2.0 * sales}
    )
    items = items.assign(blurb=[" ".join(f"w{t}x{n}" for n in rng.choice(8, 4)) for t in taste], size=rng.random(160))
    items.assign(maker=taste + 4 * (items.id // 16), also=(items.id + 4) % 160).to_csv("items.csv", index=False)
    buys.to_csv("buys.csv", index=False)
    write_files({"aghe.toml": RECIPE})
    return Project.build(), buys


def taste_of(frame):
    return frame.target.astype(int) % 4


def test_recommendations_follow_taste_and_leave_out_what_a_user_has(shop):
    project, buys = shop
    cli("recommend", "--all", "-k", 5, "--out", "top.csv")
    top = pd.read_csv("top.csv")
    assert list(top.columns) == ["source", "target", "rank", "score"] and len(top) == 600
    assert (top.source % 4 == top.target % 4).mean() > 0.95
    assert top.merge(buys, left_on=["source", "target"], right_on=["user", "item"]).empty
    assert top.groupby("source").score.is_monotonic_decreasing.all()

    one = pd.DataFrame(cli_json("recommend", "user:7", "-k", 5)["results"])
    assert one.target.astype(int).tolist() == top.target[top.source == 7].tolist()
    assert one.reason.str.match(r"(same maker as|often goes with|similar in content to) Thing").all()
    assert len(project.recommend(7, 500)) == 145 and len(project.recommend(7, 500, allow_seen=True)) == 160
    assert "not a ranking" in cli("recommend", "7", "--out", "buys.csv", status=2).stderr


def test_visitors_strangers_and_cold_items(shop):
    project, buys = shop
    visitor = pd.DataFrame(cli_json("recommend", "--history", "1,5,9,nothing")["results"])
    assert (taste_of(visitor) == 1).mean() > 0.8 and not {"1", "5", "9"} & set(visitor.target)
    stranger = project.recommend("nobody", 3)
    assert (
        stranger.popular.all()
        and buys.item.value_counts()[stranger.target.astype(int)].tolist() == buys.item.value_counts()[:3].tolist()
    )

    write_files({"new.txt": "\r\n".join(map(str, range(140, 160)))})
    cold = project.recommend(k=3, among=Path("new.txt"))
    assert cold.target.astype(int).min() >= 140 and (cold.source.astype(int) % 4 == taste_of(cold)).mean() > 0.9


@pytest.mark.parametrize("split", ["time", "date", "last", "random", "cold"])
def test_link_scores_stand_beside_the_baselines(shop, split):
    rows = {row["model"]: row for row in cli_json("evaluate", "--task", "link", "--split", split)["results"]}
    assert set(rows) == {
        "aghe",
        "aghe, vectors alone",
        "popularity",
        "item-kNN",
        "EASE",
        "EASE with recency",
        "TF-IDF profile",
    }
    assert rows["aghe"]["ndcg"] > 2 * rows["popularity"]["ndcg"] and rows["aghe"]["auc"] > 0.8
    assert rows["aghe"]["left_out"] == ["sales", "mystery", "also_buy"]


def test_without_ease_sparse_neighbours_serve(shop):
    rows = {
        row["model"]: row
        for row in Project.open(settings={"recommend.ease_limit": 10}).evaluate(task="link")["results"]
    }
    assert "EASE" not in rows and rows["aghe"]["auc"] > 0.8


def test_changing_the_held_out_links_changes_no_score(shop):
    def scores(workspace):
        with Project.build(workspace=workspace)._tracker.pipeline() as source:
            held = LinkSplit("time").apply(source.graph, RecommenderParts(source).target)
            parts = RecommenderParts(source.without_edges(held.masks))
            lists = pa.concat_tables(RecommendationService(parts).for_everyone(Request(k=160)))
            found = dict(parts.embedding) | {name: lists[name].to_numpy() for name in ("target", "score")}
            for name, baseline in baselines(parts.data, tune_ease(parts.data, 8000, repeats=False), repeats=False):
                found[name] = baseline(parts.data.interactions.histories)
            return held.answers, found

    answers, before = scores("one")
    buys = shop[1].assign(item=np.where(shop[1].time >= 12, 140 + shop[1].time, shop[1].item))
    buys.to_csv("buys.csv", index=False)
    pd.read_csv("items.csv").assign(sales=np.bincount(buys.item, minlength=160)).to_csv("items.csv", index=False)
    changed, after = scores("two")
    assert (answers != changed).nnz > 600
    for name in before:
        np.testing.assert_array_equal(before[name], after[name])


def test_any_relation_can_be_evaluated():
    pairs = [(a, b) for a in range(90) for b in range(90) if a != b and a % 6 == b % 6 and (a + b) % 5]
    edge = {"table": "t", "source": {"type": "person", "column": "a"}, "target": {"type": "person", "column": "b"}}
    recipe = {"name": "x", "edges": {"knows": edge}, "retrieval": {"dim": 32, "max_steps": 40}}
    project = Project.build(recipe, frames={"t": pd.DataFrame(pairs, columns=["a", "b"])})
    assert project.evaluate(task="link", relation="knows")["results"][0]["recall"] > 0.9
    assert "0" not in set(project.recommend(0, 90, relation="knows").target)
    with pytest.raises(AgheError, match="has no times"):
        project.evaluate(task="link", relation="knows", split="time")


def test_similar_and_search(shop):
    project, _ = shop
    near = project.similar("thing 6", 8)
    assert (taste_of(near) == 2).all() and "6" not in set(near.target)
    vectors = project.embed()["item"]
    assert near.score.tolist() == pytest.approx(np.sort(vectors @ vectors[6])[::-1][1:9], abs=1e-5)
    assert project.similar(k=8).query("source == '6'").target.tolist() == near.target.tolist()
    assert (taste_of(project.similar("maker:3", 5, type="item")) == 3).all()
    assert (taste_of(pd.DataFrame(cli_json("search", "W1x2 and w1x5")["results"])) == 1).all()
    for arguments, message in [
        ("similar 6", "item:6 (Thing 6), maker:6"),
        ("similar Thing66", "Did you mean item:66"),
        ("search zzz", "vocabulary"),
    ]:
        assert message in cli(*arguments.split(), status=2).stderr


def test_new_links_do_not_redo_the_tables_of_content_but_new_content_does(shop, monkeypatch):
    project, buys = shop
    project.recommend("0")
    made = []
    for name in ("lookalike_tables", "sharing_tables"):
        make = getattr(loading, name)
        monkeypatch.setattr(loading, name, lambda *given, make=make: made.append(make) or make(*given))

    pd.concat([buys, pd.DataFrame({"user": [0], "item": [150], "time": [15]})]).to_csv("buys.csv", index=False)
    cli("update")
    assert "150" not in set(Project.open().recommend("0", k=100).target) and not made

    items = pd.read_csv("items.csv")
    items.assign(blurb=items.blurb.where(items.id != 3, "w0x1 w0x2")).to_csv("items.csv", index=False)
    cli("update")
    Project.open().recommend("0")
    assert len(made) == 2


def test_a_fit_of_fixed_steps_trains_for_the_ranker_only_when_asked_and_without_its_links(shop, monkeypatch):
    _, buys = shop
    learned_from = []
    train = Trainer.train_unvalidated
    monkeypatch.setattr(Trainer, "choose", None)
    monkeypatch.setattr(
        Trainer,
        "train_unvalidated",
        lambda trainer, links: learned_from.append(len(links.histories.items)) or train(trainer, links),
    )
    cli("embed", "--composition", "retrieval", "--set", "retrieval.steps=15")
    pd.concat([buys, pd.DataFrame({"user": [0], "item": [150], "time": [15]})]).to_csv("buys.csv", index=False)
    cli("update")
    assert learned_from == [len(buys)]
    top = Project.open().recommend(k=5)
    assert len(learned_from) == 2 and learned_from[1] <= len(buys) - buys.user.nunique()
    assert (taste_of(top) == top.source.astype(int) % 4).mean() > 0.9

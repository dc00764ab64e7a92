"""Small logs with planted habits, through the public API."""

import numpy as np
import pandas as pd
import pytest

from aghe import Project, Runtime

START = pd.Timestamp("2024-01-01")


def project_of(log, items=None, users=None, workspace="workspace", **settings):
    ends = {end: {"type": name, "column": name} for end, name in (("source", "user"), ("target", "item"))}
    columns = {name: name for name in ("time", "weight") if name in log}
    recipe = {
        "name": "shop",
        "nodes": {},
        "edges": {"bought": {"table": "log", **ends, **columns}},
        "recommend": {"relation": "bought", **settings},
        "retrieval": {"dim": 16, "max_steps": 30},
    }
    frames = {"log": log}
    for name, frame in (("item", items), ("user", users)):
        if frame is not None:
            frames[name] = frame
            numbers = list(frame.select_dtypes("number").columns.drop("id"))
            categories = list(frame.columns.drop(["id", *numbers]))
            recipe["nodes"][name] = {"table": name, "id": "id", "numbers": numbers, "categories": categories}
    return Project.build(recipe, frames=frames, workspace=workspace)


def tastes(users=100, seed=0):
    """80 items in four groups of twenty. A user takes ten, mostly of the group `user % 4`, on days of their own."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        chances = np.where(np.arange(80) // 20 == user % 4, 20.0, 1.0)
        items = rng.choice(80, 10, replace=False, p=chances / chances.sum())
        rows += [
            (user, item, START + pd.Timedelta(days=day))
            for item, day in zip(items, rng.choice(90, 10, False), strict=True)
        ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def groups_of(lists):
    return lists.target.astype(int) // 20


def by_model(scores):
    return {row["model"]: row for row in scores["results"]}


def test_staples_come_first_where_users_come_back_for_them():
    rng = np.random.default_rng(0)
    own = [rng.choice(80, 9, replace=False) for _ in range(60)]
    rows = [
        (user, item, START + pd.Timedelta(days=7 * week + user % 7))
        for user, items in enumerate(own)
        for week in range(6)
        for item in (*items[:3], items[3 + week])
    ]
    project = project_of(pd.DataFrame(rows, columns=["user", "item", "time"]))
    lists = project.recommend(k=3).astype({"source": int, "target": int})
    assert np.mean([row.target in own[row.source][:3] for row in lists.itertuples()]) > 0.95
    assert set(project.recommend(0, 3, explain=True).reason) == {"had it before"}

    new = Project.open("workspace", settings={"recommend.repeats": False}).recommend(0, 80)
    assert set(new.target.astype(int)) == set(pd.DataFrame(rows)[1]) - set(own[0])

    scores = by_model(project.evaluate(task="link"))
    assert {"buy again", "recent best-sellers"} <= scores.keys()
    assert scores["aghe"]["ndcg"] > 0.75
    assert scores["aghe"]["slices"]["new to the user"]["ndcg"] < 0.2


def test_random_kits_score_no_better_than_chance_and_are_completed():
    rng = np.random.default_rng(0)
    numbers = rng.permutation(400).reshape(40, 10)
    rows = [
        (user, item, START + pd.Timedelta(days=day))
        for user in range(300)
        for kit, day in zip(rng.choice(40, 3, False), rng.choice(300, 3, False), strict=True)
        for item in numbers[kit]
    ]
    project = project_of(pd.DataFrame(rows, columns=["user", "item", "time"]))
    assert by_model(project.evaluate(task="link"))["aghe"]["ndcg"] < 0.08
    assert set(project.recommend(k=9, history=[numbers[7, 4]]).target.astype(int)) == set(np.delete(numbers[7], 4))
    with_basket = project.recommend(5, 8, history=list(numbers[8, :2]))
    assert set(with_basket.target.astype(int)) == set(numbers[8, 2:])


def test_one_star_is_no_like():
    log = tastes().query("item != 79").assign(weight=5)
    critic = pd.DataFrame({"user": 100, "item": [*range(8), 20, 21, 22], "weight": [1] * 8 + [5] * 3})
    flop = pd.DataFrame({"user": range(60), "item": 79, "weight": 1})
    project = project_of(pd.concat([log.drop(columns="time"), critic, flop]), liked_from=4)
    lists = project.recommend(100, 80)
    assert (groups_of(lists)[:10] == 1).sum() >= 8
    assert not set(lists.target.astype(int)) & set(critic.item)
    assert "79" not in set(project.recommend("nobody", 70).target)


def test_new_users_are_served_by_their_columns_only_where_those_predict():
    users = pd.DataFrame({"id": range(104)})
    telling = project_of(tastes(), users=users.assign(interest=np.array(list("abcd"))[users.id % 4]))
    lists = telling.recommend([100, 101, 102, 103])
    assert not lists.popular.any()
    assert (groups_of(lists) == lists.source.astype(int) % 4).groupby(lists.source).sum().min() >= 8

    idle = project_of(tastes(), users=users.assign(sign=np.array(list("abcd"))[users.id // 26]), workspace="idle")
    assert idle.recommend(100).popular.all()
    assert idle.recommend(100).target.tolist() == idle.recommend("nobody").target.tolist()


def test_histories_and_several_ids_take_the_same_path_as_everyone():
    log = tastes()
    project = project_of(log)
    everyone = project.recommend(k=5)
    several = project.recommend([7, 3], k=5)
    assert several.source.unique().tolist() == ["7", "3"]
    assert several.target[5:].tolist() == everyone.target[everyone.source == "3"].tolist()

    log.assign(user="v" + log.user.astype(str)).set_axis(["source", "target", "time"], axis=1).to_csv(
        "seen.csv", index=False
    )
    visitors = project.recommend(k=5, histories="seen.csv")
    assert visitors.source.tolist() == ("v" + everyone.source).tolist()
    assert visitors.target.tolist() == everyone.target.tolist()


def test_without_the_ranker_the_exported_vectors_give_the_lists():
    log = tastes()
    project = project_of(log, rerank=False)
    vectors = project.embed("retrieval")
    ids = {name: nodes.ids.to_pylist() for name, nodes in project.graph.nodes.items()}
    products = pd.Series(vectors["item"] @ vectors["user"][ids["user"].index("5")], ids["item"])
    best = products.drop(log.item[log.user == 5].astype(str)).nlargest(10)
    lists = project.recommend(5)
    assert lists.target.tolist() == best.index.tolist()
    assert lists.score.tolist() == pytest.approx(best.tolist(), abs=1e-5)


def test_evaluate_scores_the_lists_that_recommend_gives():
    log = tastes(200).sort_values("time")
    is_later = log.time >= "2024-03-10"
    items, users = pd.DataFrame({"id": range(80)}), pd.DataFrame({"id": range(200)})
    reported = by_model(project_of(log, items, users).evaluate(task="link", date="2024-03-10"))["aghe"]

    lists = project_of(log[~is_later], items, users, "earlier").recommend().astype({"source": int, "target": int})
    answers = log[is_later & log.user.isin(log.user[~is_later])]
    hits = lists.merge(answers, left_on=["source", "target"], right_on=["user", "item"])
    ideals = answers.groupby("user").size().map(lambda count: (1 / np.log2(np.arange(count) + 2)).sum())
    ndcgs = (1 / np.log2(hits["rank"] + 1)).groupby(hits.user).sum().reindex(ideals.index, fill_value=0) / ideals
    assert reported["ndcg"] == pytest.approx(ndcgs.mean(), abs=1e-9)
    assert reported["ndcg"] > 0.3


def test_renumbering_moves_no_score_beyond_noise():
    log = tastes(300)
    rng = np.random.default_rng(1)
    renumbered = log.assign(item=rng.permutation(80)[log.item], user=rng.permutation(300)[log.user]).sample(
        frac=1, random_state=0
    )
    first, second = (
        by_model(project_of(own, workspace=name).evaluate(task="link")) for name, own in (("a", log), ("b", renumbered))
    )
    assert first["aghe"]["ndcg"] == pytest.approx(second["aghe"]["ndcg"], abs=0.04)


def test_an_update_places_new_users_and_items_and_fits_nothing(monkeypatch):
    log = tastes()
    items = pd.DataFrame({"id": range(82), "kind": [*np.repeat(list("abcd"), 20), "a", "b"]})
    project = project_of(log, items[:81])
    space = project.embed("retrieval").space
    project.recommend(0)

    monkeypatch.setattr("aghe.compose.retrieval.fit.fit", None)
    monkeypatch.setattr("aghe.recommend.training.fit_ranker", None)
    project = project_of(
        pd.concat([log, pd.DataFrame({"user": 100, "item": [40, 41, 42], "time": log.time.max()})]), items
    )
    assert [embedding.space for embedding in project.update()] == [space]
    assert (groups_of(project.recommend(100)) == 2).sum() >= 8
    assert project.recommend([0, 1], 1, among=[80, 81]).target.tolist() == ["80", "81"]


def test_totals_are_known_by_their_values():
    log = tastes().query("item % 20 < 5 or user % 3 == 0")
    rng = np.random.default_rng(0)
    counts = np.bincount(log.item, minlength=80)
    innocent = {name: rng.integers(5, 90, 80) for name in ("sale_price", "age_rating", "play_time")}
    project = project_of(log, pd.DataFrame({"id": range(80), "x": counts, "y": -counts / 7, **innocent}))
    assert project.embed("retrieval").info["totals"] == ["x", "y"]


def test_a_ray_cluster_gives_the_same_lists(ray):
    project = project_of(tastes(300), pd.DataFrame({"id": range(84), "kind": [*np.repeat(list("abcd"), 20), *"abcd"]}))
    here = project.recommend(max_per={"kind": 4})
    assert len(here) == 3000
    assert groups_of(here[here.target.astype(int) < 80]).groupby(here.source).value_counts().max() == 4
    on_cluster = Project.open("workspace", runtime=Runtime(threads=1, ray="local"))
    pd.testing.assert_frame_equal(on_cluster.recommend(max_per={"kind": 4}), here)
    assert ray.is_initialized()

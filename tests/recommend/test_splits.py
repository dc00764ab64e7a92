from dataclasses import replace

import numpy as np
import pytest
from helpers import graph_of
from hypothesis import given
from hypothesis import strategies as st

from aghe import AgheError
from aghe.graph.graph import Graph
from aghe.recommend.splits import LinkSplit, default_kind, liked_pairs
from aghe.recommend.target import Target, id_hashes, interactions_of
from aghe.recommend.validation import plan

TARGET = Target({"r": 1.0}, "u", "i")
EPOCH = 1.7e9


def timed(graph, **times):
    edges = {
        name: replace(own, time=np.array(times[name], float)) if name in times else own
        for name, own in graph.edges.items()
    }
    return Graph(graph.nodes, edges)


def log_of(users, items, times, shape):
    return timed(graph_of(dict(zip("ui", shape, strict=True)), r=("u", "i", np.column_stack([users, items]))), r=times)


def pair_set(graph, relation):
    edges = graph.edges.get(relation)
    return set(zip(edges.source.tolist(), edges.target.tolist(), strict=True)) if edges else set()


def test_each_split_of_one_history():
    graph = log_of([0] * 6, [11, 10, 9, 2, 1, 0], [5, 5, 5, 2, 2, 2], (1, 12))
    for split in (LinkSplit("time"), LinkSplit("last"), LinkSplit("date", date=5)):
        assert split.apply(graph, TARGET).answers.indices.tolist() == [9, 10, 11]
    cold = LinkSplit("cold").apply(graph, TARGET)
    assert np.flatnonzero(cold.candidates).tolist() == [0, 5, 10]
    assert cold.answers.indices.tolist() == [0, 10]


@given(st.integers(0, 999), st.sampled_from(["time", "date", "last", "random"]), st.booleans())
def test_no_split_cuts_a_basket(seed, kind, at_least_one):
    users, items, days = np.random.default_rng(seed).integers([8, 30, 6], size=(200, 3)).T
    graph = log_of(users, items, EPOCH + days, (8, 30))
    leaves = LinkSplit(kind, seed=seed, at_least_one=at_least_one).apply(graph, TARGET).masks["r"]
    baskets = users * 6 + days
    assert leaves.any()
    assert not set(baskets[leaves]) & set(baskets[~leaves])


@given(st.integers(0, 999), st.sampled_from(["time", "date", "last", "random", "cold"]))
def test_a_held_out_pair_leaves_its_siblings(seed, kind):
    rng = np.random.default_rng(seed)
    r, viewed, back = rng.integers(10, size=(3, 80, 2))
    graph = graph_of({"u": 10, "i": 10}, r=("u", "i", r), viewed=("u", "i", viewed), back=("i", "u", back))
    graph = timed(graph, r=rng.random(80))
    held = LinkSplit(kind, seed=seed).apply(graph, TARGET)
    rest = graph.without(held.masks)
    answers = set(map(tuple, np.argwhere((held.answers > liked_pairs(rest, TARGET)).toarray()).tolist()))
    assert answers == pair_set(graph, "r") - pair_set(rest, "r") != set()
    assert not answers & (pair_set(rest, "viewed") | {pair[::-1] for pair in pair_set(rest, "back")})


@pytest.mark.parametrize("kind", ["time", "date", "last"])
def test_a_repeat_purchase_leaves_the_earlier_one_in_the_history(kind):
    graph = log_of([0] * 5, [0, 1, 2, 3, 0], EPOCH + np.arange(5), (1, 4))
    held = LinkSplit(kind).apply(graph, TARGET)
    assert held.masks["r"].tolist() == [False, False, False, False, True]
    assert held.answers.indices.tolist() == [0]


def test_a_link_within_one_type_leaves_with_its_reverse():
    pairs = [(a, b) for a in range(8) for b in range(8) if a != b]
    graph = graph_of({"u": 8}, r=("u", "u", pairs))
    left = pair_set(graph.without(LinkSplit("random").apply(graph, Target({"r": 1}, "u", "u")).masks), "r")
    assert len(left) == 44
    assert left == {pair[::-1] for pair in left}


def test_one_date_is_the_default_only_where_it_leaves_enough_users():
    rng = np.random.default_rng(0)
    users, items = np.repeat(np.arange(100), 10), rng.integers(50, size=1000)
    assert default_kind(log_of(users, items, EPOCH + rng.permutation(1000), (100, 50)), TARGET) == "date"
    assert default_kind(log_of(users, items, EPOCH + np.arange(1000), (100, 50)), TARGET) == "time"
    assert default_kind(log_of(users, items, np.full(1000, EPOCH), (100, 50)), TARGET) == "random"


def test_positions_are_not_compared_between_users():
    sizes = np.random.default_rng(0).integers(5, 30, 200)
    positions = np.concatenate([np.arange(1, size + 1) for size in sizes])
    graph = log_of(np.repeat(np.arange(200), sizes), positions, positions, (200, 30))
    assert default_kind(graph, TARGET) == "time"
    assert not interactions_of(graph, TARGET).dated
    with pytest.raises(AgheError, match="positions"):
        LinkSplit("date").apply(graph, TARGET)


def test_users_with_one_basket_each_cannot_be_split():
    graph = log_of([0, 0, 1, 1], [0, 1, 2, 3], [5, 5, 9, 9], (2, 4))
    with pytest.raises(AgheError, match="does not cut such a basket"):
        LinkSplit("random").apply(graph, TARGET)


@pytest.mark.parametrize("kind", ["time", "random"])
def test_short_histories_can_give_one_link_each(kind):
    users = np.repeat(np.arange(20), 5)
    graph = log_of(users, np.tile(np.arange(5), 20), EPOCH + np.arange(100), (20, 5))
    answers = LinkSplit(kind, 0.1, at_least_one=True).apply(graph, TARGET).answers
    assert answers.sum(axis=1).tolist() == [1] * 20


@pytest.mark.parametrize("dated", [False, True])
def test_validation_folds_follow_what_was_known_and_keep_baskets_whole(dated):
    users, items, days = np.random.default_rng(0).integers([100, 500, 30], size=(4000, 3)).T
    graph = log_of(users, items, days + EPOCH * dated, (100, 500))
    interactions = interactions_of(graph, TARGET)
    folds = list(plan(interactions, *(id_hashes(nodes, 0) for nodes in graph.nodes.values())))
    assert interactions.dated == dated
    assert len(folds) > 1
    for fold in folds:
        known = fold.known.links
        assert (fold.answers.times > known.times[known.starts[1:] - 1][fold.answers.users]).all()
        assert (fold.answers.times.min() > known.times.max()) == dated


def test_a_link_that_was_trained_on_is_not_kept_back_when_the_log_grows():
    pairs = np.random.default_rng(0).integers(60, size=(2000, 2))

    def kept_back(links):
        graph = graph_of({"u": 60, "i": 60}, r=("u", "i", links))
        held = plan(
            interactions_of(graph, TARGET), *(id_hashes(nodes, 0) for nodes in graph.nodes.values())
        ).kept_back()
        return set(zip(held.users.tolist(), held.items.tolist(), strict=True))

    before = kept_back(pairs[:1500])
    assert 150 < len(before) < 350
    assert kept_back(pairs[::-1]) & set(map(tuple, pairs[:1500].tolist())) == before

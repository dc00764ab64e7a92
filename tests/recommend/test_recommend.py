from dataclasses import replace

import numpy as np
import pytest
from helpers import graph_of
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from aghe.graph.graph import Graph
from aghe.recommend.collaborative import ease, item_neighbours
from aghe.recommend.links import Links, Target
from aghe.recommend.metrics import user_metrics
from aghe.recommend.rerank import fit_network, rescore
from aghe.recommend.signals import Signal
from aghe.recommend.splits import LinkSplit
from aghe.search.exact import top_k

TARGET = Target({"r": 1.0}, "u", "i")


def timed(graph, **times):
    edges = {
        name: replace(own, time=np.array(times[name], float)) if name in times else own
        for name, own in graph.edges.items()
    }
    return Graph(graph.nodes, edges)


def pair_set(graph, relation):
    edges = graph.edges.get(relation)
    return set(zip(edges.source.tolist(), edges.target.tolist(), strict=True)) if edges else set()


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.random(40), rng.permutation(40) < rng.integers(1, 15)
    (ndcg, recall, mrr, auc, ap), top = user_metrics(np.append(scores, -np.inf), np.flatnonzero(truth), 10)
    assert [ndcg, auc, ap] == pytest.approx(
        [ndcg_score([truth], [scores], k=10), roc_auc_score(truth, scores), average_precision_score(truth, scores)]
    )
    assert top.tolist() == np.argsort(-scores)[:10].tolist()
    assert [recall, mrr] == pytest.approx([truth[top].sum() / truth.sum(), (truth[top] / np.arange(1, 11)).max()])
    assert user_metrics(scores.round(), np.flatnonzero(truth), 10)[0][3] == pytest.approx(
        roc_auc_score(truth, scores.round())
    )


def test_equal_scores_earn_nothing_for_free():
    assert user_metrics(np.zeros(100), np.array([50, 99]), 10)[0][:4] == [0, 0, 0, 0.5]


@given(st.integers(0, 999), st.booleans())
def test_top_k_is_a_stable_sort(seed, compiled):
    scores = np.random.default_rng(seed).integers(30, size=(5, 150)).astype(np.float32)
    assert (top_k(scores, 7, compiled)[0] == np.argsort(-scores, kind="stable")[:, :7]).all()


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_both_forms_of_ease_equal_the_papers_formula(shape):
    matrix = np.random.default_rng(0).random(shape) < 0.4
    links = Links.of(graph_of(dict(zip("ui", shape, strict=True)), r=("u", "i", np.argwhere(matrix))), TARGET)
    inverse = np.linalg.inv(matrix.T @ matrix.astype(float) + 3 * np.eye(shape[1]))
    expected = matrix @ (np.eye(shape[1]) - inverse / inverse.diagonal())
    scores = Signal("ease", ["all"], ease(links, 3)).scores("all", links, np.arange(shape[0]))
    np.testing.assert_allclose(scores[~matrix], expected[~matrix], atol=1e-4)

    together, scale = matrix.T @ matrix.astype(float), (matrix.sum(axis=0) + 2) ** -0.5
    np.testing.assert_allclose(
        item_neighbours(links).toarray(), (together - np.diag(together.diagonal())) * scale * scale[:, None], atol=1e-5
    )


def test_several_relations_and_a_threshold():
    graph = graph_of({"u": 1, "i": 4}, buy=("u", "i", [(0, 0), (0, 3)], [5, 1]), view=("u", "i", [(0, 0), (0, 1)]))
    links = Links.of(graph, Target({"buy": 4, "view": 1}, "u", "i", liked_from=3))
    assert links.matrix.toarray().tolist() == [[1, 0.25, 0, 0]]
    assert links.seen.toarray().tolist() == [[True, True, False, True]]


def test_the_split_by_time_orders_by_time_then_by_id_as_a_number():
    graph = timed(
        graph_of({"u": 1, "i": 12}, r=("u", "i", [(0, n) for n in (11, 10, 9, 2, 1, 0)])), r=[5, 5, 5, 1, 1, 1]
    )
    assert LinkSplit("time").apply(graph, TARGET).answers.indices.tolist() == [11]
    assert LinkSplit("date", date=5).apply(graph, TARGET).answers.indices.tolist() == [9, 10, 11]
    cold = LinkSplit("cold").apply(graph, TARGET)
    assert np.flatnonzero(cold.candidates).tolist() == [0, 5, 10] and cold.answers.indices.tolist() == [0, 10]


@given(st.integers(0, 999), st.sampled_from(["time", "date", "random", "cold"]))
def test_a_held_out_pair_leaves_with_its_repeats_and_siblings(seed, kind):
    rng = np.random.default_rng(seed)
    r, viewed, back = rng.integers(10, size=(3, 80, 2))
    graph = graph_of({"u": 10, "i": 10}, r=("u", "i", r), viewed=("u", "i", viewed), back=("i", "u", back))
    held = LinkSplit(kind, seed=seed).apply(graph := timed(graph, r=rng.random(80)), TARGET)
    rest, answers = graph.without(held.masks), set(map(tuple, np.argwhere(held.answers.toarray()).tolist()))
    assert answers == pair_set(graph, "r") - pair_set(rest, "r") != set()
    assert not answers & (pair_set(rest, "viewed") | {pair[::-1] for pair in pair_set(rest, "back")})


def test_a_link_within_one_type_leaves_with_its_reverse():
    pairs = [(a, b) for a in range(8) for b in range(8) if a != b]
    graph = graph_of({"u": 8}, r=("u", "u", pairs))
    left = pair_set(graph.without(LinkSplit("random").apply(graph, Target({"r": 1}, "u", "u")).masks), "r")
    assert len(left) == 44 and left == {pair[::-1] for pair in left}


def test_the_second_look_learns_what_the_blend_missed():
    features = np.random.default_rng(0).normal(size=(600, 20, 4)).astype(np.float32)
    features[..., 0] *= 0.1
    hits = features[..., 2] == features[..., 2].max(axis=1, keepdims=True)
    network = {name: np.array(values) for name, values in fit_network(features, hits, np.ones(600), 0).items()}
    assert (rescore(network, features).argmax(axis=1) == hits.argmax(axis=1)).mean() > 0.7
    assert fit_network(features[:50], hits[:50], np.ones(50), 0) is None

import numpy as np
import pytest
from helpers import graph_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from aghe import Runtime
from aghe.graph.histories import Histories
from aghe.recommend.ease import Ease
from aghe.recommend.interactions import DAY, Interactions
from aghe.recommend.kernels import sums_at
from aghe.recommend.neighbours import next_items, parts_of, pruned_product, shared_baskets, shared_users
from aghe.recommend.statistics import trending_shares
from aghe.recommend.target import Target, interactions_of

ONE_THREAD = Runtime(threads=1)


def histories_of(*users, item_count=6):
    """Each user is a list of (item, time)."""
    rows = np.array([(user, *link) for user, links in enumerate(users) for link in links])
    return Histories.from_links(
        rows[:, 0].astype(int), rows[:, 1].astype(int), (len(users), item_count), times=rows[:, 2]
    )


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_both_forms_of_ease_equal_the_papers_formula(shape):
    matrix = (np.random.default_rng(0).random(shape) < 0.4).astype(np.float32)
    inverse = np.linalg.inv(matrix.T @ matrix + 3 * np.eye(shape[1]))
    weights = np.eye(shape[1]) - inverse / inverse.diagonal()
    model = Ease(sparse.csr_array(matrix), 3)
    np.testing.assert_allclose(model.scores(sparse.csr_array(matrix)), matrix @ weights, atol=1e-4)
    np.testing.assert_allclose(model.table().toarray(), weights, atol=1e-4)


def test_shared_users_is_a_shrunk_cosine():
    matrix = np.random.default_rng(0).random((20, 8)) < 0.5
    histories = Histories.from_links(*matrix.nonzero(), matrix.shape)
    weighted = matrix / np.sqrt(matrix.sum(axis=1, keepdims=True))
    together = matrix.T @ weighted
    scale = (together.diagonal() + 2 * weighted[matrix].mean()) ** -0.5
    expected = (together - np.diag(together.diagonal())) * scale * scale[:, None]
    np.testing.assert_allclose(shared_users(histories, 0, ONE_THREAD).toarray(), expected, atol=1e-5)


def test_a_basket_has_no_order():
    histories = histories_of([(0, 1), (1, 1), (2, 1), (3, 2)])
    following = next_items(histories, 0, ONE_THREAD).toarray()
    np.testing.assert_allclose(following[:3, :3], following[0, 1] * (1 - np.eye(3)))
    assert following[0, 3] == following[2, 3] > following[3, 0] > 0
    assert shared_baskets(histories, 0, ONE_THREAD)[[0]].indices.tolist() in ([1, 2], [2, 1])


@given(st.integers(0, 999))
def test_the_kernels_agree_with_a_sparse_product(seed):
    rng = np.random.default_rng(seed)
    rows, table = (
        sparse.csr_array((0.1 + rng.random(shape, np.float32)) * (rng.random(shape) < 0.3))
        for shape in [(5, 30), (30, 30)]
    )
    product = (rows @ table).toarray()
    candidates = np.array([[*rng.permutation(30)[:9], -1] for _ in range(5)], np.int32)
    starts, columns, values = parts_of(rows)
    sums = sums_at((starts, columns, values[:, None].copy()), parts_of(table), candidates, 30)[0]
    np.testing.assert_allclose(sums[:, :9], np.take_along_axis(product, candidates[:, :9], axis=1), atol=1e-5)
    best = product * (product >= np.sort(product, axis=1)[:, [-4]])
    np.testing.assert_allclose(pruned_product(rows, table, 4).toarray(), best, atol=1e-5)


def test_several_relations_and_a_threshold():
    graph = graph_of({"u": 1, "i": 4}, buy=("u", "i", [(0, 0), (0, 3)], [5, 1]), view=("u", "i", [(0, 0), (0, 1)]))
    interactions = interactions_of(graph, Target({"buy": 4, "view": 1}, "u", "i", liked_from=3))
    assert interactions.histories.matrix().toarray().tolist() == [[1.25, 0.25, 0, 0]]
    assert interactions.passed_over.items.tolist() == [3]


def test_a_line_entered_twice_is_not_a_repeat():
    start = 1.7e9
    twice = histories_of([(0, start), (0, start + 60), (1, start + 9 * DAY), (2, start + 20 * DAY)])
    again = histories_of([(0, start), (1, start + 9 * DAY), (0, start + 20 * DAY)])
    assert Interactions.of_liked(twice, dated=True).repeat_share() == 0
    assert Interactions.of_liked(again, dated=True).repeat_share() == 0.5


def test_trending_shares_now_is_not_what_sold_most():
    interactions = Interactions.of_liked(
        histories_of([(0, 10)], [(0, 20)], [(0, 30), (1, 990)], [(1, 1000)]), dated=True
    )
    assert trending_shares(interactions, period=0).argmax() == 0
    assert trending_shares(interactions, period=50).argmax() == 1

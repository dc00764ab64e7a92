import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aghe.search import exact, quantised
from aghe.search import index as indexing
from aghe.search.index import build_index, load_index

ITEMS = 6000
WIDTH = 33
GROUPS = 40


def brute_force(queries, vectors, k, allowed=None, excluded=None):
    lists = []
    for number, scores in enumerate(queries @ vectors.T):
        barred = set() if excluded is None else set(excluded[number])
        order = np.argsort(-scores, kind="stable")
        order = order if allowed is None else order[allowed[order]]
        lists.append([row for row in order[: k + len(barred)].tolist() if row not in barred][:k])
    return lists


def as_lists(ranking):
    return [[row for row in rows if row >= 0] for rows in ranking.rows.tolist()]


def row_lists(lists):
    return np.cumsum([0, *map(len, lists)]), np.array([row for rows in lists for row in rows], np.int32)


def recall(ranking, truth):
    return np.mean(
        [len(set(found) & set(true)) / len(true) for found, true in zip(as_lists(ranking), truth, strict=True)]
    )


@given(st.integers(0, 10_000), st.integers(1, 40), st.sampled_from([0, 0.2, 0.8, 1]), st.booleans())
def test_a_small_index_is_exact(seed, k, share, compiled):
    rng = np.random.default_rng(seed)
    # Small whole numbers give many ties, and no rounding.
    vectors = rng.integers(-2, 3, (30, 4)).astype(np.float32)
    queries = rng.integers(-2, 3, (7, 4)).astype(np.float32)
    present = rng.random(30) < 0.9
    allowed = rng.random(30) < share
    excluded = [rng.choice(30, rng.integers(6), replace=False).tolist() for _ in queries]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "TILE", (3, 8))
        patch.setattr(exact, "MIN_COMPILED_SCORES", 0 if compiled else 10**9)
        found = build_index(vectors, present=present).search(queries, k, allowed, row_lists(excluded))
    assert as_lists(found) == brute_force(queries, vectors, k, allowed & present, excluded)
    assert found.rows.shape == (7, min(k, 30))
    assert np.array_equal(found.scores == -np.inf, found.rows == -1)


@pytest.fixture(scope="module")
def shop():
    """Tastes in groups and of many lengths, and a heavy-tailed popularity dimension, with the limits scaled down."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(GROUPS, WIDTH - 1))
    groups = rng.integers(GROUPS, size=ITEMS)
    tastes = (centres[groups] + rng.normal(size=(ITEMS, WIDTH - 1))) * rng.uniform(0.5, 1, (ITEMS, 1))
    vectors = np.column_stack([tastes, 50 * rng.exponential(size=ITEMS)]).astype(np.float32)
    users = centres[rng.integers(GROUPS, size=500)] + rng.normal(size=(500, WIDTH - 1))
    users = np.column_stack([users, np.full(500, 0.05)]).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "MAX_EXACT_ITEMS", 1000)
        patch.setattr(indexing, "MAX_GATHERED_ITEMS", 100)
        yield vectors, groups, users[256:], build_index(vectors, queries=users[:256])


@pytest.mark.parametrize("k", [10, 100])
@pytest.mark.parametrize("mask", ["none", "random", "a few groups", "unpopular", "a handful"])
def test_a_large_index_keeps_its_recall_under_any_mask(shop, mask, k):
    vectors, groups, users, index = shop
    allowed = {
        "none": None,
        "random": np.arange(ITEMS) % 7 == 0,
        "a few groups": groups < 3,
        "unpopular": vectors[:, -1] < 5,
        "a handful": np.arange(ITEMS) % 100 == 0,
    }[mask]
    truth = brute_force(users, vectors, k, allowed)
    found = index.search(users, k, allowed)
    assert 0.95 < index.recall < 1
    assert recall(found, truth) > 0.95
    assert list(map(len, as_lists(found))) == list(map(len, truth))
    assert allowed is None or allowed[found.rows[found.rows >= 0]].all()
    np.testing.assert_allclose(
        found.scores[:, 0], (users * vectors[found.rows[:, 0]]).sum(axis=1), rtol=1e-4, atol=1e-4
    )


def test_an_index_that_measures_badly_gives_way_to_exact_search(shop, monkeypatch):
    vectors, _, users, _ = shop
    monkeypatch.setattr(quantised, "TARGET_RECALL", 0)
    monkeypatch.setattr(quantised, "DIMENSIONS_PER_CODE", 18)
    index = build_index(vectors, queries=users)
    assert index.recall == 1
    assert as_lists(index.search(users, 10)) == brute_force(users, vectors, 10)


def test_excluding_the_best_items_leaves_the_next_best(shop):
    vectors, _, users, index = shop
    users = users[:40]
    best = brute_force(users, vectors, 3000)
    excluded = [rows[:count] for rows, count in zip(best, [0, 5, 300, 3000] * 10, strict=True)]
    found = index.search(users, 10, exclude=row_lists(excluded))
    assert recall(found, brute_force(users, vectors, 10, excluded=excluded)) > 0.95
    assert not any(set(rows) & set(barred) for rows, barred in zip(as_lists(found), excluded, strict=True))
    alone = index.search(users[1:2], 10, exclude=row_lists(excluded[1:2]))
    assert as_lists(alone) == as_lists(found)[1:2]


def test_a_stored_or_sent_index_gives_the_same_lists(shop, tmp_path):
    vectors, _, users, index = shop
    index.save(tmp_path / "index")
    assert {path.suffix for path in tmp_path.iterdir()} == {".faiss", ".json", ".safetensors"}
    for copy in (load_index(tmp_path / "index", vectors), pickle.loads(pickle.dumps(index))):
        assert copy.recall == index.recall
        assert as_lists(copy.search(users, 10)) == as_lists(index.search(users, 10))


def test_an_update_places_new_items_and_drops_old_ones_without_training(shop, monkeypatch):
    vectors, _, users, index = shop
    before = as_lists(index.search(users, 10))
    monkeypatch.delattr(quantised, "_train_codes")
    changed = np.vstack([vectors[500:], 1.1 * vectors[:300]])
    present = np.arange(len(changed)) % 50 != 0
    found = index.updated(changed, present).search(users, 10)
    assert recall(found, brute_force(users, changed, 10, present)) > 0.95
    assert (found.rows >= ITEMS - 500).any() and present[found.rows].all()
    assert as_lists(index.search(users, 10)) == before

"""The two towers, on logs with planted structure."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy import sparse

from aghe.compose.retrieval import set_model, transformer
from aghe.compose.retrieval.fit import fit
from aghe.compose.retrieval.inputs import Inputs, inputs_of
from aghe.compose.retrieval.kernels import Hardware, NegativeSampler, SparseMatrix, softmax_losses, unit
from aghe.compose.retrieval.peers import Peers
from aghe.compose.retrieval.propagation import Smoothing
from aghe.compose.retrieval.sequence_model import TorchOperations, cut_windows
from aghe.compose.retrieval.vectors import item_vectors, user_vectors
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.graph.graph import Edges, Graph, Nodes
from aghe.graph.histories import Histories, spans
from aghe.io.state import load_state, save_state
from aghe.recipe.settings import RetrievalSettings

USERS, ITEMS, GROUPS = 300, 200, 10
USER_GROUPS, ITEM_GROUPS = np.arange(USERS) % GROUPS, np.arange(ITEMS) % GROUPS
CPU = Hardware(torch.device("cpu"), torch.float32)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def histories_of(rows, times=None, items=ITEMS):
    users = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    links = np.array([item for row in rows for item in row], int)
    times = None if times is None else np.concatenate(times).astype(float)
    return Histories.from_links(users, links, (len(rows), items), times=times)


def in_groups(among=ITEMS, timed=False):
    """Each user has eight items of their own group, in no telling order. Items from `among` on have no links."""
    rng = np.random.default_rng(0)
    rows = [rng.choice(np.arange(group, among, GROUPS), 8, replace=False) for group in USER_GROUPS]
    return histories_of(rows, [np.arange(8)] * USERS if timed else None)


def in_order(basket=1):
    """Each user buys six baskets of `basket` consecutive items, each following on from the last."""
    firsts = np.random.default_rng(0).integers(ITEMS // basket, size=USERS) * basket
    rows = [(first + np.arange(6 * basket)) % ITEMS for first in firsts]
    return histories_of(rows, [np.arange(6).repeat(basket)] * USERS)


def telling(groups, width):
    """Features from which the groups can be read."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(GROUPS, width))[groups] + 0.5 * rng.normal(size=(len(groups), width))
    return MaskedMatrix(values.astype(np.float32), np.ones(len(groups), bool))


def ones_at(rows, columns, shape):
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def kept_back(histories):
    if histories.times is None:
        return np.random.default_rng(0).random(len(histories.items)) < 0.15
    return histories.basket_ages == 0


def fitted(inputs, seed=0, device="cpu", validation=None, **settings):
    validation = kept_back(inputs.histories) if validation is None else validation
    settings = RetrievalSettings(**{"dim": 32, "max_steps": 30} | settings)
    return fit(inputs, validation, settings, seed, Runtime(device, threads=1))


def best_items(state, inputs, histories, k, features=None, unseen=True):
    items = item_vectors(state, inputs)
    scores = user_vectors(state, items, histories, features) @ items.T
    if unseen:
        scores[histories.users, histories.items] = -np.inf
    return np.argsort(-scores, axis=1)[:, :k]


def share_in_group(lists):
    return (ITEM_GROUPS[lists] == USER_GROUPS[:, None]).mean()


@pytest.fixture(scope="module")
def ordered():
    inputs = Inputs(in_order(basket=2))
    return inputs, fitted(inputs, max_steps=90).state


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_the_dot_product_finds_planted_groups(device, precision):
    inputs = Inputs(in_groups())
    state = fitted(inputs, device=device, precision=precision, dim=256).state
    items = item_vectors(state, inputs)
    assert items.shape == (ITEMS, 256) and items.dtype == np.float32
    assert share_in_group(best_items(state, inputs, inputs.histories, 10)) > 0.98


def test_a_large_graph_is_learned_from_a_batchs_rows_alone(monkeypatch):
    monkeypatch.setattr(set_model, "PROPAGATED_ITEMS", 10)
    monkeypatch.setattr(set_model, "USERS_PER_STEP", 64)
    monkeypatch.setattr(set_model, "USERS_PER_SOFTMAX", 16)
    inputs = Inputs(in_groups(), {"text": telling(ITEM_GROUPS, 40)})
    assert share_in_group(best_items(fitted(inputs).state, inputs, inputs.histories, 10)) > 0.98


def test_times_that_tell_nothing_leave_histories_as_sets():
    state = fitted(Inputs(in_groups(timed=True))).state
    assert (state["encoder"], state["recency_power"]) == ("set", 0)


def test_order_is_used_where_it_tells_something(ordered):
    inputs, state = ordered
    assert state["encoder"] == "sequence"
    forwards = histories_of([[10, 11, 12, 13], [50, 51, 120, 121], [120, 121, 50, 51]], [[0, 0, 1, 1]] * 3)
    assert np.sort(best_items(state, inputs, forwards, 2)).tolist() == [[14, 15], [122, 123], [52, 53]]


@pytest.mark.parametrize("device", DEVICES)
def test_the_sequence_encoder_can_be_asked_for(device):
    inputs = Inputs(in_order(), {"text": telling(ITEM_GROUPS, 8)})
    state = fitted(inputs, device=device, encoder="sequence", max_steps=90).state
    following = (inputs.histories.items[inputs.histories.basket_ages == 0] + 1) % ITEMS
    assert (best_items(state, inputs, inputs.histories, 1)[:, 0] == following).mean() > 0.9


def test_a_basket_has_no_order(ordered):
    inputs, state = ordered
    histories = histories_of([[3, 8, 40, 41, 90], [8, 3, 90, 40, 41]], [[0, 0, 1, 1, 1]] * 2)
    first, second = user_vectors(state, item_vectors(state, inputs), histories)
    assert first == pytest.approx(second, abs=1e-5)


def test_renumbering_the_items_changes_nothing_but_noise():
    histories = in_order(basket=2)
    numbers = np.random.default_rng(0).permutation(ITEMS).astype(np.int32)
    inputs = Inputs(replace(histories, items=numbers[histories.items]))
    lists = best_items(fitted(inputs, max_steps=90).state, inputs, inputs.histories, 2)
    following = (histories.items[histories.basket_ages == 0].reshape(-1, 2) + 2) % ITEMS
    assert (np.sort(lists) == np.sort(numbers[following])).mean() > 0.9


def test_a_user_alone_gets_the_vector_that_they_get_in_a_batch(ordered):
    inputs, state = ordered
    items = item_vectors(state, inputs)
    histories = histories_of([[], [5], list(range(150)), [7, 9]], [[], [0], np.arange(150), [0, 1]])
    alone = [user_vectors(state, items, histories.take(np.array([user])))[0] for user in range(4)]
    assert user_vectors(state, items, histories) == pytest.approx(np.array(alone), abs=1e-5)


def test_what_users_buy_again_is_predicted():
    rng = np.random.default_rng(0)
    favourites = [rng.choice(ITEMS, 3, replace=False) for _ in range(USERS)]
    inputs = Inputs(histories_of([np.tile(own, 4) for own in favourites], [np.arange(4).repeat(3)] * USERS))
    lists = best_items(fitted(inputs, dim=128).state, inputs, inputs.histories, 3, unseen=False)
    assert (np.sort(lists) == np.sort(favourites)).mean() > 0.9


def test_a_heavy_link_counts_for_more():
    inputs = Inputs(in_groups())
    torn = Histories.from_links(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), (2, ITEMS), np.array([4, 0.2, 0.2, 4]))
    assert ITEM_GROUPS[best_items(fitted(inputs).state, inputs, torn, 5)].tolist() == [[0] * 5, [1] * 5]


@pytest.mark.parametrize(
    "clue",
    [
        {"item_features": {"text": telling(ITEM_GROUPS, 40)}},
        {"item_groups": {"brand": ones_at(np.arange(ITEMS), ITEM_GROUPS, (ITEMS, GROUPS))}},
        {"item_links": {"like": ones_at(np.arange(50, ITEMS), np.arange(ITEMS - 50), (ITEMS, ITEMS))}},
    ],
    ids=["content", "shared neighbours", "links"],
)
def test_an_item_without_links_finds_its_users(clue):
    inputs = Inputs(in_groups(among=150), **clue)
    state = fitted(inputs).state
    items = item_vectors(state, inputs)
    scores = user_vectors(state, items, inputs.histories) @ items[150:].T
    assert share_in_group(150 + np.argsort(-scores, axis=1)[:, :5]) > 0.9


def test_a_number_may_matter_in_a_way_that_is_not_linear():
    years = MaskedMatrix((1990 + ITEM_GROUPS[:, None]).astype(np.float32), np.ones(ITEMS, bool))
    inputs = Inputs(in_groups(among=150), {"year": years})
    state = fitted(inputs).state
    items = item_vectors(state, inputs)
    scores = user_vectors(state, items, inputs.histories) @ items[150:].T
    assert share_in_group(150 + np.argsort(-scores, axis=1)[:, :5]) > 0.6


def test_a_later_item_is_placed_by_its_buyers_and_moves_no_other():
    inputs = Inputs(in_groups())
    state = fitted(inputs).state
    # The new item takes row 0, and three users of group 4 buy it.
    users = np.concatenate([inputs.histories.users, [4, 14, 24]])
    today = Histories.from_links(users, np.concatenate([inputs.histories.items + 1, [0, 0, 0]]), (USERS, ITEMS + 1))
    items = item_vectors(state, Inputs(today), fitted_rows=np.arange(-1, ITEMS))
    assert np.array_equal(items[1:], item_vectors(state, inputs))
    assert set(ITEM_GROUPS[np.argsort(-items[1:, :-1] @ items[0, :-1])[:10]]) == {4}


def test_a_user_without_a_history_is_served_from_their_columns_or_else_what_is_popular():
    inputs = Inputs(in_groups(), user_features={"profile": telling(USER_GROUPS, 12)})
    state = fitted(inputs).state
    nobody = histories_of([[]] * USERS)
    assert share_in_group(best_items(state, inputs, nobody, 5, inputs.user_features)) > 0.95
    counts = np.bincount(inputs.histories.items)
    assert counts[best_items(state, inputs, nobody, 5)[0]].tolist() == sorted(counts, reverse=True)[:5]


def test_columns_that_predict_nothing_get_little_weight():
    inputs = Inputs(in_groups(), user_features={"noise": telling(np.arange(USERS) // 30, 12)})
    state = fitted(inputs).state
    users = user_vectors(state, item_vectors(state, inputs), histories_of([[]] * USERS), inputs.user_features)
    assert np.linalg.norm(users[:, :-1], axis=1).max() < 0.05


def test_only_the_final_state_has_learned_from_the_validation_links():
    histories = in_groups()
    validation = kept_back(histories) | (histories.items == 7)
    result = fitted(Inputs(histories), validation=validation)
    assert not result.trial_state["factors"][7].any()
    factors = result.state["factors"]
    assert set(ITEM_GROUPS[np.argsort(-factors @ factors[7])[:10]]) == {7}


@pytest.mark.parametrize("encoder", ["set", "sequence"])
def test_a_seed_gives_the_same_vectors(encoder):
    inputs = Inputs(in_order(), {"text": telling(ITEM_GROUPS, 40)})
    first, again, other = (fitted(inputs, seed, encoder=encoder, max_steps=5).state["factors"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_a_stored_state_serves_without_torch(ordered, tmp_path):
    inputs, state = ordered
    save_state(state, tmp_path / "state")
    stored = load_state(tmp_path / "state")
    assert np.array_equal(*(best_items(own, inputs, inputs.histories, 5) for own in (state, stored)))
    code = "import sys, aghe.compose.retrieval.vectors; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


@pytest.mark.parametrize(
    ("rows", "items", "encoder"),
    [
        ([[0, 1], [1, 2], [2]], 3, "auto"),
        ([[0, 1], [1, 2], [2]], 4, "sequence"),
        ([[0]], 1, "auto"),
        ([[0], [1], [], [0]], 3, "auto"),
        ([[0, 0, 0]] * 40, 1, "auto"),
        ([[0, 1, 2]] * 40, 3, "sequence"),
        ([[user, 40 + user] for user in range(40)], 80, "auto"),
    ],
)
def test_degenerate_logs_give_finite_vectors(rows, items, encoder):
    histories = histories_of(rows, [np.arange(len(row)) for row in rows], items)
    alike = MaskedMatrix(np.ones((items, 3), np.float32), np.ones(items, bool))
    features = {"alike": alike, "text": telling(np.arange(items) % GROUPS, 40)}
    brands = {"brand": ones_at([0], [0], (items, 2))}
    inputs = Inputs(histories, features, {}, brands, {"profile": telling(np.arange(len(rows)) % GROUPS, 2)})
    result = fitted(inputs, encoder=encoder, max_steps=5)
    for state in (result.state, result.trial_state):
        vectors = item_vectors(state, inputs)
        assert np.isfinite(user_vectors(state, vectors, histories, inputs.user_features) @ vectors.T).all()


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(AgheError, match="needs liked links"):
        fitted(Inputs(histories_of([[], []])))
    with pytest.raises(AgheError, match="needs times"):
        fitted(Inputs(in_groups()), encoder="sequence")


def test_a_graph_gives_its_item_relations_and_none_that_reach_users():
    ids = pa.array(["a", "b"])
    ends = {"rated": ("user", "film"), "sequel": ("film", "film"), "directed": ("person", "film")}
    edges = {name: Edges(*types, np.array([0]), np.array([1])) for name, types in ends.items()}
    graph = Graph({name: Nodes(ids, ids) for name in ("user", "film", "person")}, edges)
    inputs = inputs_of(graph, "user", "film", {}, histories_of([[1], []], items=2))
    assert list(inputs.item_links) == ["sequel"]
    assert {name: part.toarray().tolist() for name, part in inputs.item_groups.items()} == {
        "rev_directed": [[0, 0], [1, 0]]
    }


def test_the_transformer_is_causal_and_the_same_in_numpy_and_torch():
    rng = np.random.default_rng(0)
    weights = transformer.initial_weights(8, 2, rng)
    baskets = rng.normal(size=(3, 7, 8)).astype(np.float32)
    strengths = rng.uniform(0.2, 2, (3, 7)).astype(np.float32)
    tensors = {name: torch.tensor(values) for name, values in weights.items()}
    trained = transformer.encode(tensors, torch.tensor(baskets), strengths, TorchOperations(CPU, 0, rng))
    served = transformer.encode(weights, baskets[:, :4], strengths[:, :4], transformer.Operations(), last_only=True)
    assert served[:, 0] == pytest.approx(trained[:, 3].numpy(), abs=1e-4)


def test_windows_predict_every_basket_but_the_first_once():
    starts = np.array([0, 0, 1, 3, 104, 460])
    for seed in range(20):
        windows = cut_windows(starts, np.random.default_rng(seed))
        assert windows.lengths.min() > 0 and windows.lengths.max() <= transformer.WINDOW
        assert spans(windows.firsts + 1, windows.lengths).tolist() == sorted(set(range(460)) - set(starts))


def test_the_written_gradients_are_those_of_autograd():
    rng = np.random.default_rng(0)
    shown = sparse.csr_array(rng.random((4, 6), np.float32))
    masked = torch.tensor(rng.random((4, 6)) < 0.3)
    ours = torch.tensor(rng.normal(size=(6, 5)).astype(np.float32), requires_grad=True)
    plain = ours.detach().clone().requires_grad_()

    items = unit(ours)
    softmax_losses(SparseMatrix(shown, CPU) @ items, items[:4], items, masked).sum().backward()
    items = torch.nn.functional.normalize(plain)
    queries = torch.tensor(shown.toarray()) @ items
    logits = torch.column_stack([(queries * items[:4]).sum(dim=1), (queries @ items.T).masked_fill(masked, -torch.inf)])
    (-logits.log_softmax(dim=1)[:, 0].sum()).backward()
    assert ours.grad.numpy() == pytest.approx(plain.grad.numpy(), abs=1e-5)


def test_negatives_come_as_often_as_their_share_in_every_draw():
    counts = np.array([0, 400, 1, 0, 100, 81, 0], np.float32)
    rng = np.random.default_rng(0)
    drawn = np.array([np.bincount(NegativeSampler(counts).draw(80, rng), minlength=7) for _ in range(50)])
    assert (drawn == [0, 40, 2, 0, 20, 18, 0]).all()


@pytest.mark.parametrize("kinds", [["linked"], ["grouped"], ["linked", "grouped", "linked", "grouped"]])
def test_smoothing_is_the_sum_of_its_relations(kinds):
    rng = np.random.default_rng(0)
    widths = {"linked": 30, "grouped": 4}
    matrices = [sparse.csr_array(rng.random((30, widths[kind])) < 0.2, dtype=np.float32) for kind in kinds]
    relations = [getattr(Peers, kind)(matrix).normalised(0.5) for kind, matrix in zip(kinds, matrices, strict=True)]
    values = rng.standard_normal((30, 5), np.float32)

    smoothing = Smoothing.of(relations, CPU)
    expected = sum(peers.left.toarray() @ peers.right.toarray() for peers in relations) @ values
    np.testing.assert_allclose(smoothing @ torch.from_numpy(values), expected, atol=1e-6)
    assert sum(map(len, smoothing.terms)) == ("linked" in kinds) + 2 * ("grouped" in kinds)

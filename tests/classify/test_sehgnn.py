import numpy as np
import pytest
import torch
from helpers import QUICK_SEHGNN, graph_of, nodes
from hypothesis import given
from hypothesis import strategies as st

from aghe.classify.classify import classify
from aghe.classify.folds import Fold
from aghe.classify.problem import Problem
from aghe.classify.sehgnn import diagonal, inputs
from aghe.classify.sehgnn.network import Network
from aghe.compose.tensors import select_paths
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Graph
from aghe.recipe.load import validate, with_overrides
from aghe.recipe.settings import SehgnnSettings

CLASSES = np.arange(300) % 3
FOLD = Fold(np.arange(160), np.arange(200, 300), np.arange(160, 200))


def planted(labels=CLASSES):
    """A film's director tells its class. Its actors and its own features are noise."""
    rng = np.random.default_rng(0)
    directed = [(film, group + 3 * rng.integers(6)) for film, group in enumerate(CLASSES)]
    cast = [(film, rng.integers(200)) for film in range(300) for _ in range(2)]
    graph = graph_of(
        {"film": 300, "director": 18, "actor": 200}, by=("film", "director", directed), stars=("film", "actor", cast)
    )
    noise = MaskedMatrix(rng.normal(size=(300, 4)).astype(np.float32), np.ones(300, bool))
    return Problem(
        Graph({**graph.nodes, "film": nodes(300, labels)}, graph.edges),
        "film",
        feature_blocks={"film": {"film.x": noise}},
    )


def run(problem, **settings):
    overrides = QUICK_SEHGNN | {f"sehgnn.{name}": value for name, value in {"features": 20, **settings}.items()}
    (predictions,), facts = classify(
        "sehgnn", problem, [FOLD], validate(with_overrides({"name": "x", "graph": {}}, overrides)), Runtime()
    )
    return predictions, facts


@pytest.mark.parametrize(
    "settings", [{}, {"label_hops": 0}, {"fusion": "weighted_sum"}, {"stages": 2, "members": 2, "epochs": 15}]
)
def test_it_finds_the_metapath_that_matters(settings):
    predictions, facts = run(planted(), **settings)
    assert (predictions.labels == CLASSES[FOLD.test]).mean() > 0.9
    assert "by" in facts["metapaths"][0]["metapath"]
    assert sum(path["attention"] for path in facts["metapaths"]) == pytest.approx(1, abs=1e-3)
    assert any(path["metapath"].startswith("labels:") for path in facts["metapaths"]) == (settings != {"label_hops": 0})


def test_several_labels_a_node():
    labels = np.column_stack([CLASSES == 0, CLASSES != 1, CLASSES == 1])
    assert (run(planted(labels), epochs=200)[0].labels == labels[FOLD.test]).mean() > 0.9


@pytest.mark.parametrize("stages", [1, 2])
def test_a_test_nodes_label_changes_no_prediction(stages):
    changed = np.where(np.arange(300) < 200, CLASSES, 0)
    before, after = (run(planted(labels), stages=stages, epochs=5)[0] for labels in (CLASSES, changed))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


def test_the_early_stopping_nodes_labels_are_not_propagated(monkeypatch):
    seen, propagate = [], inputs.Inputs.labels
    monkeypatch.setattr(inputs.Inputs, "labels", lambda self, known: seen.append(known) or propagate(self, known))
    run(planted(), epochs=1)
    assert np.flatnonzero(seen[0].any(axis=1)).tolist() == FOLD.train.tolist()


@given(st.integers(0, 999))
def test_label_tensors_equal_the_dense_product_without_its_diagonal(seed):
    rng, diagonal.ENTRIES_AT_ONCE = np.random.default_rng(seed), 20
    links = {name: np.unique(rng.integers(6, size=(10, 2)), axis=0) for name in ("stars", "cites")}
    graph = graph_of(
        {"film": 6, "actor": 6}, stars=("film", "actor", links["stars"]), cites=("film", "film", links["cites"])
    )
    known = np.eye(3)[rng.integers(3, size=6)] * (rng.random((6, 1)) < 0.7)
    tensors = inputs.Inputs(graph, "film", {}, SehgnnSettings(label_hops=4, max_paths=40), 0).labels(known)
    diagonal.ENTRIES_AT_ONCE = 20_000_000
    steps = {step.name: graph.adjacency(step).toarray().astype(float) for step in graph.schema.steps}
    for name, tensor in tensors.items():
        product = np.eye(6)
        for step in name.removeprefix("labels:").split(">"):
            product = product @ (steps[step] / np.maximum(steps[step].sum(axis=1, keepdims=True), 1e-30))
        expected = inputs.class_shares((product - np.diag(product.diagonal())) @ known, known)
        expected -= expected.mean(axis=0)
        np.testing.assert_allclose(tensor, expected / max(np.sqrt(expected.var(axis=0).sum()), 1e-9), atol=1e-4)


def test_label_tensors_tell_the_mix_of_classes_more_than_how_many_neighbours_are_labelled():
    known = np.eye(2)[[0, 0, 0, 1]]
    carried = np.array([[1, 0], [0.5, 0], [0.01, 0], [0, 0], [0.75, 0.25]])
    many, half, stray, none, usual = inputs.class_shares(carried, known)
    assert many[0] == pytest.approx(0.25 / 1.1004) and many[1] == pytest.approx(-many[0])
    assert half[0] > 0.9 * many[0] and 0 < stray[0] < 0.1 * many[0]
    assert not none.any() and not usual.any()


@pytest.mark.parametrize("fusion", ["transformer", "weighted_sum"])
def test_a_prediction_does_not_depend_on_its_batch(fusion):
    network, tensors = (
        Network([5, 3], 4, SehgnnSettings(fusion=fusion), 0).eval(),
        [torch.randn(9, 5), torch.randn(9, 3)],
    )
    for parameter in network.parameters():
        parameter.data += 0.1
    torch.testing.assert_close(
        network([tensor[:1] for tensor in tensors])[0], network(tensors)[0][:1], atol=1e-4, rtol=1e-4
    )


def test_metapaths_past_the_budget_are_left_out_and_said():
    graph, widths = planted().graph, {"film": 100, "director": 100, "actor": 100}
    assert len(select_paths(graph, "film", 4, widths, SehgnnSettings()).paths) == 12
    chosen = select_paths(graph, "film", 8, widths, SehgnnSettings(memory_gb=300 * 400 * 5.5 / 1e9))
    assert [len(path) for path in chosen.paths] == [1, 1, 2, 2]
    assert "56 of 60 metapaths are left out, from by>rev_by>by on, to stay within sehgnn.memory_gb" in chosen.note

"""benchmarks/sehgnn_paper.py, which the speed and the scores of aghe's SeHGNN are compared with."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import sehgnn_paper
import torch
from helpers import graph_of, nodes
from sehgnn_paper import Configuration, feature_tensors, normalised, score

from aghe.build.content import vector_lists
from aghe.graph.graph import SPLITS, Content, Graph

CLASSES = np.arange(120) % 3
FEATURES = np.random.default_rng(0).normal(size=(120, 2)).astype(np.float32)
CONFIGURATION = Configuration("film", hops=2, label_hops=2, task_layers=2, residual=True)


def films(labels):
    """A film's director tells its class, and has no features."""
    graph = graph_of({"film": 120, "director": 6}, by=("film", "director", [(film, film % 6) for film in range(120)]))
    split = np.repeat([SPLITS.index("train"), SPLITS.index("test")], 60).astype(np.int8)
    content = {"vectors": Content("vectors", pa.table({"vector": vector_lists(FEATURES)}))}
    return Graph({**graph.nodes, "film": replace(nodes(120, labels), content=content, given_split=split)}, graph.edges)


def test_tensors_are_means_of_raw_features_or_of_an_identity_matrix():
    own, directors, colleagues = feature_tensors(films(CLASSES), CONFIGURATION)
    np.testing.assert_array_equal(own, FEATURES)
    np.testing.assert_array_equal(directors, np.eye(6)[np.arange(120) % 6])
    np.testing.assert_allclose(colleagues[1], FEATURES[1::6].mean(axis=0), atol=1e-6)


def test_logits_are_normalised_by_the_reference_alone():
    reference = torch.tensor([[0.0, 10], [2, 14]])
    torch.testing.assert_close(
        normalised(torch.tensor([[3.0, 10]]), reference), torch.tensor([[2.0, -1]]), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("labels", [CLASSES, np.column_stack([CLASSES == 0, CLASSES != 1, CLASSES == 1])])
def test_it_learns_a_planted_class(labels, monkeypatch):
    monkeypatch.setattr(sehgnn_paper, "WIDTH", 32)
    monkeypatch.setattr(sehgnn_paper, "EPOCHS", 80)
    monkeypatch.setattr(sehgnn_paper, "LEARNING_RATE", 0.01)
    f1, _ = score(films(labels), CONFIGURATION, seed=1)
    assert f1.micro > 0.9

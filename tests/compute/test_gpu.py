"""The code of the GPU paths, run on the CPU: Triton in its interpreter, and torch on a device that is short of memory."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from helpers import graph_of, neighbour_accuracy
from scipy import sparse
from scipy.special import expit

from aghe import AgheError, Runtime
from aghe.classify import boosting
from aghe.classify.folds import Fold
from aghe.compose import propagate
from aghe.compose.metapath2vec import metapath2vec
from aghe.compute.gpu import Backward
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Labels
from aghe.recipe.settings import MetapathSettings, XgboostSettings
from aghe.search import index


def pretend(monkeypatch, module):
    monkeypatch.setattr(module, "gpu_for", lambda _: torch.device("cpu"))


def run_out_past(monkeypatch, size):
    multiply = torch.Tensor.__matmul__

    def limited(left, right):
        if left.shape[0] * right.shape[1] > size:
            raise torch.OutOfMemoryError
        return multiply(left, right)

    monkeypatch.setattr(torch.Tensor, "__matmul__", limited)


def test_propagation_agrees_and_takes_fewer_columns(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array((rng.random((40, 30)) * (rng.random((40, 30)) < 0.05)).astype(np.float32))
    block = MaskedMatrix.spread(rng.normal(size=(20, 9)), np.arange(30) % 3 > 0)
    expected = propagate.neighbour_mean([(matrix, block)])
    pretend(monkeypatch, propagate)
    run_out_past(monkeypatch, 100)
    found = propagate.neighbour_mean([(matrix, block)])
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5)
    assert found.present.tolist() == expected.present.tolist()


def test_top_k_agrees_and_takes_fewer_queries(monkeypatch):
    items = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    search = partial(index.Index(items).search, items, 5, np.arange(50) > 1, (np.arange(51), np.arange(50)))
    expected = search()
    pretend(monkeypatch, index)
    run_out_past(monkeypatch, 400)
    found = search()
    assert found[0].tolist() == expected[0].tolist()
    np.testing.assert_allclose(found[1], expected[1], atol=1e-5)
    run_out_past(monkeypatch, 1)
    with pytest.raises(AgheError, match="too little free memory"):
        search()


def test_a_batch_in_pieces_has_the_same_gradient(monkeypatch):
    weights, inputs = torch.ones(3, 1, requires_grad=True), torch.arange(33.0).view(11, 3)
    (expected,) = torch.autograd.grad((inputs @ weights).square().mean(), weights)
    run_out_past(monkeypatch, 4)
    Backward(torch.optim.SGD([weights]))(lambda rows: (inputs[rows] @ weights).square().mean(), np.arange(11))
    torch.testing.assert_close(weights.grad, expected)


def test_xgboost_asked_for_a_gpu_still_learns_without_one(monkeypatch):
    pretend(monkeypatch, boosting)
    classes = np.arange(90) % 3
    features, folds = np.eye(3, dtype=np.float32)[classes], [Fold(np.arange(60), np.arange(60, 90))]
    (found,) = boosting.boosted_trees(features, Labels(list("abc"), classes), folds, XgboostSettings(), 0, Runtime())
    assert found.labels.tolist() == classes[60:].tolist()


def test_the_triton_tile_is_the_gradient_of_skip_grams_loss():
    pytest.importorskip("triton")
    from aghe.compose.metapath2vec.skipgram_triton import differences

    rng, rate, window, negatives = np.random.default_rng(0), 0.1, 3, 2
    matrix, walk, pool = rng.normal(0, 0.3, (200, 48)), rng.integers(100, size=20), rng.integers(100, size=32)
    expected = np.zeros_like(matrix)
    for i, j in ((i, j) for i in range(20) for j in range(20) if 0 < abs(i - j) <= window):
        chance = (window + 1 - abs(i - j)) / window
        for node, label, weight in [(walk[j], 1, 1), *((node, 0, negatives / 32) for node in pool)]:
            centre, context = 2 * walk[i], 2 * node + 1
            step = rate * chance * weight * (label - expit(matrix[centre] @ matrix[context]))
            expected[[centre, context]] += step * matrix[[context, centre]]

    padded = np.pad(walk, (0, 44), constant_values=-1)
    rows = torch.tensor(np.concatenate([2 * padded, 2 * padded + 1, 2 * pool + 1]))
    settings = MetapathSettings(window=window, negatives=negatives)
    steps = differences(torch.tensor(matrix).float(), rows[None], torch.tensor([rate]), settings)
    np.testing.assert_allclose(torch.zeros(200, 48).index_add(0, rows.clamp(min=0), steps), expected, atol=1e-3)


def test_the_triton_kernel_finds_planted_groups():
    pytest.importorskip("triton")
    rng, groups = np.random.default_rng(0), np.arange(60) % 3
    cast = [(film, group + 3 * rng.integers(8)) for film, group in enumerate(groups) for _ in range(3)]
    graph = graph_of({"film": 61, "actor": 24}, stars=("film", "actor", cast))
    settings = MetapathSettings(kernel="triton", dim=16, walks_per_node=2, walk_length=70, typed_negatives=True)
    films = metapath2vec(graph, settings, 0, Runtime()).vectors["film"]
    assert neighbour_accuracy(films.values[:60], groups) > 0.95 and not films.present[60]


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from aghe.compose.metapath2vec.skipgram_triton import LENGTH, MAX_DIM, POOL, tile
for capability, dim in ((86, MAX_DIM), (90, 48)):
    constants = dict(window=5, negatives=5, dim=dim, width=triton.next_power_of_2(dim), length=LENGTH, pool=POOL)
    types = dict(matrix="*fp32", rows="*i64", rates="*fp32", changes="*fp32") | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(tile, types, constants)
    print(triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": 8}).metadata.shared)
"""


def test_the_triton_kernel_compiles_within_a_gpus_shared_memory(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    ampere, hopper = map(int, subprocess.check_output([sys.executable, "-c", COMPILE], env=environment).split())
    assert ampere <= 99 * 1024 and hopper <= 227 * 1024

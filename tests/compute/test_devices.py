"""Every stage on a simulated GPU, and the choice of a device."""

import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_gpu import pretend_gpu
from random_backbones import image_backbone, text_backbone

from aghe import AgheError, Project, Runtime
from aghe.classify.sehgnn.training import Supervision, train
from aghe.compose.retrieval.fit import fit
from aghe.compose.retrieval.inputs import Inputs
from aghe.compose.retrieval.vectors import item_vectors
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import gpu_for
from aghe.demo import write_catalogue
from aghe.encode import training
from aghe.graph.histories import Histories
from aghe.recipe.settings import RetrievalSettings, SehgnnSettings

QUICK = {"sehgnn.epochs": 2, "sehgnn.stages": 2, "sehgnn.width": 16, "metapath.walks_per_node": 1}
SMALL_AUTOENCODERS = {
    "image.encoder": "pixels",
    "text.encoder": "tfidf",
    "nodes.concert.subgraph": {"relations": ["features"], "hops": 2},
}


@pytest.fixture
def catalogue():
    return write_catalogue(Path("catalogue"), concerts=48)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    """Each call of torch is slow here, and an autoencoder's first steps use the device as its last ones do."""

    def few_steps(*arguments, steps, **options):
        return training.train(*arguments, steps=4, **options)

    monkeypatch.setattr(training, "CHECK_EVERY", 2)
    for module in ("autoencoder_training", "pixels", "subgraph"):
        monkeypatch.setattr(f"aghe.encode.{module}.train", few_steps)


def test_the_simulation_catches_what_a_gpu_would():
    with pretend_gpu():
        there, here, layer = torch.ones(2, device="cuda"), torch.ones(2), torch.nn.Linear(2, 2)
        mistakes = [lambda: there + here, there[:1].numpy, lambda: here[there.long()], lambda: layer(there)]
        for mistake in mistakes:
            with pytest.raises((RuntimeError, TypeError)):
                mistake()
        assert layer.to("cuda")(there).device.type == "cuda"
        assert there.cpu().numpy().sum() == 2
    with pretend_gpu("mps"), pytest.raises(TypeError, match="float64"):
        torch.tensor(np.ones(2), device="mps")


@pytest.mark.parametrize(("kind", "bfloat16"), [("cuda", True), ("cuda", False), ("mps", False)])
def test_every_stage_keeps_the_devices_rules_and_feeds_it_from_one_thread(catalogue, kind, bfloat16):
    settings = QUICK | {"text.encoder": text_backbone(Path("text")), "image.encoder": image_backbone(Path("image"))}
    with pretend_gpu(kind, bfloat16) as gpu:
        project = Project.build(catalogue, settings=settings, runtime=Runtime(threads=3))
        assert np.isfinite(project.embed()["concert"]).all()
        project.evaluate(classifier="sehgnn", cv="1x2")
        project.similar(type="concert")
    assert gpu.threads == {threading.current_thread()}
    assert gpu.calls["embedding"] and gpu.calls["conv2d"] and gpu.calls["_fused_adamw_"]
    assert bool(gpu.calls["topk"]) == bool(gpu.calls["sparse_csr_tensor"]) == (kind == "cuda")


def test_the_small_autoencoders_give_the_cpus_vectors(catalogue):
    def features(workspace):
        project = Project.build(catalogue, workspace=workspace, settings=SMALL_AUTOENCODERS)
        return project.embed("features")["concert"]

    with pretend_gpu("mps") as gpu:
        found = features("gpu")
    assert gpu.calls["conv_transpose2d"] and gpu.calls["scatter_add_"]
    np.testing.assert_allclose(found, features("cpu"), atol=1e-3)


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_sehgnn_follows_its_seed_and_gives_the_gpus_generator_back(kind):
    rows = np.arange(30)
    tensors = {"own": np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)}
    targets = np.eye(2, dtype=np.float32)[rows % 2]
    supervision = Supervision(targets, np.ones(30, np.float32), rows, targets, multilabel=False)

    def probabilities(seed):
        with pretend_gpu(kind) as gpu:
            before = gpu.generator.get_state()
            found = train(tensors, supervision, SehgnnSettings(epochs=3), seed, Runtime()).probabilities(rows)
        assert gpu.calls["dropout"]
        assert torch.equal(gpu.generator.get_state(), before)
        return found

    np.testing.assert_array_equal(probabilities(1), probabilities(1))
    assert not np.allclose(probabilities(1), probabilities(2))


@pytest.mark.parametrize(("kind", "encoder"), [("cuda", "set"), ("cuda", "sequence"), ("mps", "set")])
def test_the_retrieval_model_gives_the_cpus_vectors(kind, encoder, monkeypatch):
    # Both sides compute in one type on any processor: on so few links, rounding decides which settings win.
    monkeypatch.setattr("aghe.compose.retrieval.kernels.cpu_has_bfloat16", lambda: True)
    rng = np.random.default_rng(0)
    users, times = np.divmod(np.arange(300), 5)
    histories = Histories.from_links(users, (users + times) % 40, (60, 40), times=times.astype(float))
    inputs = Inputs(histories, {"text": MaskedMatrix.spread(rng.normal(size=(38, 8)), np.arange(40) > 1)})
    settings = RetrievalSettings(dim=16, encoder=encoder, max_steps=2)

    def similarities():
        fitted = fit(inputs, histories.basket_ages == 0, settings, 0, Runtime(threads=1))
        vectors = item_vectors(fitted.state, inputs)
        return (vectors @ vectors.T).ravel()

    with pretend_gpu(kind) as gpu:
        found = similarities()
    assert bool(gpu.calls["_fused_adam_"]) == (kind == "cuda")
    assert gpu.threads <= {threading.current_thread()}
    assert np.corrcoef(found, similarities())[0, 1] > 0.99


def test_a_card_that_torch_cannot_run_is_passed_over_with_the_reason(monkeypatch, caplog):
    def no_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    with pretend_gpu() as gpu:
        monkeypatch.setattr(gpu, "_run_on_gpu", no_kernel)
        with Runtime().in_force():
            assert Runtime().torch_device().type == "cpu"
            assert gpu_for(1e12) is None
        with pytest.raises(AgheError, match=r"no kernel image.*--device cpu"):
            Runtime("cuda")
    (warning,) = caplog.messages
    assert "no kernel image" in warning and "The CPU is used" in warning


def test_the_driver_of_a_cluster_of_gpus_needs_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    runtime = Runtime("cuda", ray="127.0.0.1:6379")  # Nothing here connects to it.
    with runtime.in_force():
        assert runtime.torch_device().type == "cpu"
        assert gpu_for(1e12) is None
    with pytest.raises(AgheError, match="no cuda device"):
        Runtime("cuda", ray="local")

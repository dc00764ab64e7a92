import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from backbone_helpers import image_vectors, text_vectors
from helpers import LIGHT
from PIL import Image
from random_backbones import image_backbone, text_backbone

from aghe import AgheError, Project
from aghe.compute.linalg import unit_rows
from aghe.compute.runtime import cache_folder
from aghe.encode.hub import identify
from aghe.encode.text import TextBackbone
from aghe.recipe.settings import TextSettings


@pytest.fixture
def model():
    return text_backbone(Path("bert"))


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_text_is_pooled_as_the_model_says_whatever_the_padding(model, pooling):
    Path("bert/1_Pooling").mkdir()
    Path("bert/1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": pooling == "cls"}))
    texts = ["a short one", "x", "one that is a good deal longer than those"]
    tokenizer, network = (
        transformers.AutoTokenizer.from_pretrained(model),
        transformers.AutoModel.from_pretrained(model),
    )
    with torch.no_grad():
        states = [network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in texts]
    expected = unit_rows(np.stack([state[0] if pooling == "cls" else state.mean(0) for state in states]))
    np.testing.assert_allclose(text_vectors(model, texts), expected, atol=1e-5)
    np.testing.assert_allclose(text_vectors(model, texts, "auto"), expected, atol=0.02)


def test_the_end_of_a_long_text_counts(model, caplog):
    caplog.set_level("INFO")
    first, second = text_vectors(model, ["word " * 100 + ending * 20 for ending in ("aaa ", "zzz ")])
    assert np.abs(first - second).max() > 0.01
    assert "2 texts past the model's 64 tokens" in caplog.text


def test_encoding_resumes_and_repeats_nothing(model, monkeypatch):
    texts, seen, encode = [f"text {n}" for n in range(200)], [], TextBackbone.encode
    text_vectors(model, ["This loads the model, which is tried on a batch of its own."])

    def interrupted_once(backbone, batch):
        seen.append(len(batch))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return encode(backbone, batch)

    monkeypatch.setattr(TextBackbone, "encode", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        text_vectors(model, texts)
    vectors = text_vectors(model, texts)
    np.testing.assert_array_equal(text_vectors(model, ["new", texts[5], "new"])[1], vectors[5])
    assert seen == [64, 64, 64, 64, 8, 1]


def test_another_revision_of_a_model_recomputes_only_its_features(model, catalogue, caplog):
    Project.build(catalogue, settings=LIGHT | {"text.encoder": model}).embed()
    text_backbone(Path(model), num_hidden_layers=2)
    caplog.set_level("INFO")
    caplog.clear()
    Project.open().embed()
    assert [message for message in caplog.messages if message.startswith("Encoding")] == ["Encoding concert.text"]


def test_a_query_is_not_kept_in_the_cache(model, catalogue):
    project = Project.build(catalogue, settings=LIGHT | {"text.encoder": model})
    project.embed("features")
    (cache,) = cache_folder().glob("vectors/text-*")
    before = cache.read_bytes()
    assert len(project.search("a private wish")) == 10
    assert cache.read_bytes() == before


def test_a_batch_that_does_not_fit_is_halved(model, monkeypatch):
    texts, encode = [f"text {n}" for n in range(20)], TextBackbone.encode

    def small_only(backbone, batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return encode(backbone, batch)

    expected = TextBackbone(Path(model), TextSettings(encoder=model, precision="float32"), torch.device("cpu"))(texts)
    monkeypatch.setattr(TextBackbone, "encode", small_only)
    np.testing.assert_allclose(text_vectors(model, texts), expected, atol=1e-5)


def test_other_weights_are_another_model(model):
    before = identify(model, None, offline=True)
    text_backbone(Path("bert"), num_hidden_layers=2)
    assert identify(model, None, offline=True) != before


def test_a_missing_model_says_how_to_bring_it():
    with pytest.raises(AgheError, match=r"hf download no-such/model.*text\.encoder=tfidf"):
        identify("no-such/model", None, offline=True)


def test_the_wrong_kind_of_model_is_refused(model):
    with pytest.raises(AgheError, match="not an image model"):
        image_vectors(model, [[0]])
    with pytest.raises(AgheError, match="not a text model"):
        text_vectors(image_backbone(Path("dino")), ["a"])


@pytest.mark.parametrize("family", ["dinov2", "vit", "siglip"])
def test_images_are_pooled_as_each_family_is_meant_to_be(family):
    model = image_backbone(Path(family), family)
    vector = image_vectors(model, [[0]])[0]
    network, processor = (
        transformers.AutoModel.from_pretrained(model),
        transformers.AutoImageProcessor.from_pretrained(model),
    )
    size = {"size": {"height": 210, "width": 140}, "resample": 3} if family == "dinov2" else {}
    with torch.no_grad():
        output = getattr(network, "vision_model", network)(
            **processor(Image.open("0.png"), return_tensors="pt", **size)
        )
    expected = output.last_hidden_state[:, 0] if family == "vit" else output.pooler_output
    np.testing.assert_allclose(vector, unit_rows(expected.numpy())[0], atol=2e-3)


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
def test_several_images_of_any_shape_are_averaged(family):
    tall, wide, both = image_vectors(image_backbone(Path(family), family), [[0], [4], [0, 4]], patches=24)
    np.testing.assert_allclose(both, unit_rows((tall + wide)[None])[0], atol=1e-6)

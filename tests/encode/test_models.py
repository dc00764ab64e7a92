"""Each kind of model folder gives the right vectors, or is refused by name."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch
import transformers
from backbone_helpers import image_vectors, text_vectors
from helpers import write_files
from PIL import Image
from random_backbones import TINY, TOKENS, image_backbone, save_tokenizer, text_backbone

from aghe import AgheError, Runtime
from aghe.compute.linalg import unit_rows
from aghe.encode import backbone
from aghe.encode.encoder import encode
from aghe.encode.text import TextBackbone, TextEncoder
from aghe.graph.graph import Content
from aghe.recipe.settings import TextSettings

TEXTS = ["red kettle", "a jazz concert in the park", "x"]
FOLDER = Path("model")
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}


@pytest.fixture
def bert():
    text_backbone(FOLDER)
    return transformers.AutoModel.from_pretrained(FOLDER)


def saved(network):
    network.save_pretrained(FOLDER)
    save_tokenizer(FOLDER)
    return network.eval()


@torch.no_grad()
def outputs(network, texts=TEXTS):
    """Of each text on its own, so with no padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(FOLDER)
    return [network(input_ids=tokenizer(text, return_tensors="pt")["input_ids"]) for text in texts]


def states(network, texts=TEXTS):
    return [output.last_hidden_state[0] for output in outputs(network, texts)]


def assert_directions(found, expected):
    np.testing.assert_allclose(found, unit_rows(torch.stack(list(expected)).numpy()), atol=1e-5)


def edit_config(**keys):
    path = FOLDER / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def add_modules(*layers, **pooling):
    """Make the folder a sentence-transformers model. A layer is (kind, config, weights)."""
    modules = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config, weights) in enumerate([("Pooling", pooling, None), *layers], start=1):
        path = f"{number}_{kind}"
        modules.append({"path": path, "type": f"sentence_transformers.models.{kind}"})
        write_files({FOLDER / path / "config.json": json.dumps(config)})
        if weights:
            safetensors.torch.save_file(weights, FOLDER / path / "model.safetensors")
    (FOLDER / "modules.json").write_text(json.dumps(modules))


def dense(**config):
    generator = torch.Generator().manual_seed(0)
    weights = {"linear.weight": torch.randn(8, 32, generator=generator) / 4, "linear.bias": torch.ones(8)}
    return "Dense", {"activation_function": "torch.nn.modules.activation.Tanh", **config}, weights


@pytest.mark.parametrize("files", [["tokenizer.json"], ["tokenizer.json", "tokenizer_config.json"]])
def test_a_folder_without_a_tokenizer_is_refused(bert, files):
    for name in [*files, "vocab.txt"]:
        (FOLDER / name).unlink(missing_ok=True)
    with pytest.raises(AgheError, match="model has no tokenizer files"):
        text_vectors(FOLDER, TEXTS)


@pytest.mark.parametrize("modality", ["text", "image"])
def test_missing_weights_are_refused_by_name(modality):
    (text_backbone if modality == "text" else image_backbone)(FOLDER)
    edit_config(num_hidden_layers=2, **({"out_features": None, "out_indices": None} if modality == "image" else {}))
    with pytest.raises(AgheError, match=r"lacks \d+ weights .* random: \S*layers?\.1\."):
        text_vectors(FOLDER, TEXTS) if modality == "text" else image_vectors(FOLDER, [[0]])


def test_weights_that_are_not_used_may_be_missing():
    masked = saved(transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(TOKENS), **TINY)))
    assert_directions(text_vectors(FOLDER, TEXTS), (state.mean(0) for state in states(masked.bert)))


@pytest.mark.parametrize("damage", ["cut short", "other shapes", "not JSON", "unknown tokens"])
def test_a_damaged_model_is_refused(bert, damage):
    weights = FOLDER / "model.safetensors"
    match damage:
        case "cut short":
            weights.write_bytes(weights.read_bytes()[:-1000])
        case "other shapes":
            edit_config(intermediate_size=48)
        case "not JSON":
            (FOLDER / "modules.json").write_text("[")
        case "unknown tokens":
            saved(transformers.BertModel(transformers.BertConfig(vocab_size=10, **TINY)))
    with pytest.raises(AgheError, match=r"cannot be loaded|cannot encode texts"):
        text_vectors(FOLDER, TEXTS)


def test_a_dense_layer_is_applied(bert):
    layer = dense()
    add_modules(layer, ("Normalize", {}, None), pooling_mode_cls_token=True)
    expected = (torch.tanh(layer[2]["linear.weight"] @ state[0] + 1) for state in states(bert))
    assert_directions(text_vectors(FOLDER, TEXTS), expected)


@pytest.mark.parametrize(
    ("pooling", "formula"),
    [
        ({"pooling_mode": "lasttoken"}, lambda state: state[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda state: torch.arange(1.0, len(state) + 1) @ state),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda state: torch.cat([state.amax(0), state.sum(0) / len(state) ** 0.5]),
        ),
    ],
)
def test_every_pooling_is_followed(bert, pooling, formula):
    add_modules(**pooling)
    assert_directions(text_vectors(FOLDER, TEXTS), map(formula, states(bert)))


def test_the_models_own_prompt_is_used_and_left_out_of_the_mean_where_it_says(bert):
    add_modules(pooling_mode="mean", include_prompt=False)
    general = {"prompts": {"topic": "ab "}, "default_prompt_name": "topic"}
    (FOLDER / "config_sentence_transformers.json").write_text(json.dumps(general))
    prompted = states(bert, [f"ab {text}" for text in TEXTS])
    assert_directions(text_vectors(FOLDER, TEXTS), (state[3:].mean(0) for state in prompted))
    assert_directions(text_vectors(FOLDER, TEXTS, prefix=""), (state.mean(0) for state in states(bert)))


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        (("Router", {}, None), "the module Router"),
        (dense(activation_function="elsewhere.Tanh"), "the activation elsewhere.Tanh"),
        (("Dense", {}, None), "lacks 2_Dense/model.safetensors"),
    ],
)
def test_a_module_that_cannot_be_applied_is_refused_by_name(bert, layer, named):
    add_modules(layer)
    with pytest.raises(AgheError, match=named):
        text_vectors(FOLDER, TEXTS)


def weighted_by_length(network, windows):
    return sum(len(state) * torch.nn.functional.normalize(state.mean(0), dim=0) for state in states(network, windows))


def test_every_window_of_a_long_text_gets_the_prefix(bert):
    expected = weighted_by_length(bert, ["q r " + "a " * 60, "q r " + "b " * 30])
    assert_directions(text_vectors(FOLDER, ["a " * 60 + "b " * 30], prefix="q r "), [expected])


def test_a_state_without_a_version_is_fed_as_it_was_fitted_and_shares_no_cache(bert):
    add_modules(dense())
    settings = TextSettings(encoder=str(FOLDER), precision="float32", prefix="q r ", autoencoder=False)
    encoder = TextEncoder(settings, 0, Runtime())
    content = Content("text", pa.table({"text": ["a " * 60 + "b " * 30]}))
    current, state = encode(encoder, content)
    old, _ = encode(encoder, content, {})
    assert_directions(old.values, [weighted_by_length(bert, ["q r " + "a " * 60, "b " * 30])])
    assert current.values.shape == (1, 8)
    np.testing.assert_array_equal(encode(encoder, content, state)[0].values, current.values)
    with pytest.raises(AgheError, match="newer aghe"):
        encode(encoder, content, {"backbone_version": backbone.VERSION + 1})


def test_rotary_frequencies_stay_in_float32(monkeypatch):
    llama = saved(transformers.LlamaModel(transformers.LlamaConfig(vocab_size=len(TOKENS), **TINY)))
    monkeypatch.setattr(backbone, "cpu_has_bfloat16", lambda: True)
    network = TextBackbone(FOLDER, TextSettings(encoder="llama"), torch.device("cpu")).network
    assert network.embed_tokens.weight.dtype == torch.bfloat16
    assert torch.equal(network.rotary_emb.inv_freq, llama.rotary_emb.inv_freq)


def test_a_causal_model_is_read_at_its_last_token():
    llama = saved(transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(TOKENS), **TINY)))
    assert_directions(text_vectors(FOLDER, TEXTS), (state[-1] for state in states(llama.model)))


@pytest.mark.parametrize("architecture", ["DPRQuestionEncoder", "DPRContextEncoder"])
def test_dpr_gives_its_own_vector(architecture):
    config = transformers.DPRConfig(vocab_size=len(TOKENS), projection_dim=8, **TINY)
    dpr = saved(getattr(transformers, architecture)(config))
    assert_directions(text_vectors(FOLDER, TEXTS), (output.pooler_output[0] for output in outputs(dpr)))


@pytest.mark.parametrize("family", ["xlnet", "bart", "t5", "t5 encoder"])
def test_other_text_architectures(family):
    size = len(TOKENS)
    match family:
        case "xlnet":
            config = transformers.XLNetConfig(vocab_size=size, d_model=32, n_layer=1, n_head=2, d_inner=32)
            network = saved(transformers.XLNetModel(config))
        case "bart":
            sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
            network = saved(transformers.BartModel(transformers.BartConfig(vocab_size=size, d_model=32, **sizes)))
        case "t5":
            network = saved(transformers.T5Model(transformers.T5Config(vocab_size=size, **T5))).encoder
        case "t5 encoder":
            network = saved(transformers.T5EncoderModel(transformers.T5Config(vocab_size=size, **T5)))
    assert_directions(text_vectors(FOLDER, TEXTS), (state.mean(0) for state in states(network)))


def test_a_slow_tokenizer_reads_long_texts_too():
    network = transformers.T5EncoderModel(transformers.T5Config(vocab_size=384, **T5)).eval()
    network.save_pretrained(FOLDER)
    transformers.ByT5Tokenizer(model_max_length=11).save_pretrained(FOLDER)
    expected = weighted_by_length(network, ["a" * 10, "bbb"])
    assert_directions(text_vectors(FOLDER, ["a" * 10 + "bbb"]), [expected])


@pytest.mark.parametrize(("family", "patches"), [("mae", None), ("naflex", None), ("naflex", 24)])
@torch.no_grad()
def test_other_image_architectures(family, patches):
    image_backbone(FOLDER, family)
    random_state = torch.get_rng_state()
    found = image_vectors(FOLDER, [[0], [4]], patches=patches)
    assert torch.equal(torch.get_rng_state(), random_state)

    processor = transformers.AutoImageProcessor.from_pretrained(FOLDER)
    options = {"max_num_patches": patches} if patches else {}
    inputs = processor([Image.open("0.png"), Image.open("4.png")], return_tensors="pt", **options)
    if family == "mae":
        expected = transformers.AutoModel.from_pretrained(FOLDER, mask_ratio=0.0)(**inputs).last_hidden_state[:, 0]
    else:
        expected = transformers.AutoModel.from_pretrained(FOLDER).get_image_features(**inputs).pooler_output
    assert_directions(found, expected)


def test_a_model_that_draws_random_numbers_is_refused(bert, monkeypatch):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, values: torch.nn.functional.dropout(values))
    with pytest.raises(AgheError, match="draws random numbers"):
        text_vectors(FOLDER, TEXTS)


@pytest.fixture
def no_kernels(monkeypatch):
    """Stands in for transformers' loader of hub kernels, so that no request can leave."""
    from transformers.integrations import hub_kernels

    asked = []

    def refuse(name, *_, **__):
        asked.append(name)
        raise ImportError(name)

    monkeypatch.setattr(hub_kernels, "get_kernel", refuse, raising=False)
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", refuse)
    yield
    assert not asked


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation", "experts_implementation"])
def test_a_config_cannot_choose_a_kernel(bert, no_kernels, key):
    edit_config(**{key: "kernels-community/some-kernel"})
    assert_directions(text_vectors(FOLDER, TEXTS), (state.mean(0) for state in states(bert)))


def test_nor_can_the_config_of_a_tower(no_kernels):
    image_backbone(FOLDER, "siglip")
    expected = image_vectors(FOLDER, [[0]])
    vision = json.loads((FOLDER / "config.json").read_text())["vision_config"]
    edit_config(vision_config=vision | {"attn_implementation": "kernels-community/some-kernel"})
    np.testing.assert_array_equal(image_vectors(FOLDER, [[0]]), expected)


def test_a_quantised_model_is_refused(bert, no_kernels):
    edit_config(quantization_config={"quant_method": "mxfp4"})
    with pytest.raises(AgheError, match="is quantised"):
        text_vectors(FOLDER, TEXTS)


def test_a_model_stays_loaded_until_its_files_change(bert, monkeypatch):
    loads = []
    load = TextBackbone.load
    monkeypatch.setattr(TextBackbone, "load", lambda *arguments: loads.append(load(*arguments)))
    text_vectors(FOLDER, ["one"])
    text_vectors(FOLDER, ["two"])
    assert len(loads) == 1
    text_backbone(FOLDER, num_hidden_layers=2)
    text_vectors(FOLDER, ["two"])
    assert len(loads) == 2

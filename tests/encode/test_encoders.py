from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import graph_of, neighbour_accuracy
from PIL import Image
from scipy.spatial.distance import pdist

from aghe.build.content import vector_lists
from aghe.compute.runtime import Runtime
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.encoder import encode, make_encoder
from aghe.graph.graph import Content
from aghe.graph.neighbourhoods import neighbourhoods
from aghe.io.state import load_state, save_state
from aghe.recipe.load import locate, read_recipe, validate, with_overrides
from aghe.recipe.settings import TextSettings

RECIPE = validate(
    with_overrides(read_recipe(locate("imdb")), {"text.encoder": "tfidf", "image.encoder": "pixels", "vectors.dim": 4})
)
CLASSES = np.arange(60) % 3


def planted(modality):
    """Sixty rows in three classes, then an empty one."""
    rng = np.random.default_rng(0)
    match modality:
        case "text":
            columns = {"text": [" ".join(f"w{c}x{n}" for n in rng.choice(6, 4)) + " the 猫" for c in CLASSES]}
        case "numbers":
            columns = {"budget": 1000.0**CLASSES * rng.uniform(1, 5, 60), "gaps": pa.nulls(60, pa.float64())}
        case "categories":
            columns = {"tags": [[f"class {c}", f"rare {n}", f"other {n}"] for n, c in enumerate(CLASSES)]}
        case "vectors":
            columns = {"vector": vector_lists((np.eye(3, 9)[CLASSES] + rng.normal(0, 0.1, (60, 9))).astype(np.float32))}
        case "image":
            for n, c in enumerate(CLASSES):
                Image.fromarray((rng.uniform(0, 100, (20, 20, 3)) + 150 * np.eye(3)[c]).astype(np.uint8)).save(
                    f"{n}.png"
                )
            columns = {"digest": [[str(n)] for n in range(60)], "path": [[f"{n}.png"] for n in range(60)]}
        case "subgraph":
            # Every member has two neighbours and every graph twelve members: only the shape differs.
            rings = [(3, 3, 3, 3), (4, 4, 4), (6, 6)]
            columns = {"source": [], "target": []}
            for c in CLASSES:
                members = rng.permutation(12).astype(str).reshape(len(rings[c]), -1)
                columns["source"].append(members.ravel().tolist())
                columns["target"].append(np.roll(members, 1, axis=1).ravel().tolist())
    return Content(modality, pa.table(columns).take(pa.array([*range(60), None])))


@pytest.mark.parametrize("modality", ["text", "numbers", "categories", "vectors", "image", "subgraph"])
def test_planted_classes_separate_and_the_saved_state_encodes_new_rows(modality):
    content, encoder = planted(modality), make_encoder(modality, RECIPE, Runtime())
    block, state = encode(encoder, content)
    assert neighbour_accuracy(block.values[:60], CLASSES) > 0.93
    assert block.present.tolist() == [True] * 60 + [False]
    assert not block.values[60].any()

    save_state(state, Path("state"))
    few, _ = encode(encoder, Content(modality, content.columns.slice(3, 2)), load_state(Path("state")))
    np.testing.assert_allclose(few.values, block.values[3:5], atol=1e-4)
    np.testing.assert_array_equal(encode(encoder, content)[0].values, block.values)


@pytest.mark.parametrize("modality", ["text", "numbers", "categories", "vectors", "image", "subgraph"])
def test_a_single_row_can_be_encoded(modality):
    block, _ = encode(
        make_encoder(modality, RECIPE, Runtime()), Content(modality, planted(modality).columns.slice(0, 1))
    )
    assert block.present.all() and np.isfinite(block.values).all()


def test_the_autoencoder_learns_and_keeps_distances():
    rng = np.random.default_rng(0)
    inputs = np.tanh(rng.normal(size=(1000, 6)) @ rng.normal(size=(6, 40))).astype(np.float32)
    autoencoder, random_state = Autoencoder(TextSettings(dim=16), 0, Runtime()), torch.get_rng_state()
    state = autoencoder.fit(inputs)
    codes = autoencoder.transform(state, inputs)
    assert codes.shape == (1000, 16)
    assert np.abs(state["network.encoder.2.weight"]).max() > 0
    assert np.corrcoef(pdist(inputs), pdist(codes))[0, 1] > 0.98
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_stored_autoencoder_gives_the_codes_of_torchs_layers():
    inputs = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)
    layers = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.GELU(), torch.nn.Linear(9, 4, bias=False))
    state = {f"network.encoder.{name}": weights.numpy() for name, weights in layers.state_dict().items()}
    state |= {"network.axes": np.eye(6, 4, dtype=np.float32), "mean": np.zeros(6, np.float32), "scale": 1.0}
    expected = inputs[:, :4] + layers(torch.tensor(inputs)).detach().numpy()
    codes = Autoencoder(TextSettings(), 0, Runtime()).transform(state, inputs)
    np.testing.assert_allclose(codes, expected, atol=1e-6)


def test_a_neighbourhood_has_the_edges_among_its_members():
    graph = graph_of(
        {"n": 5, "other": 1}, knows=("n", "n", [(0, 1), (0, 2), (1, 2), (2, 3)]), r=("n", "other", [(0, 0)])
    )

    def sizes(hops, limit):
        return [len(ends) for ends in neighbourhoods(graph, "n", ["knows"], hops, limit).columns["source"].to_pylist()]

    assert sizes(1, 200) == [3, 3, 4, 1, 0]
    assert sizes(2, 200) == [4, 4, 4, 4, 0]
    assert sizes(2, 2) == [1, 1, 1, 1, 0]

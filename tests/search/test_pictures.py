"""Search by a photo, and by a description of pictures."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import cli, cli_json, picture, write_files
from PIL import Image
from random_backbones import image_backbone

from aghe import AgheError, Project
from aghe.search.queries import combined

ITEMS = 12
RECIPE = """
name = "shop"
text = { encoder = "tfidf", autoencoder = false }
image = { encoder = "model", precision = "float32" }
tables.items.path = "items.csv"
nodes.item = { table = "items", id = "id", image = "{photo}" }
"""


def shop(family, **settings):
    """Items with a picture each, of which only the first two have text; and one with text alone."""
    image_backbone(Path("model"), family)
    texts = ["wool sock", "wool hat", *[""] * (ITEMS - 2)]
    rows = [f"i{number},{number}.png,{text},{number}" for number, text in enumerate(texts)]
    write_files({f"{number}.png": picture(number) for number in range(ITEMS)})
    write_files({"aghe.toml": RECIPE, "items.csv": "\n".join(["id,photo,title,price", *rows, "plain,,sock hat,99"])})
    project = Project.build("aghe.toml", settings=settings)
    project.embed("features")
    return project


def test_a_photo_finds_its_item_under_the_rules():
    project = shop("dinov2")
    Image.open("7.png").save("photo.jpg", quality=100, subsampling=0)  # A random model tolerates little.
    found = cli_json("search", "--image", "photo.jpg", "-k", 99)["results"]
    assert (found[0]["source"], found[0]["target"]) == ("photo.jpg", "i7")
    assert len(found) == ITEMS

    same = project.search(image=Path("7.png").read_bytes(), k=1)
    assert same["target"].tolist() == ["i7"] and same["score"][0] == pytest.approx(1, abs=1e-5)
    assert set(project.search(image="photo.jpg", where="price < 2")["target"]) == {"i0", "i1"}


def test_a_bad_question_is_refused():
    project = shop("dinov2")
    with pytest.raises(AgheError, match=r"items\.csv cannot be searched by \(unreadable\)"):
        project.search(image="items.csv")
    with pytest.raises(AgheError, match=r"no image file gone\.png"):
        project.search(image="gone.png")
    with pytest.raises(AgheError, match="larger than the 50 MB"):
        project.search(image=bytes(50_000_001))
    with pytest.raises(AgheError, match="needs a node type with text"):
        project.search("sock")
    assert "a text or an image" in cli("search", status=2).output
    assert "a text or an image" in cli("search", "sock", "--image", "1.png", status=2).output


@pytest.mark.parametrize(("family", "autoencoder"), [("siglip", True), ("clip", False)])
@torch.no_grad()
def test_a_description_ranks_pictures_as_the_model_does(family, autoencoder):
    found = shop(family, **{"image.autoencoder": autoencoder}).search("Red kettle", ITEMS).set_index("target")["score"]

    tokens = transformers.AutoTokenizer.from_pretrained("model")(
        ["red kettle"], padding="max_length", return_token_type_ids=False, return_tensors="pt"
    )
    images = [Image.open(f"{number}.png") for number in range(ITEMS)]
    pixels = transformers.AutoImageProcessor.from_pretrained("model")(images, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained("model")(**tokens, **pixels).logits_per_text[0]
    assert np.corrcoef(found[[f"i{number}" for number in range(ITEMS)]], expected)[0, 1] > 0.99


def test_items_are_found_by_text_or_by_picture_whichever_they_have():
    project = shop("siglip", **{"nodes.item.text": "title"})
    assert len(project.search("sock", 99)) == ITEMS + 1
    assert len(project.search("words that no title has", 99)) == ITEMS


def test_scores_on_different_scales_count_alike():
    by_text = np.array([0.9, 0.7, -np.inf, -np.inf])
    by_picture = np.array([30.0, -np.inf, 10.0, -np.inf])
    np.testing.assert_allclose(combined([by_text, by_picture]), [2**0.5, -1, -1, -np.inf], rtol=1e-6)

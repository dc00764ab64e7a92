from pathlib import Path

import numpy as np
import pytest
from helpers import cli
from random_backbones import text_backbone
from shops import exported, items, write_shop

from aghe import AgheError
from aghe.recipe.load import read_recipe, validate
from aghe.recipe.quality import BEST_MODELS


def models(**keys):
    recipe = validate({"name": "x", "graph": {}} | keys)
    return {"text": recipe.text.encoder, "image": recipe.image.encoder}


def test_best_chooses_both_models_unless_the_recipe_names_one():
    assert models() == models(quality="default") == {"text": "intfloat/e5-small-v2", "image": "facebook/dinov2-small"}
    assert models(quality="best") == models(quality="best", text={"dim": 8}) == BEST_MODELS
    assert models(quality="best", text={"encoder": "intfloat/e5-small-v2"}) == BEST_MODELS | {"text": models()["text"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"quality": "high"}, "'default' or 'best'"), ({"quality": "best", "text": "tfidf"}, "should be a table of keys")],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(AgheError, match=message):
        models(**keys)


def test_init_writes_the_key_and_keeps_a_multilingual_model():
    items(range(30)).to_csv("items.csv", index=False)
    assert '"default" or "best"' in cli("init", "items.csv", "--quality", "high", status=2).stderr
    cli("init", "items.csv", "--quality", "best")
    keys = read_recipe(Path("aghe.toml"))
    assert keys["quality"] == "best" and not {"text", "image"} & keys.keys()

    items(range(30)).assign(title=[f"商品の名前 {n}" for n in range(30)]).to_csv("items.csv", index=False)
    cli("init", "items.csv", "--quality", "best", "--force")
    recipe = validate(read_recipe(Path("aghe.toml")))
    assert "multilingual" in recipe.text.encoder and recipe.image.encoder == BEST_MODELS["image"]


def test_a_space_keeps_its_quality_and_the_model_that_it_stood_for(monkeypatch):
    write_shop()
    Path("aghe.toml").write_text(Path("aghe.toml").read_text().replace('encoder = "tfidf", ', ""))
    monkeypatch.setitem(BEST_MODELS, "text", text_backbone(Path("bert")))
    cli("build-graph")
    cli("embed", "--set", "quality=best")
    before, space = exported()

    monkeypatch.setitem(BEST_MODELS, "text", "pick-of-a-later-release")
    cli("build-graph")
    assert "Keeping the space's quality=best" in cli("embed", "--offline").stderr
    after, same_space = exported()
    assert same_space == space
    np.testing.assert_array_equal(np.stack(before.embedding), np.stack(after.embedding))

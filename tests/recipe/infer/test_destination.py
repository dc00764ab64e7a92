import tomllib
from pathlib import Path

import pytest
from helpers import cli, write_files

import aghe

ITEMS = "id,title\n" + "".join(f"p{n},Thing number {n}\n" for n in range(9))


def name_of(recipe):
    return tomllib.loads(Path(recipe).read_text())["name"]


def test_recipes_run_from_one_folder_have_different_names():
    write_files({"items.csv": ITEMS, "other/items.csv": ITEMS, "artifacts/old/workspace.json": "{}"})
    recipes = ["aghe.toml", "items.toml", "Items!.toml", "a/aghe.toml", "b/aghe.toml", "a/items.toml", "old.toml"]
    for recipe in [*recipes, "imdb.toml"]:
        aghe.init("items.csv", out=recipe)
    names = {name_of(recipe) for recipe in [*recipes, "imdb.toml"]}
    assert len(names) == len(recipes) + 1
    assert not names & {"old", "imdb"}


def test_a_recipe_written_again_keeps_its_name():
    write_files({"items.csv": ITEMS, "goods.csv": ITEMS})
    aghe.init("items.csv")
    aghe.init("items.csv", out="items.toml")
    write_files({"artifacts/items/workspace.json": "{}", "artifacts/items_2/workspace.json": "{}"})
    aghe.init("goods.csv", overwrite=True)
    aghe.init("items.csv", out="items.toml", overwrite=True)
    assert [name_of("aghe.toml"), name_of("items.toml")] == ["items", "items_2"]


@pytest.mark.parametrize("text", ['[project]\nname = "mine"\n', 'name = "mine"\n', "not TOML", ""])
def test_force_replaces_only_recipes(text):
    write_files({"items.csv": ITEMS, "pyproject.toml": text})
    assert "no aghe recipe" in cli("init", "items.csv", "--force", "--out", "pyproject.toml", status=2).stderr
    assert Path("pyproject.toml").read_text() == text


def test_force_replaces_a_recipe_written_by_hand():
    write_files({"items.csv": ITEMS, "shop.toml": 'name = "mine"\n[nodes.item]\ntable = "lost"\n'})
    aghe.init("items.csv", out="shop.toml", overwrite=True)
    assert name_of("shop.toml") == "mine"
    assert "items.csv" in Path("shop.toml").read_text()

"""A space pins the revision of a pretrained model, which the recipe that started the space left open."""

from pathlib import Path

import pytest
from helpers import cli
from random_backbones import text_backbone
from shops import exported, write_shop

from aghe import Project


@pytest.fixture(autouse=True)
def shop_with_a_backbone():
    write_shop()
    recipe = Path("aghe.toml")
    recipe.write_text(recipe.read_text().replace("tfidf", text_backbone(Path("bert"))))
    cli("build-graph")


@pytest.mark.parametrize("command", ["evaluate --cv 1x2", "similar p1", "predict", "export"])
def test_any_command_can_start_the_first_space(command):
    cli(*command.split())
    space = Project.open().space
    assert space is not None
    assert exported()[1] == space


def test_a_space_of_walks_takes_a_composition_with_text():
    walks = Project.open().embed("metapath")
    assert Project.open().embed("full").space == walks.space


def test_a_fresh_fit_gives_the_id_that_exports_give():
    first = Project.open().embed()
    printed = cli("embed", "--fresh").stderr
    second = exported()[1]
    assert second != first.space
    assert f"a new space, {second}," in printed

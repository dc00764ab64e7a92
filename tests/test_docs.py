"""The manual's examples run: `sh`, `python` and `toml` blocks. `console` blocks need real data or a network."""

import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
from helpers import cli
from pydantic import BaseModel

from aghe import Project
from aghe.demo import write_catalogue
from aghe.recipe.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_DOWNLOAD = ["--set", "text.encoder=tfidf", "--set", "image.encoder=pixels"]


def run_examples(page):
    names, blocks = {}, re.findall(r"```(sh|python|toml)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path("example.toml").write_text(text)
            assert Project.build("example.toml").summary()["edges"]
        for program, *arguments in map(shlex.split, text.splitlines()) if language == "sh" else ():
            assert program == "aghe" and cli(*arguments, *(NO_DOWNLOAD if arguments == ["run"] else [])).stdout


def test_the_examples_on_the_demo():
    assert "synthetic" in cli("demo").stderr
    for page in ("evaluation.md", "recommending.md", "search.md", "exports.md", "api.md"):
        run_examples(page)


def test_the_examples_on_ones_own_files():
    shutil.copytree(write_catalogue(Path("source"), concerts=120).parent, ".", dirs_exist_ok=True)
    Path("aghe.toml").unlink()
    for page in ("your-data.md", "recipes.md"):
        run_examples(page)


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield from (name, *keys_of(field.annotation))
    for inner in get_args(annotation):
        yield from keys_of(inner)


def test_every_recipe_key_is_in_the_manual():
    code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/recipes.md").read_text()))
    assert set(keys_of(Recipe)) - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", target.read_text())
            ]

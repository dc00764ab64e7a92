"""The manual's examples run: `sh`, `python` and `toml` blocks. `console` blocks need real data or a network."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
from helpers import cli, learn_posters_roughly
from pydantic import BaseModel

from aghe import Project
from aghe.demo import write_catalogue
from aghe.recipe.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_DOWNLOAD = ["--set", "text.encoder=tfidf", "--set", "image.encoder=pixels"]
DEFAULT_SERVER = "http://127.0.0.1:8000"


@contextmanager
def serving(arguments):
    """Run `aghe serve` in another process, on a free port, and give its address."""
    command = [sys.executable, "-m", "aghe", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"Serving on (http://[\d.]+:\d+)", said)):
                line = server.stderr.readline()
                assert line, f"The server ended, saying: {said}"
                said += line
            yield address[1]
        finally:
            server.terminate()


def run_examples(page):
    """Run a page's blocks in order, and return the names that its Python has set."""
    blocks = re.findall(r"```(sh|python|toml)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    names = {}
    address = None
    with ExitStack() as running:
        for language, text in blocks:
            if language == "python":
                exec(text.replace(DEFAULT_SERVER, str(address)), names)
            elif language == "toml":
                Path("example.toml").write_text(text)
                assert Project.build("example.toml").summary()["edges"]
            for program, *arguments in map(shlex.split, text.splitlines()) if language == "sh" else ():
                assert program == "aghe"
                if arguments[0] == "serve":
                    address = running.enter_context(serving(arguments))
                else:
                    assert cli(*arguments, *(NO_DOWNLOAD if arguments == ["run"] else [])).stdout
    return names


def test_the_tutorial(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = run_examples("tutorial.md")
    # The visitor has a tent and a lantern, and so has the customer who came overnight.
    items = names["items"]
    assert set(items.label[names["rows"][0]]) == {"camping"}
    lists = pd.read_csv("recommendations.csv")
    assert items.label[items.id.isin(lists.target[lists.source == "C300"])].mode().tolist() == ["camping"]


def test_the_reference_is_what_the_code_gives():
    script = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "Run `make reference`."


def test_the_demo_runs_all_five_stages_and_then_the_examples_on_it():
    result = cli("demo", "--offline", "--json")
    report = json.loads(result.stdout)
    assert "synthetic" in result.stderr
    assert report["results"][0]["micro_f1"] > report["baselines"][0]["micro_f1"] + 0.3
    concerts = pd.read_parquet("artifacts/demo/export/nodes/concert.parquet")
    assert concerts.predicted_label.notna().all() and (~concerts.has_image).sum() == 8
    assert "full          svm" in cli("info").stdout

    for page in ("evaluation.md", "recommending.md", "search.md", "exports.md", "api.md"):
        run_examples(page)


def test_the_examples_on_ones_own_files(monkeypatch):
    learn_posters_roughly(monkeypatch)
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


@pytest.mark.parametrize("page", ["method.md", "architecture.md"])
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`(?!benchmarks/)(\w+/[\w/]+\.py)`", (ROOT / "docs" / page).read_text())
    assert named and [path for path in named if not (ROOT / "aghe" / path).exists()] == []


def anchor_of(title):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in map(anchor_of, re.findall(r"(?m)^#+ (.*)", target.read_text()))

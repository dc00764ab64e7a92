"""The commands. Each imports the library only when it runs, so that --help is instant."""

import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aghe import __version__
from aghe.cli import text
from aghe.cli.options import (
    Classifiers,
    Compositions,
    Cv,
    Data,
    Dim,
    Formats,
    Out,
    RecipeArgument,
    Shared,
    option,
    reporting,
    with_shared_options,
)
from aghe.errors import AgheError, check_choice

if TYPE_CHECKING:
    from aghe.pipeline.project import Project

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
log = logging.getLogger(__name__)


def main() -> None:
    # A name that the terminal's encoding lacks must not end a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="aghe")


def command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command()(with_shared_options(function))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"aghe {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a catalogue into a graph, embed every node, score the embeddings, and export them."""


@command
def demo(shared: Shared) -> None:
    """Run all five stages on a small synthetic catalogue. Nothing is downloaded."""
    from aghe.demo import write_catalogue
    from aghe.workspace import DEFAULT_PARENT, Workspace

    folder = Workspace.create(shared.workspace or DEFAULT_PARENT / "demo").path / "synthetic-catalogue"
    log.info("The demo's concerts are synthetic: its scores say nothing of real data. Its files are in %s", folder)
    recipe = folder / "aghe.toml" if (folder / "aghe.toml").exists() else write_catalogue(folder)
    _run(shared, shared.build(recipe, None), composition=["full", "metapath", "features", "agg+metapath"])


@app.command()
def init(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables, or folders of them.", show_default=False)
    ],
    images: Annotated[Path | None, option("--images", "DIR", "A folder of the items' images.")] = None,
    label: Annotated[str | None, option("--label", "COLUMN", "The column of classes to score against.")] = None,
    out: Annotated[Path, option("--out", "FILE", "The recipe to write. Default: aghe.toml.")] = Path("aghe.toml"),
    force: Annotated[bool, option("--force", None, "Replace the recipe if it exists.")] = False,
    as_json: Annotated[bool, option("--json", None, "Print the result as JSON.")] = False,
) -> None:
    """Write a recipe for your own tables and images."""
    from aghe.draft import draft

    with reporting():
        report = draft.init(files, images=images, label=label, out=out, overwrite=force)
    Shared(as_json=as_json).show(report, text.drafted)


@command
def fetch(
    shared: Shared,
    name: Annotated[
        str, typer.Argument(help="A built-in recipe, or the path of one with downloads.", show_default=False)
    ],
    data: Annotated[Path | None, option("--data", "DIR", "The folder to fill. Default: aghe's cache.")] = None,
    posters: Annotated[bool, option("--posters", None, "Add posters and plots from TMDB. Needs TMDB_API_KEY.")] = False,
) -> None:
    """Download a recipe's data."""
    from aghe.pipeline import fetching

    report = fetching.fetch(name, data=data, posters=posters, settings=shared.settings(), runtime=shared.runtime())
    shared.show(report, text.fetched)


@command
def build_graph(shared: Shared, recipe: RecipeArgument = None, data: Data = None) -> None:
    """Stage 1: build typed nodes and edges from a recipe's tables."""
    shared.show(shared.build(recipe, data).summary(), text.graph)


@command
def embed(shared: Shared, composition: Compositions = None, dim: Dim = None) -> None:
    """Stages 2 and 3: encode the content, and give every node a vector."""
    project = shared.open(seeded=True)
    reports = [embedding.info for embedding in project.embed_each(composition, dim)]
    combined = reports[-1] | {"metapath": next((r["metapath"] for r in reports if r["metapath"]), None)}
    shared.show(combined | {"embeddings": reports}, text.embeddings)


@command
def evaluate(
    shared: Shared,
    composition: Compositions = None,
    classifier: Classifiers = None,
    cv: Cv = None,
    holdout: Annotated[float | None, option("--holdout", "SHARE", "Score on this share, such as 0.2.")] = None,
    split: Annotated[str | None, option("--split", "given", "Use the data's own training and test nodes.")] = None,
    task: Annotated[str, option("--task", "T", "classify (default).")] = "classify",
) -> None:
    """Stage 4: score how well the embeddings predict the labels."""
    check_choice("task", task, ["classify"])
    report = shared.open().evaluate(composition, classifier, cv=cv, holdout=holdout, split=split, seed=shared.seed)
    shared.show(report, text.scores)


@command
def predict(
    shared: Shared,
    composition: Annotated[str | None, option("--composition", "C", "Default: the one embedded last.")] = None,
    classifier: Annotated[str | None, option("--classifier", "K", "svm (default), xgboost or ensemble.")] = None,
) -> None:
    """Stage 4: predict a label for every node, for exports to carry."""
    shared.show(shared.open().predict(composition, classifier, seed=shared.seed), text.predictions)


@command
def export(shared: Shared, format: Formats = None, composition: Compositions = None, out: Out = None) -> None:
    """Stage 5: write the enriched graph in a format that other tools read."""
    paths = shared.open(seeded=True).export(format, composition, out)
    shared.show({"exported": list(map(str, paths))}, text.exported)


@command
def run(
    shared: Shared,
    recipe: RecipeArgument = None,
    data: Data = None,
    composition: Compositions = None,
    classifier: Classifiers = None,
    dim: Dim = None,
    cv: Cv = None,
    format: Formats = None,
    out: Out = None,
) -> None:
    """Run all five stages."""
    if recipe is None and not Path("aghe.toml").is_file():
        raise AgheError("There is no aghe.toml here. Name a recipe, write one with `aghe init`, or try `aghe demo`.")
    _run(
        shared,
        shared.build(recipe, data),
        composition=composition,
        classifier=classifier,
        dim=dim,
        cv=cv,
        format=format,
        out=out,
    )


@command
def info(shared: Shared) -> None:
    """Show what a workspace holds."""
    shared.show(shared.open().info(), text.info)


def _run(shared: Shared, project: "Project", **choices: Any) -> None:
    built = project.summary()
    if not shared.as_json:
        typer.echo(text.graph(built) + "\n")
    shared.show(built | project.run(**choices), text.run)

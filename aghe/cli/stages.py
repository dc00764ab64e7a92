"""The commands for the five stages."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aghe.cli import scores, text
from aghe.cli.app import command
from aghe.cli.layout import printable_lines
from aghe.cli.options import (
    Classifiers,
    Composition,
    Compositions,
    Cv,
    Data,
    Dim,
    Formats,
    Out,
    RecipeArgument,
    Shared,
    option,
)
from aghe.errors import AgheError

if TYPE_CHECKING:
    from aghe.project import Project

log = logging.getLogger(__name__)


@command
def demo(shared: Shared) -> None:
    """Run all five stages on a small synthetic catalogue. Nothing is downloaded."""
    from aghe.demo import write_catalogue
    from aghe.store.workspace import DEFAULT_PARENT, Workspace

    folder = Workspace.create(shared.workspace or DEFAULT_PARENT / "demo").path / "synthetic-catalogue"
    log.info("The demo's concerts are synthetic: its scores say nothing of real data. Its files are in %s", folder)
    recipe = folder / "aghe.toml" if (folder / "aghe.toml").exists() else write_catalogue(folder)
    _run(shared, shared.build(recipe, None), composition=["full", "metapath", "features", "agg+metapath"])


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
def embed(
    shared: Shared,
    composition: Compositions = None,
    dim: Dim = None,
    fresh: Annotated[bool, option("--fresh", None, "Fit everything again from the recipe, in a new space.")] = False,
) -> None:
    """Stages 2 and 3: encode the content, and give every node a vector."""
    reports = [embedding.info for embedding in shared.open(seeded=True).embed_each(composition, dim, fresh=fresh)]
    combined = reports[-1] | {"metapath": next((r["metapath"] for r in reports if r["metapath"]), None)}
    shared.show(combined | {"embeddings": reports}, text.embeddings)


@command
def evaluate(
    shared: Shared,
    task: Annotated[str, option("--task", "T", "classify (default), link or cluster.")] = "classify",
    composition: Compositions = None,
    classifier: Classifiers = None,
    cv: Cv = None,
    holdout: Annotated[float | None, option("--holdout", "SHARE", "Score on this share, such as 0.2.")] = None,
    split: Annotated[
        str | None, option("--split", "S", "For labels: given. For links: date, time, last, random or cold.")
    ] = None,
    seeds: Annotated[
        str | None, option("--seeds", "N", "Embed again with N seeds, or with a list such as 1,2,3.")
    ] = None,
    tune: Annotated[
        bool, option("--tune", None, "Choose the classifier's settings inside each training fold.")
    ] = False,
    ablate: Annotated[
        bool, option("--ablate", None, "Show what each modality and relation adds, and normalising.")
    ] = False,
    details: Annotated[bool, option("--details", None, "Print each class's scores and the confusion matrix.")] = False,
    relation: Annotated[str | None, option("--relation", "R", "The links to predict. Default: the recipe's.")] = None,
    date: Annotated[str | None, option("--date", "DAY", "Hold out all links from this day on.")] = None,
    k: Annotated[
        int | None, option("-k", "N", "For links, the length of a list (10); for clusters, their number.")
    ] = None,
) -> None:
    """Stage 4: score the embeddings on labels, links or clusters."""
    report = shared.open().evaluate(
        composition,
        classifier,
        task=task,
        cv=cv,
        holdout=holdout,
        split=split,
        seed=shared.seed,
        seeds=None if seeds is None else _count_or_list(seeds),
        tune=tune,
        ablate=ablate,
        relation=relation,
        date=date,
        k=k,
    )
    shared.show(report, lambda report: scores.scores(report, details))


def _count_or_list(seeds: str) -> int | list[int]:
    try:
        return [int(seed) for seed in seeds.split(",")] if "," in seeds else int(seeds)
    except ValueError:
        raise AgheError(f'--seeds takes a count, or a list such as 1,2,3; not "{seeds}".') from None


@command
def predict(
    shared: Shared,
    composition: Composition = None,
    classifier: Annotated[
        str | None, option("--classifier", "K", "svm (default), xgboost, ensemble or sehgnn.")
    ] = None,
    clusters: Annotated[int | None, option("--clusters", "N", "How many clusters the items get.")] = None,
) -> None:
    """Stage 4: predict labels, clusters and links, for exports to carry."""
    shared.show(shared.open().predict(composition, classifier, clusters=clusters, seed=shared.seed), text.predictions)


@command
def export(
    shared: Shared,
    format: Formats = None,
    composition: Compositions = None,
    out: Out = None,
    float16: Annotated[bool, option("--float16", None, "Halve the vectors' size.")] = False,
    fused: Annotated[bool, option("--fused", None, "Add SeHGNN's fused vector, which has seen the labels.")] = False,
    split: Annotated[str | None, option("--split", "S", "For recbole and mmrec: time, date, last or random.")] = None,
    all_links: Annotated[
        bool, option("--all-links", None, "For those two: embed the test links too. Not for benchmarks.")
    ] = False,
) -> None:
    """Stage 5: write the enriched graph in a format that other tools read."""
    paths = shared.open(seeded=True).export(
        format, composition, out, float16=float16, fused=fused, split=split, all_links=all_links
    )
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
    """Run all five stages, and write the report."""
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


def _run(shared: Shared, project: "Project", **choices: Any) -> None:
    built = project.summary()
    if not shared.as_json:
        typer.echo(printable_lines(text.graph(built)) + "\n")
    shared.show(built | project.run(**choices), text.run)

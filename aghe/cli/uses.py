"""The commands that use a finished workspace, and keep it up."""

import csv
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aghe.cli import text
from aghe.cli.app import command
from aghe.cli.options import Composition, Shared, option
from aghe.cli.rules import Among, MaxPer, Where, parse_max_per
from aghe.errors import AgheError

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

K = Annotated[int, option("-k", "N", "How many to list. Default: 10.")]
OutFile = Annotated[
    Path | None, option("--out", "FILE", "Write source, target, rank and score to a .csv or .parquet file.")
]
Type = Annotated[str | None, option("--type", "TYPE", "The node type to list.")]


@command
def recommend(
    shared: Shared,
    users: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Whom to recommend to.", show_default=False)
    ] = None,
    everyone: Annotated[bool, option("--all", None, "Recommend to everyone.")] = False,
    history: Annotated[
        list[str] | None,
        option(
            "--history", "IDS", "A visitor's items, or more of ID's, oldest first: ids with commas between, or a file."
        ),
    ] = None,
    histories: Annotated[
        Path | None, option("--histories", "FILE", "Whole histories, in the columns source, target and perhaps time.")
    ] = None,
    k: K = 10,
    where: Where = None,
    among: Among = None,
    max_per: MaxPer = None,
    allow_seen: Annotated[bool, option("--allow-seen", None, "Keep items that the user already has.")] = False,
    explain: Annotated[bool, option("--explain", None, "Give reasons with --all and --out too.")] = False,
    relation: Annotated[
        str | None, option("--relation", "R", "Default: the one in the recipe's recommend table.")
    ] = None,
    out: OutFile = None,
) -> None:
    """Recommend items to users, to visitors, or to everyone."""
    if bool(users or history) + everyone + bool(histories) != 1:
        raise AgheError("Give one of: an ID or --history or both, --all, or --histories.")
    visited: Path | list[str] | None = [one for ids in csv.reader(history) for one in ids] if history else None
    if history and len(history[0]) < 250 and Path(history[0]).is_file():
        visited = Path(history[0])
    limits = parse_max_per(max_per)
    frame = shared.open(seeded=True).recommend(
        users or None,
        k,
        history=visited,
        histories=histories,
        where=where,
        among=among,
        max_per=limits,
        allow_seen=allow_seen,
        explain=explain or not (everyone or histories or out),
        relation=relation,
        out=out,
    )
    _show(shared, frame, out)


@command
def similar(
    shared: Shared,
    node: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An id, type:id or name.", show_default=False)
    ] = None,
    everyone: Annotated[bool, option("--all", None, "List the nearest to each node of a type.")] = False,
    k: K = 10,
    type: Type = None,
    composition: Composition = None,
    where: Where = None,
    among: Among = None,
    max_per: MaxPer = None,
    out: OutFile = None,
) -> None:
    """List the nodes nearest to one."""
    if (node is not None) == everyone:
        raise AgheError("Give either an ID or --all.")
    limits = parse_max_per(max_per)
    project = shared.open(seeded=True)
    frame = project.similar(
        node, k, type=type, composition=composition, where=where, among=among, max_per=limits, out=out
    )
    _show(shared, frame, out)


@command
def search(
    shared: Shared,
    query: Annotated[str | None, typer.Argument(metavar="TEXT", help="What to look for.", show_default=False)] = None,
    image: Annotated[Path | None, option("--image", "FILE", "A photo to look for, in place of a text.")] = None,
    k: K = 10,
    type: Type = None,
    where: Where = None,
    among: Among = None,
    max_per: MaxPer = None,
) -> None:
    """Find nodes by the meaning of a text, or by a photo."""
    limits = parse_max_per(max_per)
    project = shared.open(seeded=True, keep_queries=True)
    found = project.search(query, k, image=image, type=type, where=where, among=among, max_per=limits)
    _show(shared, found, None)


@command
def add(
    shared: Shared,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="New rows, with the columns of their table.", show_default=False)
    ],
    table: Annotated[
        str | None, option("--table", "NAME", "The recipe's table. Default: the one whose columns match.")
    ] = None,
) -> None:
    """Give new items vectors, and leave all others as they are."""
    shared.show({"embeddings": [found.info for found in shared.open().add(file, table)]}, text.placed)


@command
def withdraw(
    shared: Shared,
    ids: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="Added items, or whole additions as info lists them.", show_default=False),
    ],
) -> None:
    """Take items that were added out of the graph again."""
    shared.show({"embeddings": [found.info for found in shared.open().withdraw(ids)]}, text.placed)


@command
def update(shared: Shared) -> None:
    """Follow changed tables: encode only what is new, and keep the vectors in their space."""
    shared.show({"embeddings": [found.info for found in shared.open().update()]}, text.placed)


@command
def use(
    shared: Shared,
    space: Annotated[str, typer.Argument(metavar="SPACE", help="An id, as info lists them.", show_default=False)],
) -> None:
    """Make an earlier space the current one again."""
    shared.open().use(space)
    shared.show({"space": space}, lambda _: f"The current space is {space}.")


@command
def report(
    shared: Shared,
    out: Annotated[Path | None, option("--out", "FILE", "Default: report.html in the workspace.")] = None,
    users: Annotated[
        list[str] | None, option("--user", "ID", "Show this user's id, history and recommendations. Repeatable.")
    ] = None,
) -> None:
    """Write one HTML file of what has been computed."""
    shared.show({"report": str(shared.open().report(out, users=users))}, lambda found: f"Report: {found['report']}")


@command
def info(shared: Shared) -> None:
    """Show what a workspace holds."""
    shared.show(shared.open().info(), text.info)


@command
def clean(
    shared: Shared, dry_run: Annotated[bool, option("--dry-run", None, "Only say what would be removed.")] = False
) -> None:
    """Remove earlier spaces, and the results of earlier graphs and settings. Exports and additions stay."""
    project = shared.open()
    if not dry_run:
        log.info(text.cleaned(project.clean(dry_run=True)))
    shared.show(project.clean(dry_run), text.cleaned)


def _show(shared: Shared, frame: "pd.DataFrame", out: Path | None) -> None:
    if out:
        shared.show({"out": str(out)}, lambda _: f"Wrote {out}")
    else:
        shared.show({"results": frame.to_dict("records")}, text.ranking)

"""The `init` command, and what it prints."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aghe.cli.app import app
from aghe.cli.layout import paragraphs, printable
from aghe.cli.options import Shared, option, reporting
from aghe.errors import some

if TYPE_CHECKING:
    from aghe.recipe.infer.report import InitReport, RecommendReport, TableReport


@app.command()
def init(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables, or folders of them.", show_default=False)
    ],
    images: Annotated[Path | None, option("--images", "DIR", "A folder of the items' images.")] = None,
    label: Annotated[str | None, option("--label", "COLUMN", "The column of classes to score against.")] = None,
    user: Annotated[str | None, option("--user", "COLUMN", "The log's users. Default: inferred.")] = None,
    item: Annotated[str | None, option("--item", "COLUMN", "The log's items. Default: inferred.")] = None,
    time: Annotated[str | None, option("--time", "COLUMN", "The log's times, or none.")] = None,
    weight: Annotated[str | None, option("--weight", "COLUMN", "Its ratings, counts or durations, or none.")] = None,
    encoding: Annotated[str | None, option("--encoding", "NAME", "Of the text files, such as cp1251.")] = None,
    separator: Annotated[str | None, option("--separator", "TEXT", "Between the cells of the text files.")] = None,
    day_first: Annotated[
        bool | None, option("--day-first/--month-first", None, "For dates such as 03/04/2024 that could be either.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, option("--skip-bad-rows", None, "Name and leave out rows with too many or too few cells.")
    ] = False,
    quality: Annotated[str, option("--quality", "LEVEL", "default, or best: larger and slower models.")] = "default",
    out: Annotated[Path, option("--out", "FILE", "The recipe to write. Default: aghe.toml.")] = Path("aghe.toml"),
    force: Annotated[bool, option("--force", None, "Replace the recipe if it exists.")] = False,
    as_json: Annotated[bool, option("--json", None, "Print the result as JSON.")] = False,
) -> None:
    """Write a recipe for your own tables and images."""
    from aghe.recipe.infer.init import init as write_recipe

    with reporting():
        report = write_recipe(
            files,
            images=images,
            label=label,
            user=user,
            item=item,
            time=time,
            weight=weight,
            encoding=encoding,
            separator=separator,
            day_first=day_first,
            skip_bad_rows=skip_bad_rows,
            quality=quality,
            out=out,
            overwrite=force,
        )
    Shared(as_json=as_json).show(report, _as_text)


def _as_text(report: "InitReport") -> str:
    recipe = "" if report["recipe"] == "aghe.toml" else f" {shlex.quote(report['recipe'])}"
    return paragraphs(
        *(_table(name, table) for name, table in report["tables"].items()),
        _lines(f"Skipped {reason}" for reason in report["skipped"]),
        _lines([f"Nodes: {_counts(report['nodes'])}", f"Edges: {_counts(report['edges']) or 'none'}"]),
        _lines(f"- {note}" for note in report["notes"]),
        None if report["labelled"] else "There is no label, so no classes are scored. Give one with --label COLUMN.",
        _recommending(report["recommend"]),
        _lines(f"Unsure: {doubt}" for doubt in report["unsure"]),
        _lines([f"Wrote {report['recipe']}. Next: aghe run{recipe}"]),
    )


def _table(name: str, table: "TableReport") -> str:
    from aghe.recipe.infer.writing import by_reason

    lines = [f"{name}: {table['rows']:,} rows"]
    lines += [f"  {role}: {', '.join(names)}" for role, names in by_reason(table["used"]).items()]
    lines += [f"  left out, {reason}: {', '.join(names)}" for reason, names in by_reason(table["left_out"]).items()]
    return _lines(lines)


def _recommending(log: "RecommendReport | None") -> str:
    if log is None:
        return "No log of users and items was found, so nothing will be recommended. Name one with --user and --item."
    columns = log["columns"]
    dropped = [f"{count:,} {cause}" for cause, count in log["rows_dropped"].items()]
    # Rounded down, so that 100% means every row.
    share = 1000 * log["rows_used"] // log["rows"] / 10
    return _lines(
        [
            f"Will recommend {log['items']} ({log['item_count']:,}, by {columns['item']}) "
            f"to {log['users']} ({log['user_count']:,}, by {columns['user']}), from {log['relation']}.",
            f"  Time: {columns['time'] or 'none'}. Weight: {columns['weight'] or 'none'}.",
            f"  Most links: {some(log['examples'])}.",
            f"  Rows used: {log['rows_used']:,} of {log['rows']:,} ({share:g}%)."
            + (f" Left out: {', '.join(dropped)}." if dropped else ""),
        ]
    )


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _counts(counts: Mapping[str, int]) -> str:
    return some([f"{name} {count:,}" for name, count in counts.items()], 30)

"""The `init` command, and what it prints."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from aghe.cli.app import app
from aghe.cli.layout import Report, paragraphs, printable
from aghe.cli.options import Shared, option, reporting
from aghe.errors import some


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
    from aghe.recipe.infer import draft

    with reporting():
        report = draft.init(files, images=images, label=label, out=out, overwrite=force)
    Shared(as_json=as_json).show(report, _as_text)


def _as_text(report: Report) -> str:
    from aghe.recipe.infer.render import by_reason

    sections = []
    for name, table in report["tables"].items():
        lines = [f"{name}: {table['rows']:,} rows"]
        lines += [f"  {role}: {', '.join(names)}" for role, names in by_reason(table["used"]).items()]
        lines += [f"  left out, {reason}: {', '.join(names)}" for reason, names in by_reason(table["left_out"]).items()]
        sections.append("\n".join(map(printable, lines)))
    recipe = "" if report["recipe"] == "aghe.toml" else f" {shlex.quote(report['recipe'])}"
    return paragraphs(
        *sections,
        "\n".join(printable(f"Skipped {reason}") for reason in report["skipped"]),
        f"Nodes: {_counts(report['nodes'])}\nEdges: {_counts(report['edges']) or 'none'}",
        None if report["labelled"] else "There is no label, so nothing will be scored. Give one with --label COLUMN.",
        f"Wrote {report['recipe']}. Next: aghe run{recipe}",
    )


def _counts(counts: Mapping[str, int]) -> str:
    return printable(some([f"{name} {count:,}" for name, count in counts.items()], 30))

"""The report: one HTML file that needs nothing else."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import jinja2

from aghe import __version__
from aghe.errors import counted, some
from aghe.evaluate.titles import title_of
from aghe.report import tables
from aghe.report.atlas import Atlas
from aghe.report.examples import Example
from aghe.report.plots import fold_plots
from aghe.report.schema import diagram
from aghe.report.tables import Table, is_numeric
from aghe.report.trials import Row, by_trial
from aghe.report.verdict import Info, judge


@dataclass(frozen=True)
class Contents:
    """All that a report shows.

    Attributes:
        info: What `Project.info` returns.
        day: When it is written.
        about: The recipe's words on its data.
        atlas: The map, if there are vectors to draw.
        user_type: The node type that is recommended to, if any. Its nodes are named only in `examples`.
        examples: Users with their histories and lists.
    """

    info: Info
    day: date
    about: str = ""
    atlas: Atlas | None = None
    user_type: str | None = None
    examples: Sequence[Example] = ()


def render(contents: Contents) -> str:
    """The page of `contents`, as HTML."""
    info = contents.info
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["thousands"] = "{:,}".format
    environment.filters["without_examples"] = _without_examples
    environment.globals.update(
        counted=counted,
        fold_plots=fold_plots,
        member_table=partial(_member_table, user_type=contents.user_type),
        numeric_columns=_numeric_columns,
        tables=tables,
        title_of=title_of,
        workspace=shlex.quote(info["workspace"]),
    )
    return environment.get_template("report.html").render(
        vars(contents),
        version=__version__,
        sizes=_sizes(info),
        verdict=judge(info, recommends=contents.user_type is not None),
        trials=by_trial(info),
        drawing=diagram(info["nodes"], info["relations"]),
        node_table=_node_table(info),
        edge_table=_edge_table(info),
    )


def _without_examples(note: str) -> str:
    """A note less the cells, ids and pictures that it quotes, which may be a user's."""
    images = re.match(r"[\d,]+ images? [^:]*", note)
    return images[0] if images else re.sub(r"[ ,(]+such as .*", "", note, flags=re.DOTALL)


def _numeric_columns(table: Table) -> list[bool]:
    return [is_numeric(column[1:]) for column in zip(*table, strict=True)]


def _sizes(info: Info) -> str:
    nodes = some([f"{count:,} {node_type}" for node_type, count in info["nodes"].items()], 5)
    return f"{nodes} nodes; {counted(sum(info['edges'].values()), 'edge')}"


def _node_table(info: Info) -> Table:
    table = [["Node type", "Nodes", "Isolated", "Labelled", "Content"]]
    for node_type, total in info["nodes"].items():
        counts = [total, info["isolated"][node_type], info["labelled"].get(node_type, 0)]
        content = [
            part if filled == total else f"{part} ({total - filled:,} missing)"
            for part, filled in info["content"][node_type].items()
        ]
        table.append([node_type, *(f"{count:,}" for count in counts), ", ".join(content) or "none of its own"])
    return table


def _edge_table(info: Info) -> Table:
    rows = [[name, " → ".join(info["relations"][name]), f"{count:,}"] for name, count in info["edges"].items()]
    return [["Relation", "Between", "Edges"], *rows]


def _member_table(clustering: Row, user_type: str | None) -> Table:
    table = [["Cluster", "Size", "Words", "Typical members"]]
    for cluster in clustering["clusters"]:
        words = ", ".join(cluster["words"])
        typical = "; ".join(name[:60] for name in cluster["typical"])
        table.append([str(cluster["cluster"]), f"{cluster['size']:,}", words, typical])
    if clustering["node_type"] == user_type:
        return [row[:2] for row in table]
    return table

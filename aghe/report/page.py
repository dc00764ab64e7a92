"""The report: one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from aghe import __version__
from aghe.report.plots import fold_plots
from aghe.report.schema import diagram
from aghe.report.trials import by_trial


def render(info: Mapping[str, Any], atlas: Mapping[str, Any] | None) -> str:
    """The page for `info`, which is what `Project.info` returns. `atlas` is its map, if there are vectors to draw."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"count": "{:,}".format, "fixed": _fixed}
    environment.globals["fold_plots"] = fold_plots
    schema = diagram(info["nodes"], info["relations"])
    page = environment.get_template("report.html")
    return page.render(version=__version__, info=info, trials=by_trial(info), atlas=atlas, schema=schema)


def _fixed(value: float | None, digits: int = 2, scale: float = 1, signed: bool = False) -> str:
    if value is None:
        return ""
    sign = "+" if signed else "-"
    return f"{value * scale:{sign}.{digits}f}"

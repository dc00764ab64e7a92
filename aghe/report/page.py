"""The report: one HTML file that needs nothing else."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from aghe import __version__
from aghe.report.plots import fold_plots
from aghe.report.trials import by_trial


def render(info: Mapping[str, Any], atlas: Mapping[str, Any] | None) -> str:
    """`info` is what `Project.info` returns."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"count": "{:,}".format, "fixed": _fixed}
    trials = [
        trial | {"plots": fold_plots(trial["results"]) if trial["task"] == "classify" else []}
        for trial in by_trial(info)
    ]
    page = environment.get_template("report.html")
    return page.render(version=__version__, info=info, trials=trials, atlas=atlas, schema=_schema(info))


def _fixed(value: float | None, digits: int = 2, scale: float = 1, signed: bool = False) -> str:
    return "" if value is None else f"{value * scale:{'+' if signed else ''}.{digits}f}"


def _schema(info: Mapping[str, Any]) -> dict[str, Any]:
    """The best-connected type in the middle and the rest round it. Relations between one pair share a line."""
    degrees = Counter(name for ends in info["relations"].values() for name in ends)
    names = sorted(info["nodes"], key=lambda name: -degrees[name])
    height = 150 if len(names) < 4 else 300 if len(names) < 9 else 460
    turns = {name: 2 * math.pi * (index / (len(names) - 1) + 0.5) for index, name in enumerate(names[1:])}
    places = {names[0]: (450.0, height / 2)} | {
        name: (450 + 340 * math.cos(turn), height / 2 + (height / 2 - 40) * math.sin(turn))
        for name, turn in turns.items()
    }
    lines: dict[tuple[str, ...], list[str]] = {}
    for relation, ends in info["relations"].items():
        lines.setdefault(tuple(sorted(ends)), []).append(relation)
    return {
        "height": height,
        "places": places,
        "lines": [(places[ends[0]], places[ends[1]], own) for ends, own in lines.items()],
    }

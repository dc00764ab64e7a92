"""The report's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from aghe.evaluate.titles import title_of
from aghe.report.trials import Row

MAX_QQ_PLOTS = 12
QQ_PLOTS_PER_LINE = 4
INK = "#4a8fc2"
# Stands for the page's own colour of text, which depends on the theme.
TEXT = "#010203"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "aghe",
    "font.size": 9,
    "savefig.transparent": True,
    "text.color": TEXT,
    "axes.edgecolor": TEXT,
    "axes.labelcolor": TEXT,
    "xtick.color": TEXT,
    "ytick.color": TEXT,
    "boxplot.boxprops.color": TEXT,
    "boxplot.capprops.color": TEXT,
    "boxplot.medianprops.color": TEXT,
    "boxplot.whiskerprops.color": TEXT,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def fold_plots(results: Sequence[Row]) -> list[str]:
    """The spread of the fold scores of classification `results`, and a Q-Q plot of each against the normal."""
    results = [row for row in results if row["shapiro_p"] is not None]
    if not results:
        return []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        return [_svg(_box_plot(results)), _svg(_qq_plots(results[:MAX_QQ_PLOTS]))]


def _box_plot(results: Sequence[Row]) -> Figure:
    rng = np.random.default_rng(0)
    scores = [_fold_scores(row) for row in results]
    figure = Figure((9, 0.7 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(
        scores, orientation="horizontal", tick_labels=[title_of(row) for row in results], widths=0.6, showfliers=False
    )
    for place, folds in enumerate(scores, start=1):
        jitter = rng.uniform(-0.2, 0.2, len(folds))
        axes.plot(folds, place + jitter, ".", color=INK, alpha=0.5)
    axes.invert_yaxis()
    axes.set_xlabel("Micro-F1 of each fold, %")
    return figure


def _qq_plots(results: Sequence[Row]) -> Figure:
    lines = math.ceil(len(results) / QQ_PLOTS_PER_LINE)
    figure = Figure((9, 2.3 * lines), layout="constrained")
    for place, row in enumerate(results, start=1):
        folds = _fold_scores(row)
        # Blom's plotting positions.
        normal = ndtri((np.arange(len(folds)) + 0.625) / (len(folds) + 0.25))
        axes = figure.add_subplot(lines, QQ_PLOTS_PER_LINE, place)
        axes.plot(normal, folds.mean() + folds.std(ddof=1) * normal, color="grey", linewidth=1)
        axes.plot(normal, folds, ".", color=INK)
        axes.set_title(f"{title_of(row)}\nW {row['shapiro_w']:.3f}, p {row['shapiro_p']:.3f}", fontsize=8.5)
        axes.set_xlabel("Normal quantile")
    return figure


def _fold_scores(row: Row) -> np.ndarray:
    """In %, lowest first."""
    return 100 * np.sort(row["scores"])


def _svg(figure: Figure) -> str:
    """The <svg> element alone, with nothing that differs between runs."""
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    document = file.getvalue()
    return document[document.index("<svg") :].replace(TEXT, "currentColor")

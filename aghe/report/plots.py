"""The report's plots, as SVG."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

MAX_QQ_PLOTS = 12
INK = "#2f6690"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "aghe",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def fold_plots(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The spread of each result's fold scores, and a Q-Q plot of each against a normal distribution."""
    rows = [row for row in rows if row["shapiro_p"] is not None]
    if not rows:
        return []
    titles = [f"{row['composition']}, {row['classifier']}" for row in rows]
    scores, rng = [100 * np.sort(row["scores"]) for row in rows], np.random.default_rng(0)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        spread = Figure((9, 0.7 + 0.36 * len(rows)), layout="constrained")
        axes = spread.subplots()
        axes.boxplot(
            scores,
            orientation="horizontal",
            tick_labels=titles,
            widths=0.6,
            showfliers=False,
            medianprops={"color": "black"},
        )
        for place, own in enumerate(scores, start=1):
            axes.plot(own, place + rng.uniform(-0.2, 0.2, len(own)), ".", color=INK, alpha=0.5)
        axes.invert_yaxis()
        axes.set_xlabel("Micro-F1 of each fold, %")

        lines = -(-min(len(rows), MAX_QQ_PLOTS) // 4)
        quantiles = Figure((9, 2.3 * lines), layout="constrained")
        for place, (row, title, own) in enumerate(zip(rows[:MAX_QQ_PLOTS], titles, scores, strict=False), start=1):
            axes, normal = (
                quantiles.add_subplot(lines, 4, place),
                ndtri((np.arange(len(own)) + 0.625) / (len(own) + 0.25)),
            )
            axes.plot(normal, own.mean() + own.std(ddof=1) * normal, color="grey", linewidth=1)
            axes.plot(normal, own, ".", color=INK)
            axes.set_title(f"{title}\nW {row['shapiro_w']:.3f}, p {row['shapiro_p']:.3f}", fontsize=8.5)
            axes.set_xlabel("Normal quantile")
        return [_svg(spread), _svg(quantiles)]


def _svg(figure: Figure) -> str:
    figure.savefig(
        file := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
    )
    return file.getvalue()[file.getvalue().index("<svg") :]

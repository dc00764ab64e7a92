"""Scores as tables of text, which the terminal and the report both show. A table's first row is its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aghe.evaluate.titles import classifier_name, title_of
from aghe.report.trials import Row, Trial

Table = list[list[str]]

NUMERIC = re.compile(r"[\d,.± %+<-]*")
TEST_HEADER = ["95% interval", "p (Holm)", ""]


@dataclass(frozen=True)
class Unit:
    """How a metric is printed."""

    scale: int
    digits: int

    def of(self, value: float | None, sign: str = "-") -> str:
        return "-" if value is None else f"{self.scale * value:{sign}.{self.digits}f}"

    def interval(self, ends: list[float] | None) -> str:
        return " to ".join(self.of(end) for end in ends or [])


PERCENT = Unit(scale=100, digits=2)
FRACTION = Unit(scale=1, digits=4)
ROUGHLY = Unit(scale=1, digits=3)


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether a column's `cells` are all figures, and so are set to the right."""
    return all(NUMERIC.fullmatch(cell) for cell in cells)


def label_table(trial: Trial) -> Table:
    """Each result of a classification `trial`, and then its baselines."""
    table = [["Composition", "Classifier", "Micro-F1", "Macro-F1", "95% interval", "Shapiro-Wilk"]]
    for row in trial.results + trial.baselines:
        names = [row["composition"] or "(none)", classifier_name(row)]
        f1_scores = [_with_deviation(row, "micro_f1"), _with_deviation(row, "macro_f1")]
        table.append([*names, *f1_scores, PERCENT.interval(row["micro_f1_interval"]), _shapiro(row)])
    return table


def class_table(result: Row) -> Table:
    """The scores of each class in one classification `result`."""
    table = [[title_of(result), "Precision", "Recall", "F1"]]
    for name, found in result["per_class"].items():
        table.append([name, *(f"{100 * found[metric]:.1f}" for metric in ("precision", "recall", "f1"))])
    return table


def ablation_tables(trial: Trial) -> list[Table]:
    """A table for each result of `trial` that was scored again without its parts."""
    tables: dict[str, Table] = {}
    for row in trial.ablations:
        table = tables.setdefault(row["of"], [[f"Ablation of {row['of']}", "Micro-F1", "Change", *TEST_HEADER]])
        table.append([row["change"], PERCENT.of(row["micro_f1"]), *_test_cells(row, PERCENT)])
    return list(tables.values())


def metapath_table(result: Row) -> Table:
    """The metapaths of a SeHGNN `result`, the one that matters most first."""
    table = [["Metapaths that mattered most", "Attention", "Loss without it"]]
    for path in result["metapaths"]:
        table.append([path["metapath"], ROUGHLY.of(path["attention"]), FRACTION.of(path["loss_without"], sign="+")])
    return table


def link_table(trial: Trial) -> Table:
    """Each model of a link `trial`."""
    k = trial.results[0]["k"]
    table = [["Model", f"NDCG@{k}", f"Recall@{k}", f"MRR@{k}", "Coverage", "AUC", "AP"]]
    for row in trial.results:
        metrics = [FRACTION.of(row.get(metric)) for metric in ("ndcg", "recall", "mrr", "coverage", "auc", "ap")]
        table.append([row["model"], *metrics])
    return table


def slice_table(trial: Trial) -> Table | None:
    """Each model's NDCG on parts of a link `trial`, such as rare items, if any were scored apart."""
    first = trial.results[0]
    parts = first.get("slices")
    if not parts:
        return None
    table = [[f"NDCG@{first['k']} on", *parts], ["(users)", *(f"{part['users']:,}" for part in parts.values())]]
    for row in trial.results:
        table.append([row["model"], *(FRACTION.of(row["slices"][name]["ndcg"]) for name in parts)])
    return table


def cluster_table(trial: Trial) -> Table:
    """Each clustering of a `trial`."""
    table = [["Composition", "Clusters", "NMI", "ARI", "Silhouette"]]
    for row in trial.results:
        metrics = [ROUGHLY.of(row[metric]) for metric in ("nmi", "ari", "silhouette")]
        table.append([row["composition"], str(row["count"]), *metrics])
    return table


def comparison_tables(trial: Trial) -> dict[str, Table]:
    """The paired tests of a `trial`, by the name of the result that the others are set against."""
    unit = PERCENT if trial.task == "classify" else FRACTION
    tables: dict[str, Table] = {}
    for row in trial.comparisons:
        table = tables.setdefault(row["a"], [[f"{row['a']}, against", "Gain", *TEST_HEADER]])
        table.append([row["b"], *_test_cells(row, unit)])
    return tables


def _with_deviation(row: Row, metric: str) -> str:
    deviation = row[f"{metric}_std"]
    if deviation is None:
        return PERCENT.of(row[metric])
    return f"{PERCENT.of(row[metric])} ± {PERCENT.of(deviation)}"


def _shapiro(row: Row) -> str:
    if row["shapiro_p"] is None or row["composition"] is None:
        return ""
    verdict = "looks normal" if row["looks_normal"] else "not normal"
    return f"W {row['shapiro_w']:.3f}, p {row['shapiro_p']:.3f}: {verdict}"


def _test_cells(row: Row, unit: Unit) -> list[str]:
    """A paired test's difference, interval, p-value and verdict."""
    p_value = "<0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"
    return [unit.of(row["difference"], sign="+"), unit.interval(row["interval"]), p_value, _verdict(row)]


def _verdict(row: Row) -> str:
    if not row["significant"]:
        return "no clear difference"
    return "better" if row["difference"] > 0 else "worse"

"""Scores as text for a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass

from aghe.cli.layout import Report, columns, paragraphs, printable
from aghe.report.trials import Row, Trial, by_trial

METAPATHS_SHOWN = 6
CLUSTERS_SHOWN = 40


@dataclass(frozen=True)
class Unit:
    """How a metric is printed."""

    scale: int
    digits: int

    def of(self, value: float, sign: str = "-") -> str:
        return f"{self.scale * value:{sign}.{self.digits}f}"

    def interval(self, ends: list[float] | None) -> str:
        return " to ".join(self.of(end) for end in ends or [])


PERCENT = Unit(scale=100, digits=2)
FRACTION = Unit(scale=1, digits=4)


def scores(report: Report, details: bool = False) -> str:
    """The scores in what `Project.evaluate` returns. `details` adds each class's scores and every metapath."""
    parts: list[str] = []
    for trial in by_trial(report):
        if trial.task == "classify":
            parts += _labels(trial, details)
        elif trial.task == "link":
            parts += _links(trial)
        else:
            parts += _clusters(trial)
    if "files" in report:
        parts.append("Saved as " + " and ".join(report["files"]))
    return paragraphs(*parts)


def _labels(trial: Trial, details: bool) -> Iterator[str]:
    best = max(trial.results, key=lambda row: row["micro_f1"])
    yield _label_table(trial)
    yield _label_notes(trial, best)
    yield _comparisons([row for row in trial.comparisons if row["a"] == _title(best)], "Micro-F1, in points", PERCENT)
    yield from _ablations(trial.ablations)
    for row in trial.results:
        if "metapaths" in row:
            yield _metapaths(row["metapaths"] if details else row["metapaths"][:METAPATHS_SHOWN])
        if details:
            yield _classes(row)


def _title(row: Row) -> str:
    return f"{row['composition']} with {row['classifier']}"


def _label_table(trial: Trial) -> str:
    table = [["Composition", "Classifier", "Micro-F1", "Macro-F1", "95% interval", "Shapiro-Wilk"]]
    for row in trial.results + trial.baselines:
        names = [row["composition"] or "(none)", row["classifier"]]
        f1_scores = [_with_deviation(row, "micro_f1"), _with_deviation(row, "macro_f1")]
        table.append([*names, *f1_scores, PERCENT.interval(row["micro_f1_interval"]), _shapiro(row)])
    first = trial.results[0]
    return f"{first['node_type']} labels, {first['protocol']}, in % (transductive)\n{columns(table)}"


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


def _label_notes(trial: Trial, best: Row) -> str:
    notes = []
    if best["shapiro_p"] is not None:
        notes.append(f"{_title(best)}: {best['normality']}")
    for row in trial.results:
        notes += row.get("notes", [])
        by_seed = row["scores"] if row["protocol"] == "given" else row["seed_scores"]
        if len(set(by_seed)) > 1:
            notes.append(f"{_title(row)}, by seed: {', '.join(map(PERCENT.of, by_seed))}")
    return "\n".join(dict.fromkeys(notes))


def _ablations(rows: list[Row]) -> Iterator[str]:
    for whole in dict.fromkeys(row["of"] for row in rows):
        table = [[f"Ablation of {whole}", "Micro-F1", "Change", "95% interval", "p (Holm)", ""]]
        for row in rows:
            if row["of"] == whole:
                table.append([row["change"], PERCENT.of(row["micro_f1"]), *_test_cells(row, PERCENT)])
        yield columns(table)


def _metapaths(paths: list[Row]) -> str:
    table = [["Metapaths that mattered most", "Attention", "Loss without it"]]
    for path in paths:
        table.append([path["metapath"], f"{path['attention']:.3f}", f"{path['loss_without']:+.4f}"])
    return columns(table)


def _classes(row: Row) -> str:
    """Each class's scores, and beside them the confusion matrix where there is one."""
    table = [[_title(row), "Precision", "Recall", "F1"]]
    for name, found in row["per_class"].items():
        table.append([name, *(f"{100 * found[metric]:.1f}" for metric in ("precision", "recall", "f1"))])
    if row["confusion"]:
        table[0] += [f"as {name:.12}" for name in row["per_class"]]
        for line, counts in zip(table[1:], row["confusion"], strict=True):
            line += [f"{count:,}" for count in counts]
    return columns(table)


def _links(trial: Trial) -> Iterator[str]:
    first = trial.results[0]
    k = first["k"]
    table = [["Model", f"NDCG@{k}", f"Recall@{k}", f"MRR@{k}", "Coverage", "AUC", "AP"]]
    for row in trial.results:
        metrics = [FRACTION.of(row[metric]) for metric in ("ndcg", "recall", "mrr", "coverage", "auc", "ap")]
        table.append([row["model"], *metrics])
    sizes = f"{first['users']:,} users, {first['candidates']:,} candidates"
    yield f"{first['relation']} links, held out by {first['protocol']}: {sizes}\n{columns(table)}"
    yield _comparisons(trial.comparisons, f"NDCG@{k}", FRACTION)
    if not first["ease"]:
        yield "EASE is left out: users and items both number more than recommend.ease_limit."


def _clusters(trial: Trial) -> Iterator[str]:
    first = trial.results[0]
    table = [["Composition", "Clusters", "NMI", "ARI", "Silhouette"]]
    for row in trial.results:
        metrics = ["-" if row[metric] is None else f"{row[metric]:.3f}" for metric in ("nmi", "ari", "silhouette")]
        table.append([row["composition"], str(row["count"]), *metrics])
    yield f"{first['node_type']} clusters, by k-means\n{columns(table)}"
    yield "\n".join(map(_cluster_line, first["clusters"][:CLUSTERS_SHOWN]))


def _cluster_line(cluster: Row) -> str:
    words = " ".join(cluster["words"])
    typical = "; ".join(name[:40] for name in cluster["typical"][:3])
    return printable(f"{cluster['cluster']:>3} ({cluster['size']:,}) {words}: {typical}")


def _comparisons(rows: list[Row], metric: str, unit: Unit) -> str:
    if not rows:
        return ""
    table = [[f"{rows[0]['a']}, against", "Gain", "95% interval", "p (Holm)", ""]]
    table += [[row["b"], *_test_cells(row, unit)] for row in rows]
    return f"{metric}, by a {rows[0]['test']}\n{columns(table)}"


def _test_cells(row: Row, unit: Unit) -> list[str]:
    """A paired test's difference, interval, p-value and verdict."""
    p_value = "<0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"
    return [unit.of(row["difference"], sign="+"), unit.interval(row["interval"]), p_value, _verdict(row)]


def _verdict(row: Row) -> str:
    if not row["significant"]:
        return "no clear difference"
    return "better" if row["difference"] > 0 else "worse"

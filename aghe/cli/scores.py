"""Scores as text for a terminal."""

from collections.abc import Iterator

from aghe.cli.layout import Report, columns, paragraphs, printable
from aghe.evaluate.titles import title_of
from aghe.report import tables
from aghe.report.trials import Row, Trial, by_trial

METAPATHS_SHOWN = 6
CLUSTERS_SHOWN = 40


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
    yield f"{trial.heading}, in % (transductive)\n{columns(tables.label_table(trial))}"
    yield _label_notes(trial)
    against_best = tables.comparison_tables(trial).get(title_of(trial.best))
    if against_best:
        yield f"Micro-F1, in points, by a {trial.comparisons[0]['test']}\n{columns(against_best)}"
    yield from map(columns, tables.ablation_tables(trial))
    for row in trial.results:
        if "metapaths" in row:
            metapaths = tables.metapath_table(row)
            yield columns(metapaths if details else metapaths[: 1 + METAPATHS_SHOWN])
        if details:
            yield _classes(row)


def _label_notes(trial: Trial) -> str:
    notes = []
    if trial.best["shapiro_p"] is not None:
        notes.append(f"{title_of(trial.best)}: {trial.best['normality']}")
    for row in trial.results:
        notes += row.get("notes", [])
        by_seed = row["scores"] if row["protocol"] == "given" else row["seed_scores"]
        if len(set(by_seed)) > 1:
            figures = ", ".join(map(tables.PERCENT.of, by_seed))
            notes.append(f"{row['composition']} with {row['classifier']}, by seed: {figures}")
    return "\n".join(dict.fromkeys(notes))


def _classes(row: Row) -> str:
    """Each class's scores, and beside them the confusion matrix where there is one."""
    table = tables.class_table(row)
    if row["confusion"]:
        table[0] += [f"as {name:.12}" for name in row["per_class"]]
        for line, counts in zip(table[1:], row["confusion"], strict=True):
            line += [f"{count:,}" for count in counts]
    return columns(table)


def _links(trial: Trial) -> Iterator[str]:
    first = trial.results[0]
    sizes = f"{first['users']:,} users, {first['candidates']:,} candidates"
    yield f"{trial.heading}: {sizes}\n{columns(tables.link_table(trial))}"
    yield columns(tables.slice_table(trial) or [])
    for table in tables.comparison_tables(trial).values():
        yield f"NDCG@{first['k']}, by a {trial.comparisons[0]['test']}\n{columns(table)}"
    if not first["ease"]:
        yield "EASE is left out: users and items both number more than recommend.ease_limit."


def _clusters(trial: Trial) -> Iterator[str]:
    yield f"{trial.heading}\n{columns(tables.cluster_table(trial))}"
    yield "\n".join(map(_cluster_line, trial.results[0]["clusters"][:CLUSTERS_SHOWN]))


def _cluster_line(cluster: Row) -> str:
    words = " ".join(cluster["words"])
    typical = "; ".join(name[:40] for name in cluster["typical"][:3])
    return printable(f"{cluster['cluster']:>3} ({cluster['size']:,}) {words}: {typical}")

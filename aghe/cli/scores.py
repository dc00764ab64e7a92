"""Scores as text for a terminal."""

from collections.abc import Iterator

from aghe.cli.layout import Report, columns, paragraphs, printable
from aghe.report.trials import by_trial


def scores(report: Report, details: bool = False) -> str:
    parts: list[str] = []
    for trial in by_trial(report):
        parts += (
            _labels(trial, details)
            if trial["task"] == "classify"
            else _links(trial)
            if trial["task"] == "link"
            else _clusters(trial)
        )
    return paragraphs(*parts, "Saved as " + " and ".join(report["files"]) if "files" in report else None)


def _labels(report: Report, details: bool) -> Iterator[str]:
    results = report["results"]
    rows = [
        [
            row["composition"] or "(none)",
            row["classifier"],
            _percent(row, "micro_f1"),
            _percent(row, "macro_f1"),
            _span(row["micro_f1_interval"]),
            _shapiro(row),
        ]
        for row in [*results, *report["baselines"]]
    ]
    header = ["Composition", "Classifier", "Micro-F1", "Macro-F1", "95% interval", "Shapiro-Wilk"]
    yield f"{results[0]['node_type']} labels, {results[0]['protocol']}, in % (transductive)\n{columns([header, *rows])}"

    best = max(results, key=lambda row: row["micro_f1"])
    title = f"{best['composition']} with {best['classifier']}"
    notes = [f"{title}: {best['normality']}"] if best["shapiro_p"] is not None else []
    for row in results:
        by_seed = row["scores"] if row["protocol"] == "given" else row["seed_scores"]
        notes += row.get("notes", [])
        if len(set(by_seed)) > 1:
            figures = ", ".join(f"{100 * score:.2f}" for score in by_seed)
            notes.append(f"{row['composition']} with {row['classifier']}, by seed: {figures}")
    yield "\n".join(dict.fromkeys(notes))
    yield _comparisons([row for row in report["comparisons"] if row["a"] == title], "Micro-F1, in points", 100)
    for whole in dict.fromkeys(row["of"] for row in report["ablations"]):
        changes = [
            [row["change"], f"{100 * row['micro_f1']:.2f}", *_test(row, 100)]
            for row in report["ablations"]
            if row["of"] == whole
        ]
        yield columns([[f"Ablation of {whole}", "Micro-F1", "Change", "95% interval", "p (Holm)", ""], *changes])
    for row in results:
        if "metapaths" in row:
            paths = [
                [path["metapath"], f"{path['attention']:.3f}", f"{path['loss_without']:+.4f}"]
                for path in row["metapaths"]
            ]
            yield columns(
                [["Metapaths that mattered most", "Attention", "Loss without it"], *paths[: None if details else 6]]
            )
        if details:
            yield _classes(row)


def _classes(row: Report) -> str:
    names, confusion = list(row["per_class"]), row["confusion"]
    lines = [
        [
            name,
            *(f"{100 * found[key]:.1f}" for key in ("precision", "recall", "f1")),
            *(f"{n:,}" for n in (confusion[index] if confusion else ())),
        ]
        for index, (name, found) in enumerate(row["per_class"].items())
    ]
    said = [f"as {name:.12}" for name in names] if confusion else []
    return columns([[f"{row['composition']} with {row['classifier']}", "Precision", "Recall", "F1", *said], *lines])


def _links(report: Report) -> Iterator[str]:
    first, metrics = report["results"][0], ("ndcg", "recall", "mrr", "coverage", "auc", "ap")
    header = ["Model", *(f"{name}@{first['k']}" for name in ("NDCG", "Recall", "MRR")), "Coverage", "AUC", "AP"]
    rows = [[row["model"], *(f"{row[name]:.4f}" for name in metrics)] for row in report["results"]]
    title = f"{first['relation']} links, held out by {first['protocol']}: "
    title += f"{first['users']:,} users, {first['candidates']:,} candidates"
    yield f"{title}\n{columns([header, *rows])}"
    yield _comparisons(report["comparisons"], f"NDCG@{first['k']}", 1)
    if not first["ease"]:
        yield "EASE is left out: users and items both number more than recommend.ease_limit."


def _clusters(report: Report) -> Iterator[str]:
    results = report["results"]
    rows = [
        [
            row["composition"],
            str(row["count"]),
            *("-" if row[key] is None else f"{row[key]:.3f}" for key in ("nmi", "ari", "silhouette")),
        ]
        for row in results
    ]
    header = ["Composition", "Clusters", "NMI", "ARI", "Silhouette"]
    yield f"{results[0]['node_type']} clusters, by k-means\n{columns([header, *rows])}"
    yield "\n".join(
        printable(
            f"{found['cluster']:>3} ({found['size']:,}) {' '.join(found['words'])}: "
            + "; ".join(name[:40] for name in found["typical"][:3])
        )
        for found in results[0]["clusters"][:40]
    )


def _comparisons(rows: list[Report], metric: str, scale: int) -> str:
    if not rows:
        return ""
    table = columns(
        [
            [f"{rows[0]['a']}, against", "Gain", "95% interval", "p (Holm)", ""],
            *([row["b"], *_test(row, scale)] for row in rows),
        ]
    )
    return f"{metric}, by a {rows[0]['test']}\n{table}"


def _test(row: Report, scale: int) -> list[str]:
    verdict = ("better" if row["difference"] > 0 else "worse") if row["significant"] else "no clear difference"
    p_value = "<0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"
    return [f"{scale * row['difference']:+.{2 if scale > 1 else 4}f}", _span(row["interval"], scale), p_value, verdict]


def _span(interval: list[float] | None, scale: int = 100) -> str:
    return " to ".join(f"{scale * end:.{2 if scale > 1 else 4}f}" for end in interval or [])


def _percent(row: Report, name: str) -> str:
    spread = row[f"{name}_std"]
    return f"{100 * row[name]:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def _shapiro(row: Report) -> str:
    if row["shapiro_p"] is None or row["composition"] is None:
        return ""
    return (
        f"W {row['shapiro_w']:.3f}, p {row['shapiro_p']:.3f}: {'looks normal' if row['looks_normal'] else 'not normal'}"
    )

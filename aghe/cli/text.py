"""Results as text for a terminal."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from aghe.errors import some

Report = Mapping[str, Any]

_NUMERIC = re.compile(r"[\d,.± %-]*")


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header. Columns of numbers are set to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    lines = [""] * len(rows)
    for cells in zip(*rows, strict=True):
        width, right = max(map(cell_len, cells)), all(_NUMERIC.fullmatch(cell) for cell in cells[1:])
        for index, cell in enumerate(cells):
            padding = " " * (width - cell_len(cell))
            lines[index] += f"{padding}{cell}  " if right else f"{cell}{padding}  "
    return "\n".join(line.rstrip() for line in lines)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _counts(counts: Mapping[str, int], limit: int = 8) -> str:
    return printable(some([f"{name} {count:,}" for name, count in counts.items()], limit))


def graph(report: Report) -> str:
    nodes = [
        [name, f"{count:,}", _counts(report["content"][name], 20) or "none of its own"]
        for name, count in report["nodes"].items()
    ]
    edges = [[name, f"{count:,}", " -> ".join(report["relations"][name])] for name, count in report["edges"].items()]
    return paragraphs(
        columns([["Node type", "Nodes", "Content"], *nodes]),
        columns([["Relation", "Edges", "Between"], *edges]) if edges else "The graph has no edges.",
        "\n".join(
            f"Labels on {report['labelled'][name]:,} {name} nodes: {_counts(found)}"
            for name, found in report["labels"].items()
        ),
        "\n".join(printable(f"- {note['about']}: {note['text']}") for note in report["notes"]),
    )


def embeddings(report: Report) -> str:
    made = report["embeddings"]
    encoders = [
        [space, found.get("encoder", "-"), str(found["width"]), f"{found['present']:,}", f"{found['missing']:,}"]
        for space, found in {space: found for one in made for space, found in one["encoders"].items()}.items()
    ]
    vectors = [
        [one["composition"], name, str(dim), f"{one['empty'][name]:,}"]
        for one in made
        for name, dim in one["dims"].items()
    ]
    walks = next((one["metapath"] for one in made if one["metapath"]), None)
    notes = [note for one in made for note in one["notes"]]
    if walks:
        notes += [f"{name}: isolated nodes that no walk reaches: {n:,}" for name, n in walks["isolated"].items() if n]
    return paragraphs(
        columns([["Features", "Encoder", "Width", "Encoded", "Missing"], *encoders]) if encoders else None,
        walks and f"MetaPath2Vec: {walks['steps']:,} steps along\n" + "\n".join(f"  {path}" for path in walks["paths"]),
        columns([["Composition", "Node type", "Dimensions", "Nodes with nothing to embed"], *vectors]),
        "\n".join(f"- {note}" for note in dict.fromkeys(notes)),
    )


def scores(report: Report) -> str:
    sections = []
    for trial in dict.fromkeys((row["node_type"], row["protocol"], row["seed"]) for row in report["results"]):
        results, baselines = (
            [row for row in report[part] if (row["node_type"], row["protocol"], row["seed"]) == trial]
            for part in ("results", "baselines")
        )
        rows = [
            [
                row["composition"] or "(none)",
                row["classifier"],
                _percent(row, "micro_f1"),
                _percent(row, "macro_f1"),
                _shapiro(row),
            ]
            for row in [*results, *baselines]
        ]
        table = columns([["Composition", "Classifier", "Micro-F1", "Macro-F1", "Shapiro-Wilk"], *rows])
        best = max(results, key=lambda row: row["micro_f1"])
        notes = (
            [f"{best['composition']} with {best['classifier']}: {best['normality']}"]
            if best["shapiro_p"] is not None
            else []
        )
        notes += dict.fromkeys(f"svm here is a {row['method']}." for row in results if "Nyström" in row["method"])
        sections += [f"{trial[0]} labels, {trial[1]}, in % (transductive)\n{table}", "\n".join(notes)]
    return paragraphs(*sections, "Saved as " + " and ".join(report["files"]) if "files" in report else None)


def _percent(row: Report, name: str) -> str:
    spread = row[f"{name}_std"]
    return f"{100 * row[name]:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def _shapiro(row: Report) -> str:
    if row["shapiro_p"] is None or row["composition"] is None:
        return ""
    verdict = "looks normal" if row["looks_normal"] else "not normal"
    return f"W {row['shapiro_w']:.3f}, p {row['shapiro_p']:.3f}: {verdict}"


def predictions(report: Report) -> str:
    lines = [f"Predicted with {report['classifier']} on {report['composition']}. Exports now carry these labels."]
    for name, found in report["labels"].items():
        lines.append(f"{name}: {found['labelled']:,} labelled, predicted out of fold; {found['agreement']:.1%} agree.")
        if found["unlabelled"]:
            lines.append(f"{name}: {found['unlabelled']:,} unlabelled, predicted as {_counts(found['new_labels'])}.")
    return "\n".join(lines)


def exported(report: Report) -> str:
    return "Exported\n" + "\n".join(f"  {path}" for path in report["exported"])


def run(report: Report) -> str:
    judged = [scores(report), predictions(report["predictions"])] if "results" in report else [report["skipped"]]
    return paragraphs(embeddings(report), *judged, exported(report))


def info(report: Report) -> str:
    predicted = report["predicted"]
    facts = {
        "Workspace": f"{report['workspace']} ({report['bytes'] / 1e6:,.1f} MB)",
        "Recipe": report["recipe"] or "given from Python",
        "Data": report["data"],
        "Settings": ", ".join(f"{key}={value}" for key, value in report["settings"].items()) or "as in the recipe",
        "Embedded": f"{', '.join(report['compositions'])} (last: {report['composition']})"
        if report["composition"]
        else "not yet",
        "Predicted": f"{predicted['classifier']} on {predicted['composition']}" if predicted else "not yet",
    }
    return paragraphs(columns([[name, value] for name, value in facts.items()]), graph(report), scores(report))


def fetched(report: Report) -> str:
    lines = [f"Ready: {path}" for path in report["files"]]
    if found := report.get("tmdb"):
        lines.append(f"{found['posters']:,} posters and {found['plots']:,} plots for {found['titles']:,} titles.")
        if found["failed"]:
            lines.append(f"Failed, and tried again on the next run: {_counts(found['failed'])}")
        lines.append("This product uses the TMDB API but is not endorsed or certified by TMDB.")
    return "\n".join(lines)


def drafted(report: Report) -> str:
    from aghe.draft.render import by_reason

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
        f"Nodes: {_counts(report['nodes'], 30)}\nEdges: {_counts(report['edges'], 30) or 'none'}",
        None if report["labelled"] else "There is no label, so nothing will be scored. Give one with --label COLUMN.",
        f"Wrote {report['recipe']}. Next: aghe run{recipe}",
    )

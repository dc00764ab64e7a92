"""Results as text for a terminal."""

from collections import Counter
from collections.abc import Mapping

from aghe.cli.layout import Report, columns, paragraphs, printable
from aghe.cli.scores import scores
from aghe.errors import counted, some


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
        f"The space is {made[0]['space']}.",
    )


def predictions(report: Report) -> str:
    lines = [f"Predicted from {report['composition']}. Exports now carry these."]
    for name, found in report["labels"].items():
        lines.append(
            f"{name}: {found['labelled']:,} labels predicted out of fold by {report['classifier']}; "
            f"{found['agreement']:.1%} agree."
        )
        if found["unlabelled"]:
            lines.append(f"{name}: {found['unlabelled']:,} unlabelled, predicted as {_counts(found['new_labels'])}.")
    lines.append(f"Clusters: {_counts(report['clusters'], 20)}")
    lines += [f"Links: {_counts(report['links'])}"] if report["links"] else []
    return "\n".join([*lines, *report["notes"]])


def exported(report: Report) -> str:
    paths = report["exported"]
    return "Exported\n" + "\n".join(
        f"  {path}" for path in (paths if len(paths) < 20 else [*paths[:5], "...", paths[-1]])
    )


def run(report: Report) -> str:
    judged = [scores(report), "\n".join(report["skipped"]), predictions(report["predictions"])]
    return paragraphs(embeddings(report), *judged, exported(report), f"Report: {report['report']}")


def ranking(report: Report) -> str:
    rows = report["results"]
    if not rows:
        return "There is nothing to list."
    names = [name for name in ("source", "rank", "target", "score", "name", "reason") if name in rows[0]]
    names = names if len({row["source"] for row in rows}) > 1 else names[1:]
    cells = [[f"{row[name]:.4f}" if name == "score" else str(row[name])[:70] for name in names] for row in rows]
    return columns([[name.title() for name in names], *cells])


def placed(report: Report) -> str:
    rows = [
        [
            found["composition"],
            name,
            f"{drift['new']:,}",
            f"{drift['removed']:,}",
            f"{drift['mean_cosine_distance']:.4f}",
        ]
        for found in report["embeddings"]
        for name, drift in (found["drift"] or {}).items()
    ]
    table = columns([["Composition", "Node type", "New", "Removed", "Drift (cosine distance)"], *rows])
    return paragraphs(
        table if rows else "Nothing has changed.", f"The space is still {report['embeddings'][0]['space']}."
    )


def cleaned(report: Report) -> str:
    kinds = Counter(name.strip(".").rpartition("-")[0] for name in report["removed"])
    verb = "Would remove" if report["dry_run"] else "Removed"
    what = f" ({_counts(kinds, 20)})" if kinds else ""
    size = f"{report['bytes'] / 1e6:,.1f} MB"
    spaces = f" and {counted(len(report['spaces']), 'earlier space')}" if report["spaces"] else ""
    return f"{verb} {counted(len(report['removed']), 'result')}{what}{spaces}, {size}. {report['kept']:,} are kept."


def info(report: Report) -> str:
    predicted = report["predicted"]
    facts = {
        "Workspace": f"{report['workspace']} ({report['bytes'] / 1e6:,.1f} MB)",
        "Recipe": report["recipe"] or "given from Python",
        "Data": report["data"],
        "Settings": ", ".join(f"{key}={value}" for key, value in report["settings"].items()) or "as in the recipe",
        "Space": report["space"] or "none yet",
        "Earlier spaces": ", ".join(space for space in report["spaces"] if space != report["space"]) or "none",
        "Additions": some(report["additions"], 6) or "none",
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

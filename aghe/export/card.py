"""The data card that goes with each export."""

import json
import re
from pathlib import Path

from aghe.export.formats import load_format
from aghe.export.manifest import Manifest, Split

GUARD = "In .csv files, text that a spreadsheet would take for a formula has an apostrophe before it."
ACROSS_TYPES = "The dot product of a user's vector with an item's ranks the items. Do not normalise them."
WITHIN_TYPE = "Compare them by cosine within one node type. A user's times an item's is no recommendation."


def write_card(export_format: str, manifest: Manifest, folder: Path) -> None:
    """Write data-card-<export_format>.md into `folder`: the manifest in words, and how to load the files."""
    chosen = load_format(export_format)
    sections = [
        f"# {manifest['recipe']['name']}, as {export_format}",
        f"Written by aghe {manifest['aghe']}. manifest.json has every setting. The sources' own terms apply.",
        _section("Sources", _sources(manifest)),
        _section("Nodes", _nodes(manifest)),
        _section("Edges", _edges(manifest)),
        _section("Models", _models(manifest)),
        _section("Vectors", _vectors(manifest)),
        _loading(manifest, chosen.loading),
        chosen.remark,
        GUARD if any(folder.rglob("*.csv")) else None,
    ]
    text = "\n\n".join(section for section in sections if section) + "\n"
    (folder / f"data-card-{export_format}.md").write_text(text, encoding="utf-8")


def _section(title: str, lines: list[str]) -> str | None:
    if not lines:
        return None
    return f"## {title}\n\n" + "\n".join(f"- {line}" for line in lines)


def _sources(manifest: Manifest) -> list[str]:
    return [f"{_code(file)}, SHA-256 {digest[:16]}" for file, digest in manifest["inputs"].items()]


def _nodes(manifest: Manifest) -> list[str]:
    return [f"{name}: {nodes['count']:,}" for name, nodes in manifest["nodes"].items()]


def _edges(manifest: Manifest) -> list[str]:
    return [
        f"{name} ({edges['source']} to {edges['target']}): {edges['count']:,}"
        for name, edges in manifest["edges"].items()
    ]


def _models(manifest: Manifest) -> list[str]:
    lines = []
    for modality, model in manifest["models"].items():
        revision = f" at {model['revision']}" if model["revision"] else ""
        lines.append(f"{modality}: {_code(model['name'])}{revision}")
    return lines


def _vectors(manifest: Manifest) -> list[str]:
    lines = []
    for number, embedding in enumerate(manifest["embeddings"]):
        composition = embedding["composition"]
        column = f"embedding_{composition}" if number else "embedding"
        use = ACROSS_TYPES if composition == "retrieval" else WITHIN_TYPE
        widths = ", ".join(f"{node_type} {width}" for node_type, width in embedding["dims"].items())
        labels = "It has seen no label."
        if embedding.get("saw_labels"):
            labels = "**It has seen the labels: do not score it on them.**"
        lines.append(f"{composition}, as `{column}`: {widths} dimensions. {use} {labels}")
    if manifest["split"]:
        lines.append(_split(manifest["split"]))
    if manifest["predictions"]:
        lines.append(
            "predicted_label, confidence, cluster and every predicted_ relation are aghe's predictions, not facts."
        )
    return lines


def _split(split: Split) -> str:
    total = sum(split["links"].values())
    parts = ", ".join(f"{part} {count:,} ({count / total:.0%})" for part, count in split["links"].items())
    return f"{split['relation']} is split by {split['by']}: {parts}. The vectors come from {split['vectors_from']}."


def _loading(manifest: Manifest, code: str) -> str:
    name = json.dumps(manifest["recipe"]["name"])
    node_type = json.dumps(next(iter(manifest["nodes"])))
    return f"## Loading\n\n```python\nname, node_type = {name}, {node_type}\n{code}\n```"


def _code(text: str) -> str:
    """Markdown's inline code, which the user's text cannot break out of."""
    return "`" + re.sub(r"[`\r\n]", " ", text) + "`"

"""What a graph holds, as plain data."""

from pathlib import Path

from aghe.compose.embedded import EmbeddedGraph
from aghe.io.images.finder import problem_notes
from aghe.results import GraphSummary, Note


def graph_summary(source: EmbeddedGraph, workspace: Path) -> GraphSummary:
    """Counts, and notes on what was dropped, merged or not found. Nothing is downloaded."""
    nodes = source.outline.nodes
    edges = source.outline.edges
    notes: list[Note] = list(source.built.info["notes"])
    content = {}
    for name, outline in nodes.items():
        content[name] = {part: found.filled for part, found in outline.content.items()}
        if "image" in outline.content:
            located = source.images(name)
            content[name]["image"] = int(located.content.filled().sum())
            notes += [Note(about=name, text=text) for text in problem_notes(located, source.runtime.offline)]
        if edges and outline.isolated:
            notes.append(Note(about=name, text=f"isolated nodes, with no edge: {outline.isolated:,}"))
    return GraphSummary(
        name=source.recipe.name,
        workspace=str(workspace),
        nodes={name: outline.count for name, outline in nodes.items()},
        edges={name: outline.count for name, outline in edges.items()},
        relations={name: [outline.source, outline.target] for name, outline in edges.items()},
        content=content,
        labels={name: outline.classes for name, outline in nodes.items() if outline.classes},
        labelled={name: outline.labelled for name, outline in nodes.items() if outline.classes},
        isolated={name: outline.isolated for name, outline in nodes.items()},
        notes=notes,
    )

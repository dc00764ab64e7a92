"""What a graph and its workspace hold, as plain data."""

from typing import Any

from aghe.pipeline.images import images_on_hand, problem_notes
from aghe.pipeline.job import Job
from aghe.pipeline.scorebook import saved_scores


def graph_summary(job: Job) -> dict[str, Any]:
    nodes, edges, notes = job.outline["nodes"], job.outline["edges"], list(job.built.info["notes"])
    content = {
        name: {part: found["filled"] for part, found in about["content"].items()} for name, about in nodes.items()
    }
    for name in nodes:
        if "image" in content[name]:
            located = images_on_hand(job, name)
            content[name]["image"] = int(located.content.filled().sum())
            notes += [{"about": name, "text": text} for text in problem_notes(located, job.runtime.offline)]
        if edges and nodes[name]["isolated"]:
            notes.append({"about": name, "text": f"isolated nodes, with no edge: {nodes[name]['isolated']:,}"})
    return {
        "name": job.recipe.name,
        "workspace": str(job.workspace.path),
        "nodes": {name: about["count"] for name, about in nodes.items()},
        "edges": {name: about["count"] for name, about in edges.items()},
        "relations": {name: [about["source"], about["target"]] for name, about in edges.items()},
        "content": content,
        "labels": {name: about["classes"] for name, about in nodes.items() if about["classes"]},
        "labelled": {name: about["labelled"] for name, about in nodes.items() if about["classes"]},
        "isolated": {name: about["isolated"] for name, about in nodes.items()},
        "notes": notes,
    }


def workspace_summary(job: Job) -> dict[str, Any]:
    state = job.workspace.state()
    embedded = state.get("embedded", {})
    return graph_summary(job) | {
        "recipe": job.source.origin,
        "data": str(job.source.data),
        "settings": {**job.source.overrides, **embedded.get("settings", {})},
        "composition": embedded.get("composition"),
        "compositions": list(embedded.get("dims", {})),
        "predicted": state.get("predicted"),
        "results": [],
        **saved_scores(job),
        "bytes": sum(path.stat().st_size for path in job.workspace.path.rglob("*") if path.is_file()),
    }

"""`aghe predict`: labels, clusters and links, for exports to carry."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.classify.folds import EveryNode, labelled_items
from aghe.classify.predictions import Predictions
from aghe.graph.graph import Edges, Labels
from aghe.pipeline.clustering import cluster_result
from aghe.pipeline.embedding import embed
from aghe.pipeline.job import Job
from aghe.pipeline.trials import Contender, Trial
from aghe.store.workspace import Result

LINKS_A_NODE = 10
MAX_PAIRS = 5e8  # Users times items. Past it, links are left to `recommend --all`.


@dataclass
class Predicted:
    labels: dict[str, Predictions] = field(default_factory=dict)
    clusters: dict[str, np.ndarray] = field(default_factory=dict)
    links: dict[str, Edges] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=lambda: {"labels": {}, "clusters": {}, "links": {}, "notes": []})
    keys: list[str] = field(default_factory=list)


def predict(job: Job, composition: str, dim: int | None, classifier: str, seed: int, clusters: int | None) -> Predicted:
    found, embedding = Predicted(), embed(job, composition, dim)
    for name, nodes in job.graph.nodes.items():
        if nodes.labels and len(nodes.labels.classes) > 1 and labelled_items(nodes) > 1:
            trial = Trial(job, name, EveryNode(), seed)
            result = trial.result(Contender(job, classifier, composition, dim))
            found.labels[name] = trial.by_node(result)
            found.report["labels"][name] = _agreement(found.labels[name], nodes.labels)
            found.report["notes"] += result.info.get("notes", [])
            found.keys.append(result.key)
        if embedding[name].size:
            result = cluster_result(job, embedding, name, clusters if name in job.main_types() else None, seed)
            found.clusters[name], found.report["clusters"][name] = (
                np.load(result.folder / "clusters.npy"),
                result.info["count"],
            )
            found.keys.append(result.key)
    relation = next(iter(job.recipe.recommend.weighted_relations()), "")
    if relation in job.graph.edges:
        edges = job.graph.edges[relation]
        if len(job.graph.nodes[edges.source_type]) * len(job.graph.nodes[edges.target_type]) > MAX_PAIRS:
            found.report["notes"].append(f"{relation} is too large to predict links here. Use `aghe recommend --all`.")
        else:
            result = _top_links(job)
            columns = [np.load(result.folder / f"{name}.npy") for name in ("source", "target", "score")]
            found.links[f"predicted_{relation}"] = Edges(edges.source_type, edges.target_type, *columns)
            found.report["links"][f"predicted_{relation}"] = len(columns[0])
            found.keys.append(result.key)
    return found


def _agreement(predicted: Predictions, labels: Labels) -> dict[str, Any]:
    matches = (predicted.labels == labels.values).reshape(len(labels.values), -1).all(axis=1)
    return {
        "labelled": int(labels.known.sum()),
        "agreement": float(matches[labels.known].mean()),
        "unlabelled": int((~labels.known).sum()),
        "new_labels": Labels(labels.classes, predicted.labels[~labels.known]).counts(),
    }


def _top_links(job: Job) -> Result:
    from aghe.pipeline.links import recommender_result
    from aghe.pipeline.recommending import Request, Shop
    from aghe.recommend.links import Target

    target = Target.of(job.graph.schema, job.recipe.recommend)
    users, items = job.graph.nodes[target.users], job.graph.nodes[target.items]

    def compute(folder: Path) -> dict[str, Any]:
        table = pa.concat_tables(Shop(job).for_rows(np.arange(len(users)), Request(LINKS_A_NODE))).combine_chunks()
        np.save(folder / "source.npy", users.rows_of(table["source"]))
        np.save(folder / "target.npy", items.rows_of(table["target"]))
        np.save(folder / "score.npy", table["score"].to_numpy())
        return {}

    return job.workspace.result(
        job.workspace.key("top-links", [recommender_result(job, target).key, LINKS_A_NODE]), compute
    )

"""`aghe predict`: labels, clusters and links, for exports to carry."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from aghe.classify.experiment import Experiment, Method
from aghe.classify.folds import EveryNode, labelled_items
from aghe.classify.predictions import Predictions
from aghe.compose.embedded import EmbeddedGraph
from aghe.evaluate.clustering import cluster
from aghe.graph.graph import Edges, Labels
from aghe.io.result import Result, Stage
from aghe.results import LabelAgreement, PredictionSummary

TOP_LINKS = Stage("top-links", version=2)
LINKS_A_NODE = 10
MAX_USERS = 200_000  # Past it, links are left to `recommend --all`.


class PredictionChoice(BaseModel):
    """What `predict` is asked for. `clusters` is the number that the catalogue's items get."""

    composition: str
    classifier: str
    seed: int
    clusters: int | None


@dataclass
class Predicted:
    """By node type, or for `links` by relation."""

    labels: dict[str, Predictions] = field(default_factory=dict)
    clusters: dict[str, np.ndarray] = field(default_factory=dict)
    links: dict[str, Edges] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)  # Of the results that they came from.


def predict(source: EmbeddedGraph, choice: PredictionChoice) -> tuple[Predicted, PredictionSummary]:
    """All that the graph allows. A labelled node is predicted out of fold."""
    predicted = Predicted()
    summary = PredictionSummary(
        composition=choice.composition,
        classifier=choice.classifier,
        seed=choice.seed,
        labels={},
        clusters={},
        links={},
        notes=[],
    )
    for node_type in source.graph.nodes:
        _predict_labels(source, choice, node_type, predicted, summary)
        _predict_clusters(source, choice, node_type, predicted, summary)
    _predict_links(source, predicted, summary)
    return predicted, summary


def _predict_labels(
    source: EmbeddedGraph, choice: PredictionChoice, node_type: str, into: Predicted, summary: PredictionSummary
) -> None:
    nodes = source.graph.nodes[node_type]
    if not nodes.labels or len(nodes.labels.classes) < 2 or labelled_items(nodes) < 2:
        return
    experiment = Experiment(source, node_type, EveryNode(), choice.seed)
    result = experiment.run(Method(source, choice.classifier, choice.composition))
    into.labels[node_type] = experiment.by_node(result)
    into.keys.append(result.key)
    summary["labels"][node_type] = _agreement(into.labels[node_type], nodes.labels)
    summary["notes"] += result.info.get("notes", [])


def _agreement(predicted: Predictions, labels: Labels) -> LabelAgreement:
    matches = (predicted.labels == labels.values).reshape(len(labels.values), -1).all(axis=1)
    return LabelAgreement(
        labelled=int(labels.known.sum()),
        agreement=float(matches[labels.known].mean()),
        unlabelled=int((~labels.known).sum()),
        new_labels=Labels(labels.classes, predicted.labels[~labels.known]).counts(),
    )


def _predict_clusters(
    source: EmbeddedGraph, choice: PredictionChoice, node_type: str, into: Predicted, summary: PredictionSummary
) -> None:
    embedding = source.embedding(choice.composition)
    if node_type not in embedding or not embedding[node_type].size:
        return
    count = choice.clusters if node_type in source.main_types() else None
    result = cluster(source, embedding, node_type, count, choice.seed)
    into.clusters[node_type] = np.load(result.folder / "clusters.npy")
    into.keys.append(result.key)
    summary["clusters"][node_type] = result.info["count"]


def _predict_links(source: EmbeddedGraph, into: Predicted, summary: PredictionSummary) -> None:
    graph = source.graph
    relation = next(iter(source.recipe.recommend.weighted_relations()), "")
    if relation not in graph.edges:
        return
    edges = graph.edges[relation]
    if len(graph.nodes[edges.source_type]) > MAX_USERS:
        summary["notes"].append(f"{relation} is too large to predict links here. Use `aghe recommend --all`.")
        return
    result = _top_links(source)
    users, items, scores = (np.load(result.folder / f"{name}.npy") for name in ("source", "target", "score"))
    into.links[f"predicted_{relation}"] = Edges(edges.source_type, edges.target_type, users, items, scores)
    into.keys.append(result.key)
    summary["links"][f"predicted_{relation}"] = len(users)


def _top_links(source: EmbeddedGraph) -> Result:
    from aghe.recommend.loading import RecommenderParts
    from aghe.recommend.service import RecommendationService, Request

    parts = RecommenderParts(source)
    users = source.graph.nodes[parts.target.users]
    items = source.graph.nodes[parts.target.items]

    def compute(folder: Path) -> dict[str, Any]:
        lists = RecommendationService(parts).for_everyone(Request(LINKS_A_NODE))
        table = pa.concat_tables(lists).combine_chunks()
        np.save(folder / "source.npy", users.rows_of(table["source"]))
        np.save(folder / "target.npy", items.rows_of(table["target"]))
        np.save(folder / "score.npy", table["score"].to_numpy())
        return {}

    return source.cached(TOP_LINKS, [parts.key(), source.built.key, LINKS_A_NODE], compute)

"""graph.pt: the plain dict that `HeteroData.from_dict` takes, so that it loads with `weights_only=True`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aghe.build.imported.pyg import MASKS
from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.graph.feedback import FEEDBACK_NAMES, LIKED
from aghe.graph.graph import SPLITS, Edges
from aghe.graph.schema import REVERSE

LOADING = """\
import json
import torch
from torch_geometric.data import HeteroData
data = HeteroData.from_dict(torch.load("graph.pt", weights_only=True))
ids = json.loads(data[f"{node_type}_ids"].numpy().tobytes())  # Likewise _names. In a batch, n_id indexes these."""

Store = dict[str, Any]


def write(dataset: Dataset, folder: Path) -> None:
    graph = stores(dataset)
    try:
        torch.save(graph, folder / "graph.pt")
    except RuntimeError as error:  # torch's writer reports any failed write so, and drops the system's reason.
        raise OSError("graph.pt was cut short. Is the disk full?") from error


FORMAT = Format(write, LOADING)


def stores(dataset: Dataset) -> dict[str | tuple[str, str, str], Store]:
    """The data set as PyG's stores: one for each node type, each relation and each relation's reverse."""
    found: dict[str | tuple[str, str, str], Store] = {"_global_store": _global_store(dataset)}
    for node_type in dataset.graph.nodes:
        found[node_type] = _node_store(dataset, node_type)
    for relation, edges in dataset.relations.items():
        for name, store in _edge_stores(dataset, relation).items():
            found[edges.source_type, name, edges.target_type] = store
            reverse = store | {"edge_index": store["edge_index"].flip(0)}
            if "part_of" in store:
                reverse["part_of"] = REVERSE + relation
            found[edges.target_type, REVERSE + name, edges.source_type] = reverse
    return found


def _edge_stores(dataset: Dataset, relation: str) -> dict[str, Store]:
    """A model takes every edge for a like, so those that are merely seen or disliked get edge types of their own."""
    edges = dataset.relations[relation]
    whole = _edge_store(edges, predicted=relation in dataset.predicted_edges)
    feedback = dataset.feedback(relation)
    if feedback is None:
        return {relation: whole}
    whole["feedback"] = torch.tensor(feedback)
    whole["e_id"] = torch.arange(len(edges))
    parts = {}
    for verdict in np.unique(feedback)[::-1]:
        chosen = whole["feedback"] == verdict
        part = {key: value[..., chosen] if torch.is_tensor(value) else value for key, value in whole.items()}
        name = relation
        while verdict != LIKED and name in dataset.relations:
            name = f"{FEEDBACK_NAMES[verdict + 1]}_{name}"
        parts[name] = part if verdict == LIKED else part | {"part_of": relation}
    return parts


def _global_store(dataset: Dataset) -> Store:
    store: Store = {}
    for node_type, nodes in dataset.graph.nodes.items():
        store[f"{node_type}_ids"] = _json_tensor(nodes.ids.to_pylist())
        store[f"{node_type}_names"] = _json_tensor(nodes.names.to_pylist())
        if nodes.labels:
            store[f"{node_type}_classes"] = nodes.labels.classes
    return store


def _json_tensor(texts: list[str]) -> torch.Tensor:
    """The bytes of a JSON list. PyG cannot take a subgraph of a list, and would walk it in every batch's `to`."""
    return torch.frombuffer(bytearray(json.dumps(texts, ensure_ascii=False).encode()), dtype=torch.uint8)


def _node_store(dataset: Dataset, node_type: str) -> Store:
    nodes = dataset.graph.nodes[node_type]
    store: Store = {"num_nodes": len(nodes), "n_id": torch.arange(len(nodes))}
    for name, values in _node_arrays(dataset, node_type).items():
        store[name.replace("+", "_")] = torch.tensor(values)
    return store


def _node_arrays(dataset: Dataset, node_type: str) -> dict[str, np.ndarray]:
    nodes = dataset.graph.nodes[node_type]
    arrays: dict[str, np.ndarray] = {}
    for name, vectors in dataset.vectors(node_type, "x").items():
        arrays[name] = vectors.astype(dataset.float_type, copy=False)
    arrays |= dataset.flags[node_type]
    if node_type in dataset.clusters:
        arrays["cluster"] = dataset.clusters[node_type].astype(np.int64)
    if nodes.groups is not None:
        arrays["item_group"] = nodes.groups
    if nodes.labels:
        arrays["y"] = _targets(nodes.labels.values)
        arrays["has_label"] = nodes.labels.known
    if node_type in dataset.predictions:
        predictions = dataset.predictions[node_type]
        arrays["predicted_label"] = _targets(predictions.labels)
        arrays["confidence"] = predictions.confidence()
    if nodes.given_split is not None:
        for number, part in enumerate(SPLITS):
            arrays[MASKS[part]] = nodes.given_split == number
    return arrays


def _targets(values: np.ndarray) -> np.ndarray:
    """The types that torch's losses take: class numbers as int64, and multi-label rows as float32."""
    return values.astype(np.float32 if values.ndim == 2 else np.int64)


def _edge_store(edges: Edges, predicted: bool) -> Store:
    attributes: Store = {"edge_index": torch.from_numpy(np.stack([edges.source, edges.target], dtype=np.int64))}
    if edges.weight is not None:
        attributes["edge_weight"] = torch.tensor(edges.weights(), dtype=torch.float32)
    if edges.time is not None:
        attributes["time"] = torch.tensor(edges.time)
    if predicted:
        attributes["predicted"] = True
    if edges.undirected:
        attributes["undirected"] = True
    return attributes

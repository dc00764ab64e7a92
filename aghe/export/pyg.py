"""graph.pt: the plain dict that `HeteroData.from_dict` takes, so that it loads with `weights_only=True`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from aghe.build.imported.pyg import MASKS
from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.graph.graph import SPLITS, Edges
from aghe.graph.schema import REVERSE

LOADING = """\
import torch
from torch_geometric.data import HeteroData
data = HeteroData.from_dict(torch.load("graph.pt", weights_only=True))"""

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
    classes = {f"{name}_classes": nodes.labels.classes for name, nodes in dataset.graph.nodes.items() if nodes.labels}
    found: dict[str | tuple[str, str, str], Store] = {"_global_store": classes}
    for node_type in dataset.graph.nodes:
        found[node_type] = _node_store(dataset, node_type)
    for relation, edges in dataset.relations.items():
        index = torch.from_numpy(np.stack([edges.source, edges.target], dtype=np.int64))  # (2, edges)
        attributes = _edge_attributes(edges, predicted=relation in dataset.predicted_edges)
        found[edges.source_type, relation, edges.target_type] = {"edge_index": index, **attributes}
        found[edges.target_type, REVERSE + relation, edges.source_type] = {"edge_index": index.flip(0), **attributes}
    return found


def _node_store(dataset: Dataset, node_type: str) -> Store:
    nodes = dataset.graph.nodes[node_type]
    store: Store = {"num_nodes": len(nodes), "id": nodes.ids.to_pylist(), "name": nodes.names.to_pylist()}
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


def _edge_attributes(edges: Edges, predicted: bool) -> Store:
    attributes: Store = {}
    if edges.weight is not None:
        attributes["edge_weight"] = torch.tensor(edges.weights(), dtype=torch.float32)
    if edges.time is not None:
        attributes["time"] = torch.tensor(edges.time)
    if predicted:
        attributes["predicted"] = True
    if edges.undirected:
        attributes["undirected"] = True
    return attributes

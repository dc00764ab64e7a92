"""graph.pt: the plain dict that `HeteroData.from_dict` takes, so that it loads with `weights_only=True`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from aghe.build.imported.pyg import MASKS
from aghe.export.dataset import Dataset
from aghe.graph.graph import SPLITS
from aghe.graph.schema import REVERSE


def write(dataset: Dataset, folder: Path) -> None:
    torch.save(stores(dataset), folder / "graph.pt")


def stores(dataset: Dataset) -> dict[Any, dict[str, Any]]:
    result: dict[Any, dict[str, Any]] = {"_global_store": {}}
    for name, nodes in dataset.graph.nodes.items():
        arrays: dict[str, np.ndarray] = {
            key: values.astype(dataset.float_type, copy=False) for key, values in dataset.vectors(name, "x").items()
        }
        arrays |= dataset.flags[name]
        arrays |= {"cluster": dataset.clusters[name].astype(np.int64)} if name in dataset.clusters else {}
        arrays |= {} if nodes.groups is None else {"item_group": nodes.groups}
        if nodes.labels:
            arrays |= {"y": _targets(nodes.labels.values), "has_label": nodes.labels.known}
            result["_global_store"][f"{name}_classes"] = nodes.labels.classes
        if predicted := dataset.predictions.get(name):
            arrays |= {"predicted_label": _targets(predicted.labels), "confidence": predicted.confidence()}
        if nodes.given_split is not None:
            arrays |= {MASKS[part]: nodes.given_split == number for number, part in enumerate(SPLITS)}
        result[name] = {"num_nodes": len(nodes), "id": nodes.ids.to_pylist(), "name": nodes.names.to_pylist()}
        result[name] |= {key.replace("+", "_"): torch.tensor(values) for key, values in arrays.items()}
    for name, edges in dataset.relations.items():
        index = torch.from_numpy(np.stack([edges.source, edges.target], dtype=np.int64))
        shared: dict[str, Any] = (
            {} if edges.weight is None else {"edge_weight": torch.tensor(edges.weights(), dtype=torch.float32)}
        )
        shared |= {} if edges.time is None else {"time": torch.tensor(edges.time)}
        shared |= {"predicted": True} if name in dataset.predicted_edges else {}
        shared |= {"undirected": True} if edges.undirected else {}
        result[edges.source_type, name, edges.target_type] = {"edge_index": index, **shared}
        result[edges.target_type, REVERSE + name, edges.source_type] = {"edge_index": index.flip(0), **shared}
    return result


def _targets(values: np.ndarray) -> np.ndarray:
    """The types that torch's losses take: class numbers as int64, and multi-label rows as float32."""
    return values.astype(np.float32 if values.ndim == 2 else np.int64)

"""The enriched graph as tables, a span of rows at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.export.dataset import Dataset
from aghe.graph.graph import SPLITS, Labels
from aghe.tables.text import TEXT
from aghe.tasks.predictions import Predictions


def node_table(dataset: Dataset, node_type: str, span: slice) -> pa.Table:
    nodes, predicted = dataset.graph.nodes[node_type], dataset.predictions.get(node_type)
    ids = nodes.ids[span]
    labels = (
        Labels(nodes.labels.classes, nodes.labels.values[span]).names() if nodes.labels else pa.nulls(len(ids), TEXT)
    )
    columns = {"id": ids, "name": nodes.names[span], "label": labels}
    columns |= {name: _lists(values[span]) for name, values in dataset.vectors(node_type, "embedding").items()}
    columns["predicted_label"], columns["confidence"] = (
        pa.nulls(len(ids), labels.type),
        pa.nulls(len(ids), pa.float32()),
    )
    if predicted and nodes.labels:
        part = Predictions(predicted.labels[span], predicted.chances[span])
        columns["predicted_label"] = Labels(nodes.labels.classes, part.labels).names()
        columns["confidence"] = pa.array(part.confidence())
    columns["cluster"] = pa.nulls(len(ids), pa.int32())
    if nodes.given_split is not None:
        columns["split"] = Labels(list(SPLITS), nodes.given_split[span]).names()
    columns |= {name: pa.array(values[span]) for name, values in dataset.flags[node_type].items()}
    repeated = {"id": nodes.ids, "name": nodes.names}
    source = {
        name: column[span]
        for name, column in zip(nodes.source.column_names, nodes.source.columns, strict=True)
        if name not in repeated or not column.equals(pa.chunked_array([repeated[name]]))
    }
    return _table(columns, source)


def edge_table(dataset: Dataset, relation: str, span: slice) -> pa.Table:
    edges, nodes = dataset.graph.edges[relation], dataset.graph.nodes
    count = len(edges.source[span])
    columns = {
        "source": nodes[edges.source_type].ids.take(edges.source[span]),
        "target": nodes[edges.target_type].ids.take(edges.target[span]),
        "weight": pa.array(np.ones(count) if edges.weight is None else edges.weight[span], from_pandas=True),
        "time": pa.nulls(count, pa.float64()) if edges.time is None else pa.array(edges.time[span], from_pandas=True),
    }
    features = {
        part if content.modality == "text" else name: content.columns[name][span]
        for part, content in edges.content.items()
        for name in content.columns.column_names
    }
    return _table(columns, features)


def _lists(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(matrix.reshape(-1)))


def _table(own: Mapping[str, Any], source: Mapping[str, Any]) -> pa.Table:
    """A source column whose name is taken gets "source_" before it."""
    columns = dict(own)
    for name, column in source.items():
        while name in columns:
            name = f"source_{name}"
        columns[name] = column
    return pa.table(
        {name: column.cast(pa.string()) if column.type == TEXT else column for name, column in columns.items()}
    )

"""The enriched graph as tables, a span of rows at a time."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.classify.predictions import Predictions
from aghe.export.dataset import Dataset, spans
from aghe.graph.graph import SPLITS, Labels
from aghe.io.tables.text import TEXT


def all_tables(dataset: Dataset) -> Iterator[tuple[str, str, Iterator[pa.Table]]]:
    """For each node type and relation: "nodes" or "edges", its name, and its table in pieces."""
    for name, nodes in dataset.graph.nodes.items():
        yield "nodes", name, map(partial(node_table, dataset, name), spans(len(nodes)))
    for name, edges in dataset.relations.items():
        yield "edges", name, map(partial(edge_table, dataset, name), spans(len(edges)))


def node_table(dataset: Dataset, node_type: str, span: slice) -> pa.Table:
    nodes, predicted = dataset.graph.nodes[node_type], dataset.predictions.get(node_type)
    ids = nodes.ids[span]
    labels = (
        Labels(nodes.labels.classes, nodes.labels.values[span]).names() if nodes.labels else pa.nulls(len(ids), TEXT)
    )
    columns = {"id": ids, "name": nodes.names[span], "label": labels}
    columns |= {
        name: _lists(values[span].astype(dataset.float_type, copy=False))
        for name, values in dataset.vectors(node_type).items()
    }
    columns["predicted_label"], columns["confidence"] = (
        pa.nulls(len(ids), labels.type),
        pa.nulls(len(ids), pa.float32()),
    )
    if predicted and nodes.labels:
        part = Predictions(predicted.labels[span], predicted.probabilities[span])
        columns["predicted_label"] = Labels(nodes.labels.classes, part.labels).names()
        columns["confidence"] = pa.array(part.confidence())
    clusters = dataset.clusters.get(node_type, np.broadcast_to(np.int32(-1), len(nodes)))[span]
    columns["cluster"] = pa.array(np.ascontiguousarray(clusters), mask=clusters < 0)
    if nodes.groups is not None:
        columns["item_group"] = pa.array(nodes.groups[span])
    if nodes.given_split is not None:
        columns["given_split"] = Labels(list(SPLITS), nodes.given_split[span]).names()
    columns |= {name: pa.array(values[span]) for name, values in dataset.flags[node_type].items()}
    repeated = {"id": nodes.ids, "name": nodes.names}
    source = {
        name: column[span]
        for name, column in zip(nodes.source.column_names, nodes.source.columns, strict=True)
        if name not in repeated or not column.equals(pa.chunked_array([repeated[name]]))
    }
    return _table(columns, source)


def edge_table(dataset: Dataset, relation: str, span: slice) -> pa.Table:
    edges, nodes = dataset.relations[relation], dataset.graph.nodes
    count = len(edges.source[span])
    columns = {
        "source": nodes[edges.source_type].ids.take(edges.source[span]),
        "target": nodes[edges.target_type].ids.take(edges.target[span]),
        "weight": pa.array(np.ones(count) if edges.weight is None else edges.weight[span], from_pandas=True),
        "time": pa.nulls(count, pa.float64()) if edges.time is None else pa.array(edges.time[span], from_pandas=True),
    }
    if relation in dataset.predicted_edges:
        columns["predicted"] = pa.array(np.ones(count, bool))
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

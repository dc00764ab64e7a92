"""The enriched graph as tables, a span of rows at a time."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from aghe.classify.predictions import Predictions
from aghe.export.dataset import Dataset, spans
from aghe.graph.feedback import FEEDBACK_NAMES
from aghe.graph.graph import SPLITS, Labels, Nodes
from aghe.io.tables.text import TEXT

Columns = dict[str, pa.Array | pa.ChunkedArray]


@dataclass(frozen=True)
class GraphTable:
    """The table of one node type or relation."""

    dataset: Dataset
    kind: Literal["nodes", "edges"]
    name: str

    def pieces(self) -> Iterator[pa.Table]:
        """Its rows, in order. There is always one piece at least."""
        if self.kind == "nodes":
            for span in spans(len(self.dataset.graph.nodes[self.name])):
                yield node_table(self.dataset, self.name, span)
        else:
            for span in spans(len(self.dataset.relations[self.name])):
                yield edge_table(self.dataset, self.name, span)


def all_tables(dataset: Dataset) -> list[GraphTable]:
    """A table for each of the data set's node types, and then for each relation."""
    nodes = [GraphTable(dataset, "nodes", name) for name in dataset.graph.nodes]
    edges = [GraphTable(dataset, "edges", name) for name in dataset.relations]
    return nodes + edges


def node_table(dataset: Dataset, node_type: str, span: slice) -> pa.Table:
    """The rows `span` of a node type: ids, labels, vectors, predictions and flags, and then the source's columns."""
    nodes = dataset.graph.nodes[node_type]
    labels = _label_names(nodes, span)
    columns: Columns = {"id": nodes.ids[span], "name": nodes.names[span], "label": labels}
    for name, vectors in dataset.vectors(node_type).items():
        columns[name] = _as_lists(vectors[span].astype(dataset.float_type, copy=False))
    columns |= _predicted_columns(dataset, node_type, span, labels)
    if nodes.groups is not None:
        columns["item_group"] = pa.array(nodes.groups[span])
    if nodes.given_split is not None:
        columns["given_split"] = Labels(list(SPLITS), nodes.given_split[span]).names()
    for name, flag in dataset.flags[node_type].items():
        columns[name] = pa.array(flag[span])
    return _joined(columns, _source_columns(nodes, span))


def edge_table(dataset: Dataset, relation: str, span: slice) -> pa.Table:
    """The rows `span` of a relation: the ids of its ends, weight and time, and then its features."""
    edges = dataset.relations[relation]
    nodes = dataset.graph.nodes
    count = len(edges.source[span])
    columns: Columns = {
        "source": nodes[edges.source_type].ids.take(edges.source[span]),
        "target": nodes[edges.target_type].ids.take(edges.target[span]),
        "weight": pa.array(np.ones(count) if edges.weight is None else edges.weight[span], from_pandas=True),
        "time": pa.nulls(count, pa.float64()) if edges.time is None else pa.array(edges.time[span], from_pandas=True),
    }
    if relation in dataset.predicted_edges:
        columns["predicted"] = pa.array(np.ones(count, bool))
    feedback = dataset.feedback(relation)
    if feedback is not None:
        columns["feedback"] = pa.array(FEEDBACK_NAMES).take(feedback[span] + 1)
    features: Columns = {}
    for part, content in edges.content.items():
        for name in content.columns.column_names:
            title = part if content.modality == "text" else name
            features[title] = content.columns[name][span]
    return _joined(columns, features)


def free_name(name: str, taken: Container[str]) -> str:
    """The name for a source column: `name`, with "source_" before it if it is among those `taken`."""
    while name in taken:
        name = f"source_{name}"
    return name


def _label_names(nodes: Nodes, span: slice) -> pa.Array:
    if not nodes.labels:
        return pa.nulls(len(nodes.ids[span]), TEXT)
    return Labels(nodes.labels.classes, nodes.labels.values[span]).names()


def _predicted_columns(dataset: Dataset, node_type: str, span: slice, labels: pa.Array) -> Columns:
    """They are there, though empty, before anything is predicted. `labels` gives their length and type."""
    columns: Columns = {
        "predicted_label": pa.nulls(len(labels), labels.type),
        "confidence": pa.nulls(len(labels), pa.float32()),
        "cluster": pa.nulls(len(labels), pa.int32()),
    }
    known = dataset.graph.nodes[node_type].labels
    predictions = dataset.predictions.get(node_type)
    if predictions and known:
        part = Predictions(predictions.labels[span], predictions.probabilities[span])
        columns["predicted_label"] = Labels(known.classes, part.labels).names()
        columns["confidence"] = pa.array(part.confidence())
    if node_type in dataset.clusters:
        clusters = np.ascontiguousarray(dataset.clusters[node_type][span])
        columns["cluster"] = pa.array(clusters, mask=clusters < 0)
    return columns


def _source_columns(nodes: Nodes, span: slice) -> Columns:
    """The source table's columns, less an `id` or `name` that only repeats ours."""
    ours = {"id": nodes.ids, "name": nodes.names}
    columns: Columns = {}
    for name, column in zip(nodes.source.column_names, nodes.source.columns, strict=True):
        if name not in ours or not column.equals(pa.chunked_array([ours[name]])):
            columns[name] = column[span]
    return columns


def _as_lists(matrix: np.ndarray) -> pa.Array:
    """A list for each row of a matrix (rows, width)."""
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(matrix.reshape(-1)))


def _joined(ours: Columns, source: Mapping[str, pa.ChunkedArray]) -> pa.Table:
    columns = dict(ours)
    for name, column in source.items():
        columns[free_name(name, columns)] = column
    for name, column in columns.items():
        if column.type == TEXT:
            columns[name] = column.cast(pa.string())
    return pa.table(columns)

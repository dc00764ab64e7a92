"""A graph as a folder of Parquet files."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aghe.graph.graph import Content, Edges, Graph, Labels, Nodes
from aghe.io.files import sha256_of


def save_graph(graph: Graph, folder: Path) -> dict[str, Any]:
    """Write the graph and return its outline: counts, and a digest of each piece for later stages' keys."""

    def write(columns: pa.Table, *name: str) -> str:
        path = _path(folder, *name)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(columns, path, use_dictionary=False, write_statistics=False)
        return sha256_of(path)[:20]

    def write_content(content: Mapping[str, Content], *owner: str) -> dict[str, Any]:
        return {
            name: {
                "modality": part.modality,
                "filled": int(part.filled().sum()),
                "digest": write(part.columns, *owner, "content", name),
            }
            for name, part in content.items()
        }

    outline: dict[str, Any] = {"nodes": {}, "edges": {}}
    for name, nodes in graph.nodes.items():
        write(nodes.source, "nodes", name, "source")
        labels = nodes.labels
        targets = _filled(label=labels and labels.values, group=nodes.groups, split=nodes.given_split)
        outline["nodes"][name] = {
            "count": len(nodes),
            "ids": write(pa.table({"id": nodes.ids, "name": nodes.names}), "nodes", name, "ids"),
            "isolated": int(graph.isolated(name).sum()),
            "classes": labels and labels.counts(),
            "labelled": int(labels.known.sum()) if labels else 0,
            "targets": write(targets, "nodes", name, "targets"),
            "content": write_content(nodes.content, "nodes", name),
        }
    for name, edges in graph.edges.items():
        outline["edges"][name] = {
            "count": len(edges),
            "source": edges.source_type,
            "target": edges.target_type,
            "damping": edges.damping,
            "undirected": edges.undirected,
            "digest": write(links_table(edges), "edges", name, "links"),
            "content": write_content(edges.content, "edges", name),
        }
    return outline


def load_graph(folder: Path, outline: Mapping[str, Any]) -> Graph:
    def read(*name: str) -> pa.Table:
        return pq.ParquetFile(_path(folder, *name)).read()

    def read_arrays(*name: str) -> dict[str, np.ndarray]:
        columns = read(*name)
        return {column: to_numpy(columns[column]) for column in columns.column_names}

    def read_content(*owner: str) -> dict[str, Content]:
        parts = outline[owner[0]][owner[1]]["content"]
        return {name: Content(part["modality"], read(*owner, "content", name)) for name, part in parts.items()}

    nodes, edges = {}, {}
    for name, about in outline["nodes"].items():
        ids, targets = read("nodes", name, "ids"), read_arrays("nodes", name, "targets")
        nodes[name] = Nodes(
            ids=ids["id"].combine_chunks(),
            names=ids["name"].combine_chunks(),
            source=read("nodes", name, "source"),
            content=read_content("nodes", name),
            labels=Labels(list(about["classes"]), targets["label"]) if "label" in targets else None,
            groups=targets.get("group"),
            given_split=targets.get("split"),
        )
    for name, about in outline["edges"].items():
        edges[name] = Edges(
            source_type=about["source"],
            target_type=about["target"],
            content=read_content("edges", name),
            damping=about["damping"],
            undirected=about["undirected"],
            **read_arrays("edges", name, "links"),
        )
    return Graph(nodes, edges)


def graph_tables(graph: Graph) -> Iterator[pa.Table]:
    """All that a graph holds, to tell whether it is one that has been seen."""
    for name, nodes in graph.nodes.items():
        labels = nodes.labels
        yield pa.table({name: nodes.ids, "_name": nodes.names})
        yield pa.table({"classes": labels.classes if labels else []})
        yield _filled(label=labels and labels.values, group=nodes.groups, split=nodes.given_split)
        yield from (part.columns for part in nodes.content.values())
    for name, edges in graph.edges.items():
        yield pa.table({"relation": [name, edges.source_type, edges.target_type]})
        yield links_table(edges)
        yield from (part.columns for part in edges.content.values())


def links_table(edges: Edges) -> pa.Table:
    return _filled(source=edges.source, target=edges.target, weight=edges.weight, time=edges.time)


def table_digest(tables: Iterable[pa.Table]) -> str:
    digest = hashlib.sha256()
    for table in tables:
        for batch in table.to_batches():
            digest.update(batch.schema.serialize())
            digest.update(batch.serialize())
    return digest.hexdigest()


def to_arrow(values: np.ndarray) -> pa.Array:
    """A vector as a column, or a matrix as a column of equal lists."""
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(pa.array(values.reshape(-1)), values.shape[1])


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    if isinstance(column.type, pa.FixedSizeListType):
        flat = column.combine_chunks().flatten().to_numpy(zero_copy_only=False)
        return flat.reshape(len(column), column.type.list_size)
    return column.to_numpy()


def _path(folder: Path, *name: str) -> Path:
    return folder.joinpath(*name[:-1], f"{name[-1]}.parquet")


def _filled(**arrays: Any) -> pa.Table:
    return pa.table({name: to_arrow(values) for name, values in arrays.items() if values is not None})

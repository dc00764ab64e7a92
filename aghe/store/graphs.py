"""A graph as a folder of Parquet files."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aghe.graph.graph import Content, Edges, Graph, Labels, Nodes
from aghe.graph.outline import ContentOutline, EdgesOutline, NodesOutline, Outline
from aghe.io.cache import file_digests
from aghe.io.files import digest_of


def save_graph(graph: Graph, folder: Path) -> Outline:
    """Write `graph` into `folder`, and return its outline."""
    nodes = {name: _save_nodes(graph, name, folder / "nodes" / name) for name in graph.nodes}
    edges = {name: _save_edges(edges, folder / "edges" / name) for name, edges in graph.edges.items()}
    return Outline(nodes=nodes, edges=edges)


def load_graph(folder: Path, outline: Outline) -> Graph:
    """The graph that `save_graph` wrote into `folder`."""
    nodes = {name: _load_nodes(about, folder / "nodes" / name) for name, about in outline.nodes.items()}
    edges = {name: _load_edges(about, folder / "edges" / name) for name, about in outline.edges.items()}
    return Graph(nodes, edges)


def outline_without(whole: Outline, view: Graph, relations: Iterable[str]) -> Outline:
    """The outline of a `view` that lacks some edges of the `relations`."""
    outline = whole.model_copy(deep=True)
    for name in relations:
        if name not in view.edges:
            del outline.edges[name]
            continue
        edges = view.edges[name]
        outline.edges[name].count = len(edges)
        outline.edges[name].digest = table_digest([links_table(edges)])
        for part, content in edges.content.items():
            outline.edges[name].content[part].digest = table_digest([content.columns])
    return outline


def signature_of(recipe: str, files: Sequence[str], retired: Mapping[str, Sequence[int]]) -> str:
    """Names what a graph is built from: the digests of its `recipe` and `files`, and the `retired` added rows.

    It has no version, so a space's graph stands for as long as its inputs do.
    """
    return digest_of([recipe, files, retired])


def _save_nodes(graph: Graph, node_type: str, folder: Path) -> NodesOutline:
    nodes = graph.nodes[node_type]
    _write(nodes.source, folder / "source.parquet")
    return NodesOutline(
        count=len(nodes),
        ids=_write(pa.table({"id": nodes.ids, "name": nodes.names}), folder / "ids.parquet"),
        isolated=int(graph.isolated(node_type).sum()),
        classes=nodes.labels.counts() if nodes.labels else None,
        labelled=int(nodes.labels.known.sum()) if nodes.labels else 0,
        targets=_write(_targets_table(nodes), folder / "targets.parquet"),
        content=_save_content(nodes.content, folder),
    )


def _save_edges(edges: Edges, folder: Path) -> EdgesOutline:
    return EdgesOutline(
        count=len(edges),
        source=edges.source_type,
        target=edges.target_type,
        damping=edges.damping,
        undirected=edges.undirected,
        feedback_rule=edges.feedback_rule,
        digest=_write(links_table(edges), folder / "links.parquet"),
        content=_save_content(edges.content, folder),
    )


def _save_content(parts: Mapping[str, Content], folder: Path) -> dict[str, ContentOutline]:
    outlines = {}
    for name, content in parts.items():
        digest = _write(content.columns, folder / "content" / f"{name}.parquet")
        outlines[name] = ContentOutline(modality=content.modality, filled=int(content.filled().sum()), digest=digest)
    return outlines


def _load_nodes(outline: NodesOutline, folder: Path) -> Nodes:
    ids = _read(folder / "ids.parquet")
    targets = _read_arrays(folder / "targets.parquet")
    return Nodes(
        ids=ids["id"].combine_chunks(),
        names=ids["name"].combine_chunks(),
        source=_read(folder / "source.parquet"),
        content=_load_content(outline.content, folder),
        labels=Labels(list(outline.classes), targets["label"]) if outline.classes else None,
        groups=targets.get("group"),
        given_split=targets.get("split"),
    )


def _load_edges(outline: EdgesOutline, folder: Path) -> Edges:
    return Edges(
        source_type=outline.source,
        target_type=outline.target,
        content=_load_content(outline.content, folder),
        damping=outline.damping,
        undirected=outline.undirected,
        feedback_rule=outline.feedback_rule,
        **_read_arrays(folder / "links.parquet"),
    )


def _load_content(parts: Mapping[str, ContentOutline], folder: Path) -> dict[str, Content]:
    return {name: Content(part.modality, _read(folder / "content" / f"{name}.parquet")) for name, part in parts.items()}


def _write(columns: pa.Table, path: Path) -> str:
    """Returns the file's digest."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(columns, path, use_dictionary=False, write_statistics=False)
    return file_digests([path])[0][:20]


def _read(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read()


def _read_arrays(path: Path) -> dict[str, Any]:
    columns = _read(path)
    return {name: to_numpy(columns[name]) for name in columns.column_names}


def _targets_table(nodes: Nodes) -> pa.Table:
    labels = nodes.labels.values if nodes.labels else None
    return _filled(label=labels, group=nodes.groups, split=nodes.given_split)


def graph_tables(graph: Graph) -> Iterator[pa.Table]:
    """All that a graph holds, to tell whether it is one that has been seen."""
    for name, nodes in graph.nodes.items():
        labels = nodes.labels
        yield pa.table({name: nodes.ids, "_name": nodes.names})
        yield pa.table({"classes": labels.classes if labels else []})
        yield _targets_table(nodes)
        yield from (part.columns for part in nodes.content.values())
    for name, edges in graph.edges.items():
        yield pa.table({"relation": [name, edges.source_type, edges.target_type]})
        yield links_table(edges)
        yield from (part.columns for part in edges.content.values())


def links_table(edges: Edges) -> pa.Table:
    return _filled(
        source=edges.source, target=edges.target, weight=edges.weight, time=edges.time, feedback=edges.feedback
    )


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


def _filled(**arrays: Any) -> pa.Table:
    return pa.table({name: to_arrow(values) for name, values in arrays.items() if values is not None})

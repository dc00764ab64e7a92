"""aghe's own parquet export, read back. Its main embedding becomes each type's vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aghe.errors import AgheError
from aghe.graph.feedback import FEEDBACK_NAMES
from aghe.graph.graph import SPLITS, Content, Edges, Graph, Labels, Nodes, is_list, positions_in
from aghe.io.files import read_json
from aghe.io.tables.text import TEXT, explode
from aghe.recipe.base import check_name


def read_parquet(folder: Path) -> Graph:
    def table(kind: str, name: str) -> pa.Table:
        return pq.ParquetFile(folder / kind / f"{check_name(name)}.parquet").read()

    try:
        manifest = read_json(folder / "manifest.json")
        nodes = {name: _nodes(table("nodes", name), about["classes"]) for name, about in manifest["nodes"].items()}
        edges = {name: _edges(table("edges", name), about, nodes) for name, about in manifest["edges"].items()}
    except (OSError, KeyError, ValueError) as error:
        raise AgheError(f"{folder} is not a whole parquet export of aghe ({error!s:.200}).") from None
    return Graph(nodes, edges)


def _edges(links: pa.Table, about: dict[str, Any], nodes: dict[str, Nodes]) -> Edges:
    weight = links["weight"].to_numpy()
    time = links["time"].to_numpy()
    feedback = None
    if "feedback" in links.column_names and links["feedback"].type in (pa.string(), TEXT):
        numbers = positions_in(pa.array(FEEDBACK_NAMES), links["feedback"].cast(pa.string()))
        feedback = (numbers - 1).astype(np.int8) if (numbers >= 0).all() else None
    return Edges(
        source_type=about["source"],
        target_type=about["target"],
        source=nodes[about["source"]].rows_of(links["source"].cast(TEXT)),
        target=nodes[about["target"]].rows_of(links["target"].cast(TEXT)),
        weight=None if (weight == 1).all() else weight,
        time=None if np.isnan(time).all() else time,
        undirected=about["undirected"],
        feedback=feedback,
    )


def _nodes(table: pa.Table, classes: dict[str, int] | None) -> Nodes:
    def column(name: str) -> pa.Array:
        return table[name].combine_chunks()

    vectors = pa.nulls(len(table), pa.large_list(pa.float32()))
    if pc.any(column("has_embedding")).as_py():
        vectors = pc.if_else(column("has_embedding"), column("embedding"), None).cast(vectors.type)
    content = Content("vectors", pa.table({"vector": vectors}))
    given_split = None
    if "given_split" in table.column_names:
        given_split = positions_in(pa.array(SPLITS), column("given_split")).astype(np.int8)
    return Nodes(
        ids=column("id").cast(TEXT),
        names=column("name").cast(TEXT),
        content={"vectors": content} if content.filled().any() else {},
        labels=_labels(column("label"), list(classes)) if classes else None,
        groups=column("item_group").to_numpy() if "item_group" in table.column_names else None,
        given_split=given_split,
    )


def _labels(cells: pa.Array, classes: list[str]) -> Labels:
    rows, names = explode(cells, None)
    hits = np.zeros((len(cells), len(classes)), bool)
    hits[rows, positions_in(pa.array(classes, TEXT), names)] = True
    if is_list(cells):
        return Labels(classes, hits)
    return Labels(classes, np.where(hits.any(axis=1), hits.argmax(axis=1), -1).astype(np.int32))

"""aghe's own parquet export, read back. Its main embedding becomes each type's vectors."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aghe.errors import AgheError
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
        edges = {}
        for name, about in manifest["edges"].items():
            links = table("edges", name)
            ends = [nodes[about[end]].rows_of(links[end].cast(TEXT)) for end in ("source", "target")]
            weight, time = links["weight"].to_numpy(), links["time"].to_numpy()
            weight, time = None if (weight == 1).all() else weight, None if np.isnan(time).all() else time
            edges[name] = Edges(
                about["source"], about["target"], ends[0], ends[1], weight, time, undirected=about["undirected"]
            )
    except (OSError, KeyError, ValueError) as error:
        raise AgheError(f"{folder} is not a whole parquet export of aghe ({error!s:.200}).") from None
    return Graph(nodes, edges)


def _nodes(table: pa.Table, classes: dict[str, int] | None) -> Nodes:
    def column(name: str) -> pa.Array:
        return table[name].combine_chunks()

    labels = None
    if classes:
        rows, names = explode(column("label"), None)
        hits = np.zeros((len(table), len(classes)), bool)
        hits[rows, positions_in(pa.array(list(classes), TEXT), names)] = True
        single = np.where(hits.any(axis=1), hits.argmax(axis=1), -1).astype(np.int32)
        labels = Labels(list(classes), hits if is_list(column("label")) else single)
    vectors = pc.if_else(column("has_embedding"), column("embedding"), None).cast(pa.large_list(pa.float32()))
    content = Content("vectors", pa.table({"vector": vectors}))
    return Nodes(
        column("id").cast(TEXT),
        column("name").cast(TEXT),
        content={"vectors": content} if content.filled().any() else {},
        labels=labels,
        groups=column("item_group").to_numpy() if "item_group" in table.column_names else None,
        given_split=positions_in(pa.array(SPLITS), column("given_split")).astype(np.int8)
        if "given_split" in table.column_names
        else None,
    )

"""A data set of the Heterogeneous Graph Benchmark (Lv et al. 2021), from its zip archive or folder."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.build.content import vector_lists
from aghe.errors import AgheError
from aghe.graph.graph import SPLITS, Content, Edges, Graph, Labels, Nodes
from aghe.io.tables.limits import check_unpacked_size
from aghe.io.tables.text import TEXT

MAX_NAME = 200  # ACM has whole abstracts there.


def read_hgb(path: Path) -> Graph:
    try:
        if path.is_dir():
            return _read(lambda name: (path / name).read_bytes())
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), path.name)
            members = {Path(name).name: name for name in archive.namelist()}
            return _read(lambda name: archive.read(members[name]))
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, FileNotFoundError) as error:
        raise AgheError(f"{path.name} is not a whole HGB data set ({type(error).__name__}: {error!s:.200}).") from None


def _read(file: Callable[[str], bytes]) -> Graph:
    info = json.loads(file("info.dat"))
    type_names = info["node.dat"]["node type"]
    rows = [line.split(b"\t") for line in file("node.dat").splitlines() if line]
    kinds = np.array([int(row[2]) for row in rows])
    if [int(row[0]) for row in rows] != list(range(len(rows))) or (np.diff(kinds) < 0).any():
        raise ValueError("node.dat must number its nodes from 0, type by type")
    starts = np.searchsorted(kinds, np.arange(kinds.max() + 2))
    labelled = {
        part: [line.split(b"\t") for line in file(name).splitlines() if line]
        for part, name in (("train", "label.dat"), ("test", "label.dat.test"))
    }

    nodes = {}
    for kind in map(int, np.unique(kinds)):
        own = rows[starts[kind] : starts[kind + 1]]
        classes = info["label.dat"]["node type"].get(str(kind))
        nodes[type_names[str(kind)]] = Nodes(
            ids=pa.array([row[0].decode() for row in own], TEXT),
            names=pa.array([(row[1] or row[0]).decode()[:MAX_NAME] for row in own], TEXT),
            content={"vectors": _features(own)} if len(own[0]) > 3 and own[0][3] else {},
            **(_labels(labelled, classes, starts[kind], len(own)) if classes else {}),
        )

    links = np.loadtxt(file("link.dat").splitlines(), ndmin=2)
    edges: dict[str, Edges] = {}
    for number, about in info["link.dat"]["link type"].items():
        own_links, start, end = links[links[:, 2] == int(number)], int(about["start"]), int(about["end"])
        source_type, target_type = type_names[str(start)], type_names[str(end)]
        name = f"{source_type}_{target_type}"
        edges[f"{name}_{number}" if name in edges else name] = Edges(
            source_type,
            target_type,
            source=(own_links[:, 0] - starts[start]).astype(np.int32),
            target=(own_links[:, 1] - starts[end]).astype(np.int32),
            weight=None if (own_links[:, 3] == 1).all() else own_links[:, 3],
        )
    return Graph(nodes, edges)


def _features(rows: list[list[bytes]]) -> Content:
    batches = (pa.array([row[3] for row in rows[start : start + 500]], TEXT) for start in range(0, len(rows), 500))
    values = [pc.split_pattern(batch, ",").flatten().cast(pa.float32()).to_numpy() for batch in batches]
    return Content("vectors", pa.table({"vector": vector_lists(np.concatenate(values).reshape(len(rows), -1))}))


def _labels(parts: dict[str, list[list[bytes]]], classes: dict[str, str], first: int, count: int) -> dict[str, Any]:
    hits, split = np.zeros((count, len(classes)), bool), np.full(count, -1, np.int8)
    for part, rows in parts.items():
        for row in rows:
            if 0 <= (node := int(row[0]) - first) < count:
                hits[node, [int(number) for number in row[3].split(b",")]] = True
                split[node] = SPLITS.index(part)
    values = hits if hits.sum(axis=1).max() > 1 else np.where(hits.any(axis=1), hits.argmax(axis=1), -1)
    return {"labels": Labels([classes[str(number)] for number in range(len(classes))], values), "given_split": split}

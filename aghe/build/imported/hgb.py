"""A data set of the Heterogeneous Graph Benchmark (Lv et al. 2021), from its zip archive or folder."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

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
    """`file` gives the bytes of a member by its name. Nodes are numbered through all types, and types from 0."""
    info = json.loads(file("info.dat"))
    type_names = {int(number): name for number, name in info["node.dat"]["node type"].items()}
    rows = _rows(file("node.dat"))  # Number, name, type and perhaps features.
    types = np.array([int(row[2]) for row in rows])
    if [int(row[0]) for row in rows] != list(range(len(rows))) or (np.diff(types) < 0).any():
        raise ValueError("node.dat must number its nodes from 0, type by type")
    starts = np.searchsorted(types, np.arange(types.max() + 2))
    labelled = {"train": _rows(file("label.dat")), "test": _rows(file("label.dat.test"))}

    nodes = {}
    for number in np.unique(types).tolist():
        members = _nodes(rows[starts[number] : starts[number + 1]])
        classes = info["label.dat"]["node type"].get(str(number))
        nodes[type_names[number]] = _labelled(members, labelled, classes, starts[number]) if classes else members

    links = np.loadtxt(file("link.dat").splitlines(), ndmin=2)  # (links, 4): source, target, relation, weight.
    edges: dict[str, Edges] = {}
    for relation, about in info["link.dat"]["link type"].items():
        sources, targets, _, weights = links[links[:, 2] == int(relation), :4].T
        start, end = int(about["start"]), int(about["end"])
        name = f"{type_names[start]}_{type_names[end]}"
        edges[f"{name}_{relation}" if name in edges else name] = Edges(
            source_type=type_names[start],
            target_type=type_names[end],
            source=(sources - starts[start]).astype(np.int32),
            target=(targets - starts[end]).astype(np.int32),
            weight=None if (weights == 1).all() else weights,
        )
    return Graph(nodes, edges)


def _rows(text: bytes) -> list[list[bytes]]:
    return [line.split(b"\t") for line in text.splitlines() if line]


def _nodes(rows: list[list[bytes]]) -> Nodes:
    has_features = len(rows[0]) > 3 and rows[0][3]
    return Nodes(
        ids=pa.array([row[0].decode() for row in rows], TEXT),
        names=pa.array([(row[1] or row[0]).decode()[:MAX_NAME] for row in rows], TEXT),
        content={"vectors": _features(rows)} if has_features else {},
    )


def _features(rows: list[list[bytes]]) -> Content:
    batches = (pa.array([row[3] for row in rows[start : start + 500]], TEXT) for start in range(0, len(rows), 500))
    values = [pc.split_pattern(batch, ",").flatten().cast(pa.float32()).to_numpy() for batch in batches]
    return Content("vectors", pa.table({"vector": vector_lists(np.concatenate(values).reshape(len(rows), -1))}))


def _labelled(nodes: Nodes, parts: dict[str, list[list[bytes]]], classes: dict[str, str], first: int) -> Nodes:
    """The nodes with their labels and their split. `first` is the number of the first of them."""
    hits = np.zeros((len(nodes), len(classes)), bool)
    split = np.full(len(nodes), -1, np.int8)
    for part, rows in parts.items():
        for row in rows:
            node = int(row[0]) - first
            if 0 <= node < len(nodes):
                hits[node, [int(number) for number in row[3].split(b",")]] = True
                split[node] = SPLITS.index(part)
    multilabel = hits.sum(axis=1).max() > 1
    values = hits if multilabel else np.where(hits.any(axis=1), hits.argmax(axis=1), -1)
    names = [classes[str(number)] for number in range(len(classes))]
    return replace(nodes, labels=Labels(names, values), given_split=split)

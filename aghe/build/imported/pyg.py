"""A PyG `HeteroData`, or a file of the dict that its `to_dict` gives."""

import json
import pickle
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.build.content import vector_lists
from aghe.errors import AgheError
from aghe.graph.graph import SPLITS, Content, Edges, Graph, Labels, Nodes
from aghe.io.tables.text import TEXT

MASKS = dict(zip(SPLITS, ("train_mask", "val_mask", "test_mask"), strict=True))

Store = Mapping[str, Any]


def read_pyg(path: Path) -> Graph:
    import torch

    try:
        stores = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError):
        stores = None
    if not isinstance(stores, dict):
        raise AgheError(
            f"{path.name} is not a plain dict of tensors, and loading anything else could run code. "
            "Save it with torch.save(data.to_dict(), path)."
        )
    return from_pyg(stores)


def from_pyg(data: Any) -> Graph:
    """Takes x, y, the three masks, edge_index, edge_weight, edge_attr and time, and `id` and `name` lists."""
    stores = data if isinstance(data, dict) else data.to_dict()
    if not all(isinstance(store, Mapping) for store in stores.values()):
        raise AgheError("Expected a HeteroData. Convert a plain Data with data.to_heterogeneous().")
    stores = _rejoined(stores)
    triples = [key for key in stores if isinstance(key, tuple) and stores[key].get("predicted") is not True]
    edges = {name: _edges(triple, stores[triple]) for triple, name in relation_names(triples).items()}

    least_sizes: dict[str, int] = {}  # For a type that only its edges describe.
    for own in edges.values():
        for node_type, ends in ((own.source_type, own.source), (own.target_type, own.target)):
            least_sizes[node_type] = max(least_sizes.get(node_type, 0), int(ends.max(initial=-1)) + 1)
    stated_types = [key for key in stores if isinstance(key, str) and key != "_global_store"]
    shared = stores.get("_global_store", {})
    nodes = {}
    for name in dict.fromkeys([*stated_types, *least_sizes]):
        store = _with_texts(stores.get(name, {}), name, shared)
        nodes[name] = _nodes(store, least_sizes.get(name, 0), shared.get(f"{name}_classes"))
    return Graph(nodes, edges)


def _rejoined(stores: Mapping[Any, Store]) -> dict[Any, Store]:
    """aghe's export keeps a relation's seen and disliked edges apart. Here they are one relation again."""
    parts: dict[Any, list[Store]] = {}
    for key, store in stores.items():
        whole = (key[0], store["part_of"], key[2]) if "part_of" in store else key
        parts.setdefault(whole, []).append(store)
    return {key: own[0] if len(own) == 1 else _joined_edges(own) for key, own in parts.items()}


def _joined_edges(parts: list[Store]) -> Store:
    order = np.argsort(np.concatenate([_array(part["e_id"]) for part in parts]))
    joined = dict(parts[0])
    for name in joined.keys() & {"edge_index", "edge_weight", "time", "feedback"}:
        joined[name] = np.concatenate([_array(part[name]) for part in parts], axis=-1)[..., order]
    return joined


def _with_texts(store: Store, node_type: str, shared: Store) -> Store:
    """The store with `id` and `name` lists, where aghe's export keeps them as JSON bytes that `n_id` indexes."""
    texts = {}
    for key in ("id", "name"):
        with suppress(KeyError, ValueError):
            whole = json.loads(_array(shared[f"{node_type}_{key}s"]).tobytes())
            texts[key] = [whole[row] for row in _array(store["n_id"])]
    return {**texts, **store}


def _edges(triple: tuple[str, str, str], store: Store) -> Edges:
    index = _array(store.get("edge_index", []))
    if len(index) != 2:
        raise AgheError(f"The edges {triple} need an edge_index with two rows.")
    return Edges(
        source_type=triple[0],
        target_type=triple[2],
        source=index[0].astype(np.int32),
        target=index[1].astype(np.int32),
        weight=_array(store["edge_weight"]).astype(np.float64).ravel() if "edge_weight" in store else None,
        time=_array(store["time"]).astype(np.float64) if "time" in store else None,
        content=_vectors(store, "edge_attr"),
        feedback=np.sign(_array(store["feedback"])).astype(np.int8).ravel() if "feedback" in store else None,
        undirected=store.get("undirected") is True,
    )


def relation_names(triples: Sequence[Any]) -> dict[tuple[str, str, str], str]:
    """PyG lets relations share a name, such as "to", and begin with the "rev_" that aghe keeps for itself."""
    uses = Counter(name for _, name, _ in triples)
    names = {triple: "_".join(triple) if uses[triple[1]] > 1 else triple[1] for triple in triples}
    return {triple: re.sub("^rev_", "rev-", name) for triple, name in names.items()}


def _nodes(store: Store, least: int, classes: list[str] | None) -> Nodes:
    count = int(store.get("num_nodes") or next((len(store[key]) for key in ("x", "y") if key in store), least))
    ids = pa.array(map(str, store["id"]) if isinstance(store.get("id"), list) else map(str, range(count)), TEXT)
    names = pa.array(map(str, store["name"]), TEXT) if isinstance(store.get("name"), list) else ids
    return Nodes(
        ids,
        names,
        content=_vectors(store, "x"),
        labels=_labels(_array(store["y"]), classes) if "y" in store else None,
        groups=_array(store["item_group"]) if "item_group" in store else None,
        given_split=_given_split(store, count),
    )


def _given_split(store: Store, count: int) -> np.ndarray | None:
    if not any(mask in store for mask in MASKS.values()):
        return None
    split = np.full(count, -1, np.int8)
    for number, mask in enumerate(MASKS.values()):
        if mask in store:
            split[_array(store[mask])] = number
    return split


def _labels(y: np.ndarray, classes: list[str] | None) -> Labels:
    """`y` is (nodes,) or (nodes, 1) class numbers, negative or NaN for none; or (nodes, classes) of 0 and 1."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    y = np.nan_to_num(y, nan=-1)
    if (y % 1).any():
        raise AgheError("y holds fractions. aghe classifies, so it takes class numbers or rows of 0 and 1.")
    if y.ndim == 2:
        return Labels(classes or [str(number) for number in range(y.shape[1])], y > 0)
    used = np.arange(len(classes)) if classes else np.unique(y[y >= 0])
    values = np.where(y >= 0, used.searchsorted(y), -1).astype(np.int32)
    return Labels(classes or [str(int(number)) for number in used], values)


def _vectors(store: Store, key: str) -> dict[str, Content]:
    matrix = _array(store.get(key, []))
    if not matrix.size:
        return {}
    matrix = np.ascontiguousarray(matrix.reshape(len(matrix), -1), np.float32)
    lacking = ~np.isfinite(matrix).all(axis=1)
    if "has_embedding" in store:
        lacking |= ~_array(store["has_embedding"]).astype(bool)
    lists = vector_lists(matrix)
    if lacking.any():
        lists = lists.take(pa.array(np.arange(len(matrix)), mask=lacking))
    return {"vectors": Content("vectors", pa.table({"vector": lists}))}


def _array(tensor: Any) -> np.ndarray:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy has no bfloat16.
    return np.asarray(tensor)

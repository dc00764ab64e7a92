"""MMRec's data folder. It numbers from 0 with no gaps, so users and items without an interaction are left out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from aghe.compute.matrix import MaskedMatrix
from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.export.interactions import PARTS, in_pieces, interactions, write_config, write_plain, write_predictions
from aghe.export.npy import write_matrix
from aghe.export.user_graph import MAX_USERS, write_user_graph
from aghe.graph.graph import Nodes

CONFIG = """\
# Copy this file to MMRec's src/configs/dataset/{name}.yaml, and the folder {name} into its data/.
# To train on aghe's fused vectors, name aghe_feat.npy as a feature file.
USER_ID_FIELD: userID
ITEM_ID_FIELD: itemID
TIME_FIELD: timestamp
filter_out_cod_start_users: True
inter_file_name: '{name}.inter'
vision_feature_file: 'image_feat.npy'
text_feature_file: 'text_feat.npy'
field_separator: "\\t"
"""
USER_GRAPH = "user_graph_dict.npy"
INTER_HEADER = ["userID", "itemID", "rating", "timestamp", "x_label"]


def write(dataset: Dataset, folder: Path) -> None:
    assert dataset.benchmark
    target = dataset.benchmark.target
    data = folder / dataset.name
    data.mkdir()

    parts = [interactions(dataset, part) for part in PARTS]
    users, items, weights, times = map(np.concatenate, zip(*parts, strict=True))
    part_numbers = np.repeat([0, 1, 2], [len(part.users) for part in parts])
    user_rows, user_numbers = np.unique(users, return_inverse=True)
    item_rows, item_numbers = np.unique(items, return_inverse=True)
    columns = [user_numbers, item_numbers, weights, times, part_numbers]
    write_plain(INTER_HEADER, in_pieces(columns), data / f"{dataset.name}.inter")

    _write_mapping(dataset.graph.nodes[target.users], user_rows, ["user_id", "userID"], data / "u_id_mapping.csv")
    _write_mapping(dataset.graph.nodes[target.items], item_rows, ["asin", "itemID"], data / "i_id_mapping.csv")
    _write_features(dataset, item_rows, data)
    write_predictions(dataset, folder)

    config = CONFIG.format(name=dataset.name)
    if len(user_rows) <= MAX_USERS:
        pairs = user_numbers[part_numbers == 0], item_numbers[part_numbers == 0]
        training = sparse.csr_array((np.ones(len(pairs[0]), np.int32), pairs), shape=(len(user_rows), len(item_rows)))
        write_user_graph(training, data / USER_GRAPH)
        config += f"user_graph_dict_file: '{USER_GRAPH}'\n"
    else:
        config += f"# DualGNN and DRAGON need a user graph, which aghe writes for up to {MAX_USERS:,} users.\n"
    write_config(config, "mmrec", data)


FORMAT = Format(
    write,
    loading="# Copy <name>/mmrec.yaml to MMRec's src/configs/dataset/<name>.yaml, and the folder into its data/.",
    remark="Users and items without an interaction are left out. A missing image has the mean vector.",
)


def _write_mapping(nodes: Nodes, rows: np.ndarray, header: list[str], path: Path) -> None:
    """The id, number and name of each node that is kept. MMRec's own mappings have tabs, despite their suffix."""
    table = pa.table([nodes.ids.take(rows), np.arange(len(rows)), nodes.names.take(rows)], names=[*header, "name"])
    write_csv([table], path, separator="\t")


def _write_features(dataset: Dataset, item_rows: np.ndarray, data: Path) -> None:
    assert dataset.benchmark
    item_type = dataset.benchmark.target.items
    features = dict(dataset.benchmark.item_features)
    embedding = MaskedMatrix(dataset.vectors(item_type)["embedding"], dataset.flags[item_type]["has_embedding"])
    features["aghe"] = [embedding]
    if not features["text"] and not features["image"]:
        features["text"] = [embedding]  # MMRec needs one of the two.
    for name, blocks in features.items():
        if blocks:
            write_matrix(_without_gaps(blocks, item_rows), dataset.float_type, data / f"{name}_feat.npy")
    if features["image"]:
        lacking = np.flatnonzero(~features["image"][0].present[item_rows])
        (data / "missed_img_itemIDs.csv").write_text("".join(f"{item}\n" for item in lacking), encoding="utf-8")


def _without_gaps(blocks: Sequence[MaskedMatrix], rows: np.ndarray) -> np.ndarray:
    """The blocks side by side, (rows, total width). A missing row takes the mean."""
    filled = []
    for block in blocks:
        mean = block.values[block.present].mean(axis=0)
        filled.append(np.where(block.present[rows, None], block.values[rows], mean))
    joined = np.hstack(filled)
    # Some models divide by a row's length, so none may be zero.
    joined[np.linalg.norm(joined, axis=1) < 1e-3, 0] = 1e-2
    return joined

"""MMRec's data folder. It numbers from 0 with no gaps, so users and items without an interaction are left out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from aghe.compute.matrix import MaskedMatrix
from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset
from aghe.export.interactions import PARTS, in_pieces, interactions, write_plain, write_predictions
from aghe.export.npy import write_matrix

CONFIG = """\
# Copy this file to MMRec's src/configs/dataset/, and the folder {name} into its data/.
# To train on aghe's fused vectors, name aghe_feat.npy as a feature file.
USER_ID_FIELD: userID
ITEM_ID_FIELD: itemID
TIME_FIELD: timestamp
filter_out_cod_start_users: True
inter_file_name: '{name}.inter'
vision_feature_file: 'image_feat.npy'
text_feature_file: 'text_feat.npy'
user_graph_dict_file: 'user_graph_dict.npy'
field_separator: "\\t"
"""


def write(dataset: Dataset, folder: Path) -> None:
    assert dataset.benchmark
    name, target, features = dataset.name, dataset.benchmark.target, dict(dataset.benchmark.item_features)
    (own := folder / name).mkdir()
    (folder / f"{name}.yaml").write_text(CONFIG.format(name=name), encoding="utf-8")
    parts = [interactions(dataset, part) for part in PARTS]
    users, items, weights, times = map(np.concatenate, zip(*parts, strict=True))
    (user_rows, users), (item_rows, items) = (np.unique(rows, return_inverse=True) for rows in (users, items))
    columns = [users, items, weights, times, np.repeat([0, 1, 2], [len(part[0]) for part in parts])]
    write_plain(["userID", "itemID", "rating", "timestamp", "x_label"], in_pieces(columns), own / f"{name}.inter")
    for prefix, titles, node_type, rows in (
        ("u", ("user_id", "userID"), target.users, user_rows),
        ("i", ("asin", "itemID"), target.items, item_rows),
    ):
        nodes = dataset.graph.nodes[node_type]
        table = pa.table([nodes.ids.take(rows), np.arange(len(rows)), nodes.names.take(rows)], names=[*titles, "name"])
        write_csv([table], own / f"{prefix}_id_mapping.csv", guarded=False, separator="\t")

    features["aghe"] = [
        MaskedMatrix(dataset.vectors(target.items)["embedding"], dataset.flags[target.items]["has_embedding"])
    ]
    if not features["text"] and not features["image"]:
        features["text"] = features["aghe"]
    for title, blocks in features.items():
        if blocks:
            write_matrix(_without_gaps(blocks, item_rows), dataset.float_type, own / f"{title}_feat.npy")
    if features["image"]:
        lacking = np.flatnonzero(~features["image"][0].present[item_rows])
        (own / "missed_img_itemIDs.csv").write_text("".join(f"{row}\n" for row in lacking), encoding="utf-8")
    write_predictions(dataset, folder)


def _without_gaps(blocks: Sequence[MaskedMatrix], rows: np.ndarray) -> np.ndarray:
    """Missing rows take the mean. Some models divide by a row's length, so none may be zero."""
    filled = [
        np.where(block.present[rows, None], block.values[rows], block.values[block.present].mean(axis=0))
        for block in blocks
    ]
    joined = np.hstack(filled)
    joined[np.linalg.norm(joined, axis=1) < 1e-3, 0] = 1e-2
    return joined

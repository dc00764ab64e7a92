"""SeHGNN's tensors, one for each metapath and feature space, for training a model of one's own."""

from pathlib import Path

import numpy as np

from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.export.npy import write_ids, write_matrix
from aghe.io.files import write_json

LOADING = """\
import json
import numpy as np
index = json.load(open(f"tensors/{node_type}/index.json"))
tensors = [np.load(f"tensors/{node_type}/{entry['file']}") for entry in index]"""


def write(dataset: Dataset, folder: Path) -> None:
    for node_type in dataset.graph.nodes:
        _write_tensors(dataset, node_type, folder / "tensors" / node_type)


FORMAT = Format(write, LOADING)


def _write_tensors(dataset: Dataset, node_type: str, folder: Path) -> None:
    write_ids(dataset, node_type, folder / "ids.csv")
    index = []
    for number, (name, tensor) in enumerate(dataset.tensors(node_type)):
        write_matrix(tensor.values, dataset.float_type, folder / f"{number:03}.npy")
        np.save(folder / f"{number:03}.present.npy", tensor.present)
        metapath, _, features = name.rpartition(":")
        steps = metapath.split(">") if metapath else []
        index.append({"file": f"{number:03}.npy", "metapath": steps, "features": features})
    write_json(folder / "index.json", index)

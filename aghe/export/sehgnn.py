"""SeHGNN's tensors, one for each metapath and feature space, for training a model of one's own."""

from pathlib import Path

import numpy as np

from aghe.export.dataset import Dataset
from aghe.export.npy import write_ids, write_matrix
from aghe.io.files import write_json


def write(dataset: Dataset, folder: Path) -> None:
    for name in dataset.graph.nodes:
        own, index = folder / "tensors" / name, []
        write_ids(dataset, name, own / "ids.csv")
        for number, (title, block) in enumerate(dataset.tensors(name)):
            write_matrix(block.values, dataset.float_type, own / f"{number:03}.npy")
            np.save(own / f"{number:03}.present.npy", block.present)
            path, _, space = title.rpartition(":")
            index.append({"file": f"{number:03}.npy", "metapath": path.split(">") if path else [], "features": space})
        write_json(own / "index.json", index)

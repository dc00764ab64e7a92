"""The export formats. Each is a module of this package, named after it, that defines `FORMAT`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aghe.export.dataset import Dataset

FORMATS = ("parquet", "pyg", "npy", "csv", "recbole", "mmrec", "graphml", "sehgnn")
SPLIT_FORMATS = ("recbole", "mmrec")  # These get a `Benchmark`, and vectors of its training links.


@dataclass(frozen=True)
class Format:
    """One way to write a data set.

    Attributes:
        write: Writes the data set into an empty folder.
        loading: Python for the data card, run from that folder with `name` and `node_type` defined.
        remark: What else the data card should say.
    """

    write: Callable[[Dataset, Path], None]
    loading: str
    remark: str | None = None


def load_format(name: str) -> Format:
    """The format called `name`. Its module is imported only now, since some need heavy libraries."""
    return importlib.import_module(f"aghe.export.{name}").FORMAT

"""A scikit-learn transformer for a table of items."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.tables.formats import read_frame
from aghe.io.tables.text import TEXT
from aghe.pipeline.opening import build_source, open_source
from aghe.pipeline.source import store_frame
from aghe.pipeline.spaces import fitting
from aghe.store.workspace import STATE_FILE

ROW = "aghe_row"


class Embedder(TransformerMixin, BaseEstimator):
    """Rows that it was fitted on keep their vectors; others are placed in the same space, as `aghe add` places them.

    It never sees `y`. Once fitted, it can be pickled and used in another process.

    Args:
        text: Columns that are read as one passage.
        numbers: Columns of numbers.
        categories: Columns of categories.
        links: Columns whose values become nodes, each with its list separator or None.
        image: A template such as "photos/{sku}.jpg".
        composition: Blocks joined with +.
        dim: The number of dimensions to reduce to.
        settings: Recipe settings, such as {"text.encoder": "tfidf"}.
        runtime: The device, threads and so on.
    """

    def __init__(
        self,
        text: Sequence[str] = (),
        numbers: Sequence[str] = (),
        categories: Sequence[str] = (),
        links: Mapping[str, str | None] | None = None,
        image: str | None = None,
        composition: str = "full",
        dim: int | None = None,
        settings: Mapping[str, Any] | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        self.text = text
        self.numbers = numbers
        self.categories = categories
        self.links = links
        self.image = image
        self.composition = composition
        self.dim = dim
        self.settings = settings
        self.runtime = runtime

    def fit(self, X: pd.DataFrame, y: Any = None) -> "Embedder":
        """Fit a space on the rows of `X`."""
        self.rows_ = _with_ids(X)
        self.workspace_ = _PortableFolder()
        runtime = self.runtime or Runtime()
        frames = {"rows": self.rows_}
        tracker = build_source(self._recipe(), None, self.workspace_.path, self.settings or {}, runtime, frames)
        fitting.embed(tracker, [self.composition], self.dim, {}, fresh=False)
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        """A vector for each row of `X`, (rows, dimensions). The fitted space does not change."""
        check_is_fitted(self)
        rows = _with_ids(X)
        tracker = open_source(self.workspace_.path, {}, self.runtime or Runtime(), follows=False)
        with tracker.runtime.in_force():
            # This state is never saved, so one call's rows have no part in the next one's vectors.
            current = tracker.in_space(tracker.workspace.state())
            fitted = current.stored()
            if rows[ROW].isin(self.rows_[ROW]).all():
                return _vectors(fitted, rows)
            both = read_frame(pd.concat([self.rows_, rows], ignore_index=True))
            tracker.source.frames = {"rows": store_frame(tracker.workspace, both)}
            placement = current.placement(fitted, current.inputs().build(), refresh=False, strict=False)
            placement.after.space = placement.place(frozen=True)
            return _vectors(placement.after, rows)

    def _recipe(self) -> dict[str, Any]:
        node = {
            "table": "rows",
            "id": ROW,
            "image": self.image or [],
            "text": _columns(self.text),
            "numbers": _columns(self.numbers),
            "categories": _columns(self.categories),
        }
        edges = {}
        for number, (column, split) in enumerate((self.links or {}).items()):
            target = {"type": f"value{number}", "column": column, "split": split}
            edges[f"link{number}"] = {"table": "rows", "source": {"type": "item"}, "target": target}
        return {"name": "embedder", "nodes": {"item": node}, "edges": edges}


class _PortableFolder:
    """A temporary workspace that is pickled with its files, and unpickled into a new folder."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name)

    def __getstate__(self) -> dict[str, bytes]:
        files = [self.path / STATE_FILE, *(path for path in (self.path / "spaces").rglob("*") if path.is_file())]
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}

    def __setstate__(self, files: dict[str, bytes]) -> None:
        self.__init__()  # type: ignore[misc]
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)


def _columns(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """A row's id is a hash of its cells."""
    if not isinstance(frame, pd.DataFrame):
        raise AgheError(f"Embedder takes a pandas DataFrame, not {type(frame).__name__}.")
    hashes = pd.util.hash_pandas_object(frame[sorted(frame.columns, key=str)].map(str), index=False)
    return frame.reset_index(drop=True).assign(**{ROW: hashes.astype(str).to_numpy()})


def _vectors(source: EmbeddedGraph, rows: pd.DataFrame) -> np.ndarray:
    places = source.graph.nodes["item"].rows_of(pa.array(rows[ROW].tolist(), TEXT))
    return source.embedding()["item"][places]

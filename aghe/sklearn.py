"""A scikit-learn transformer for a table of items."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.tables.formats import read_frame
from aghe.io.tables.text import TEXT
from aghe.pipeline.carrying import Carrier
from aghe.pipeline.context import Context
from aghe.pipeline.embedding import Embedding, embed
from aghe.pipeline.job import Job
from aghe.pipeline.opening import build_context

ROW = "aghe_row"


class Embedder(TransformerMixin, BaseEstimator):
    """Rows that it was fitted on keep their vectors; others are placed in the same space, as `aghe add` places them.

    The arguments name columns. `links` maps a column whose values become nodes to its list separator, or to None.
    `image` is a template such as "photos/{sku}.jpg". It never sees `y`.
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
        self.text, self.numbers, self.categories, self.links, self.image = text, numbers, categories, links, image
        self.composition, self.dim, self.settings, self.runtime = composition, dim, settings, runtime

    def fit(self, X: pd.DataFrame, y: Any = None) -> "Embedder":
        content = {
            name: [value] if isinstance(value := getattr(self, name), str) else list(value)
            for name in ("text", "numbers", "categories")
        }
        edges = {
            f"link{number}": {
                "table": "rows",
                "source": {"type": "item"},
                "target": {"type": f"value{number}", "column": column, "split": split},
            }
            for number, (column, split) in enumerate((self.links or {}).items())
        }
        node = {"table": "rows", "id": ROW, "image": self.image or [], **content}
        self._folder, self.rows_ = tempfile.TemporaryDirectory(), self._named(X)
        recipe, runtime = {"name": "embedder", "nodes": {"item": node}, "edges": edges}, self.runtime or Runtime()
        self._context = build_context(
            recipe, None, Path(self._folder.name), self.settings or {}, runtime, {"rows": self.rows_}
        )
        with self._context.working() as job:
            self._job, self.embedding_ = job, embed(job, self.composition, self.dim)
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows, fitted = self._named(X), self._context
        if rows[ROW].isin(self.rows_[ROW]).all():
            return _vectors(self._job, self.embedding_, rows)
        source = replace(fitted.source, frames={"rows": read_frame(pd.concat([self.rows_, rows], ignore_index=True))})
        with Context(fitted.workspace, source, {}, fitted.runtime).working() as job:
            carried = Carrier(job, self._job.built, frozen=True).carry(
                self.composition, self.dim, self.embedding_.result
            )
            return _vectors(job, carried, rows)

    @staticmethod
    def _named(frame: pd.DataFrame) -> pd.DataFrame:
        """A row's id is a hash of its cells."""
        if not isinstance(frame, pd.DataFrame):
            raise AgheError(f"Embedder takes a pandas DataFrame, not {type(frame).__name__}.")
        hashes = pd.util.hash_pandas_object(frame[sorted(frame.columns, key=str)].map(str), index=False)
        return frame.reset_index(drop=True).assign(**{ROW: hashes.astype(str).to_numpy()})


def _vectors(job: Job, embedding: Embedding, rows: pd.DataFrame) -> np.ndarray:
    return embedding["item"][job.graph.nodes["item"].rows_of(pa.array(rows[ROW].tolist(), TEXT))]

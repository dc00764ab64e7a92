"""The part of the Python API that returns ranked lists."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError, check_choice
from aghe.export.rankings import write_ranking
from aghe.io.tables.formats import read_lines
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.search import text as text_search
from aghe.search.ranking import checked_k
from aghe.search.similar import Neighbours

if TYPE_CHECKING:
    import pandas as pd

Value = TypeVar("Value")
Ids = Sequence[Any] | Path | None


class Rankings:
    """Each list has source, target, rank, score and name. With `out`, it is written to that CSV or Parquet file in
    pieces, and only its first piece is returned."""

    def __init__(self, tracker: SpaceTracker) -> None:
        self._tracker = tracker
        self._opened_at = tracker.workspace.stamp()
        self._warm: dict[Any, tuple[Any, Any]] = {}

    def recommend(
        self,
        user: Any = None,
        k: int = 10,
        *,
        history: Ids = None,
        among: Ids = None,
        allow_seen: bool = False,
        explain: bool = False,
        relation: str | None = None,
        out: str | Path | None = None,
    ) -> "pd.DataFrame":
        """For one user, for a visitor's `history` (oldest first), or else for everyone. A Path has an id a line."""
        from aghe.recommend.service import RecommendationService, Request

        if user is not None and history is not None:
            raise AgheError("Give a user or a history, not both.")
        request = Request(checked_k(k), _ids(among), allow_seen, explain)
        service = self._kept(("service", relation), lambda source: RecommendationService(source, relation))
        if user is not None:
            return self._frame([service.for_user(str(user), request)], out)
        if history is not None:
            return self._frame([service.for_history(_ids(history) or [], request)], out)
        return self._frame(service.for_rows(np.arange(service.model.links.shape[0]), request), out)

    def similar(
        self,
        node: Any = None,
        k: int = 10,
        *,
        type: str | None = None,
        composition: str | None = None,
        out: str | Path | None = None,
    ) -> "pd.DataFrame":
        """The nearest nodes of `type` to one given by id, type:id or name; with no node, to each node of `type`."""
        k = checked_k(k)
        index = self._kept(("index", composition), lambda source: Neighbours(source, source.embedding(composition)))
        if type is not None:
            check_choice("node type", type, index.source.graph.nodes)
        if node is not None:
            return self._frame([index.of_node(str(node), k, type)], out)
        with self._tracker.runtime.in_force():
            return self._frame(index.of_all(type or index.source.main_types()[0], k), out)

    def search(self, text: str, k: int = 10, *, type: str | None = None) -> "pd.DataFrame":
        """The nodes whose text is nearest in meaning."""
        with self._tracker.pipeline() as source:
            return self._frame([text_search.search(source, text, checked_k(k), type)], None)

    def _frame(self, tables: Iterable[pa.Table], out: str | Path | None) -> "pd.DataFrame":
        if out is None:
            return pa.concat_tables(tables).to_pandas()
        return write_ranking(tables, Path(out), self._tracker.workspace.path / "rankings.json").to_pandas()

    def _kept(self, name: Any, make: Callable[[EmbeddedGraph], Value]) -> Value:
        """Held in memory until a command changes the workspace's state."""
        workspace = self._tracker.workspace
        if name not in self._warm or self._warm[name][0] != workspace.stamp():
            with self._tracker.pipeline() as source:
                made = make(source)
            self._warm[name] = workspace.stamp(), made
        return self._warm[name][1]


def _ids(given: Ids) -> list[Any] | None:
    if given is None:
        return None
    return read_lines(given) if isinstance(given, Path) else [given] if isinstance(given, str) else list(given)

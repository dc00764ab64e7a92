"""The part of the Python API that returns ranked lists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError
from aghe.export.rankings import write_ranking
from aghe.io.tables.formats import read_lines
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.search.catalogue import RuleOptions
from aghe.search.ranking import checked_k
from aghe.search.similar import Neighbours
from aghe.search.text import TextSearch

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
        where: str | None = None,
        among: Ids = None,
        max_per: Mapping[str, int] | None = None,
        out: str | Path | None = None,
    ) -> "pd.DataFrame":
        """The nodes nearest to one, by cosine. It and the others of its group are left out.

        Args:
            node: An id, a name or type:id. With none, there is a list for each node of `type`.
            k: The length of a list.
            type: The node type to list. By default the node's own, or the items.
            composition: By default the one embedded last.
            where: A condition on the listed nodes' columns, such as "price < 50 and in_stock".
            among: The only ids that may be listed, or a Path with one a line.
            max_per: For each column, the most nodes with one value of it in a list, such as {"brand": 2}.
            out: A CSV or Parquet file to write.
        """
        k = checked_k(k)
        options = RuleOptions(where, _ids(among), max_per)
        neighbours = self._kept(
            ("similar", composition), lambda source: Neighbours(source, source.embedding(composition))
        )
        with self._tracker.runtime.in_force():
            if node is None:
                return self._frame(neighbours.of_all(type, k, options), out)
            return self._frame([neighbours.of_node(str(node), k, type, options)], out)

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        type: str | None = None,
        where: str | None = None,
        among: Ids = None,
        max_per: Mapping[str, int] | None = None,
    ) -> "pd.DataFrame":
        """The nodes whose text is nearest in meaning to `text`. The other arguments are those of `similar`."""
        k = checked_k(k)
        options = RuleOptions(where, _ids(among), max_per)
        text_search = self._kept(("search", type), lambda source: TextSearch(source, type))
        with self._tracker.runtime.in_force():
            return self._frame([text_search.search(text, k, options)], None)

    def _frame(self, tables: Iterable[pa.Table], out: str | Path | None) -> "pd.DataFrame":
        if out is None:
            return pa.concat_tables(tables).to_pandas()
        return write_ranking(tables, Path(out), self._tracker.workspace.path / "rankings.json").to_pandas()

    def _kept(self, name: Any, make: Callable[[EmbeddedGraph], Value]) -> Value:
        """Held in memory until a command changes the workspace's state."""
        if name not in self._warm or self._warm[name][0] != self._tracker.stamp():
            with self._tracker.pipeline() as source:
                made = make(source)
            self._warm[name] = self._tracker.stamp(), made
        return self._warm[name][1]


def _ids(given: Ids) -> list[Any] | None:
    if given is None:
        return None
    return read_lines(given) if isinstance(given, Path) else [given] if isinstance(given, str) else list(given)

"""The part of the Python API that returns ranked lists."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError
from aghe.export.rankings import write_ranking
from aghe.io.tables.formats import read_lines
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.search.catalogue import RuleOptions
from aghe.search.pictures import Photo, PictureSearch
from aghe.search.queries import search_by_text
from aghe.search.ranking import checked_k
from aghe.search.similar import Neighbours

if TYPE_CHECKING:
    import pandas as pd

    from aghe.recommend.service import RecommendationService

Value = TypeVar("Value")
Ids = Sequence[Any] | Path | None


class Rankings:
    """Each list has source, target, rank, score and name. With `out`, it is written to that CSV or Parquet file in
    pieces, and only its first piece is returned."""

    def __init__(self, tracker: SpaceTracker) -> None:
        self._tracker = tracker
        self._warm: dict[Any, tuple[Any, Any]] = {}

    def recommend(
        self,
        user: Any = None,
        k: int = 10,
        *,
        history: Ids = None,
        histories: "str | Path | pd.DataFrame | None" = None,
        where: str | None = None,
        among: Ids = None,
        max_per: Mapping[str, int] | None = None,
        allow_seen: bool = False,
        explain: bool = False,
        relation: str | None = None,
        out: str | Path | None = None,
    ) -> "pd.DataFrame":
        """The best items for some users, or for everyone. `popular` marks an impersonal list.

        Args:
            user: An id, or several.
            k: The length of a list.
            history: A visitor's items, oldest first, or a Path with one a line. With `user`, they follow theirs.
            histories: A file or frame with source, target and perhaps time: the whole history of each source.
            where: A condition on the items' columns, such as "price < 50 and in_stock".
            among: The only ids that may be listed, or a Path with one a line.
            max_per: For each column, the most items with one value of it in a list, such as {"brand": 2}.
            allow_seen: List what a user already has too, whatever `recommend.repeats` says.
            explain: Add each item's `reason`.
            relation: The links to predict. By default the recipe's.
            out: A CSV or Parquet file to write.
        """
        from aghe.recommend.history_table import HistoryTable
        from aghe.recommend.service import Request

        if histories is not None and (user is not None or history is not None):
            raise AgheError("The histories name their own users and items, so give no user or history beside them.")
        request = Request(checked_k(k), RuleOptions(where, listed_ids(among), max_per), allow_seen, explain)
        table = None if histories is None else HistoryTable.read(histories)
        service = self._service(relation)
        if table:
            lists = service.for_histories(table, request)
        elif user is not None:
            lists = service.for_users(_users(user), request, listed_ids(history))
        elif history is not None:
            lists = service.for_visitor(listed_ids(history) or [], request)
        else:
            lists = service.for_everyone(request)
        return self._frame(lists, out)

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
        options = RuleOptions(where, listed_ids(among), max_per)
        neighbours = self._kept(
            ("similar", composition), lambda source: Neighbours(source, source.embedding(composition))
        )
        with self._tracker.runtime.in_force():
            if node is None:
                return self._frame(neighbours.of_all(type, k, options), out)
            return self._frame([neighbours.of_node(str(node), k, type, options)], out)

    def search(
        self,
        text: str | None = None,
        k: int = 10,
        *,
        image: Photo | None = None,
        type: str | None = None,
        where: str | None = None,
        among: Ids = None,
        max_per: Mapping[str, int] | None = None,
    ) -> "pd.DataFrame":
        """The nodes nearest in meaning to `text`, or else those that look like `image`.

        Where the image model has a text tower, a text is also compared with the pictures.

        Args:
            text: What to look for.
            k: The length of the list.
            image: In place of `text`: a photo's path, or the file's bytes.
            type: The node type to list. By default the items.
            where: A condition on the listed nodes' columns, such as "price < 50 and in_stock".
            among: The only ids that may be listed, or a Path with one a line.
            max_per: For each column, the most nodes with one value of it in a list, such as {"brand": 2}.
        """
        k = checked_k(k)
        options = RuleOptions(where, listed_ids(among), max_per)
        with self._tracker.runtime.in_force():
            if text is not None and image is None:
                by_text = self._kept(("search", type), lambda source: search_by_text(source, type))
                return self._frame([by_text.search(text, k, options)], None)
            if image is not None and text is None:
                by_picture = self._kept(("pictures", type), lambda source: PictureSearch(source, type))
                return self._frame([by_picture.search(image, k, options)], None)
        raise AgheError("Search needs a text or an image, and not both.")

    def _service(self, relation: str | None = None) -> "RecommendationService":
        from aghe.recommend.loading import RecommenderParts, predicting
        from aghe.recommend.service import RecommendationService

        return self._kept(
            ("service", relation), lambda source: RecommendationService(RecommenderParts(predicting(source, relation)))
        )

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


def _users(given: Any) -> list[Any]:
    users = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not users:
        raise AgheError("The list of users is empty. To recommend to everyone, give none.")
    return users


def listed_ids(given: Ids) -> list[Any] | None:
    """The ids that were `given`. Only a Path is read as a file, never a string."""
    if given is None:
        return None
    if isinstance(given, Path):
        return read_lines(given)
    return [given] if isinstance(given, str) else list(given)

"""Top-k recommendations for one user, a visitor, or everyone."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError
from aghe.io.state import load_state
from aghe.io.tables.text import TEXT
from aghe.recommend.blend import batches
from aghe.recommend.links import Links, Target
from aghe.recommend.model import Recommender, hide
from aghe.recommend.reasons import reasons
from aghe.recommend.training import recommender_result
from aghe.search.exact import top_k
from aghe.search.lookup import Lookup
from aghe.search.ranking import ranked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    k: int = 10
    among: Sequence[Any] | None = None
    allow_seen: bool = False
    explain: bool = False


class RecommendationService:
    def __init__(self, source: EmbeddedGraph, relation: str | None = None) -> None:
        self.source, self.target = source, Target.of(source.graph.schema, source.recipe.recommend, relation)
        self.model = Recommender.restored(load_state(recommender_result(source, self.target).folder / "model"))

    def for_user(self, wanted: str, request: Request) -> pa.Table:
        graph, users = self.source.graph, self.target.users
        (row,), prefix = Lookup(graph).rows(users, [wanted]), wanted.partition(":")[0]
        if row >= 0:
            return next(self.for_rows(np.array([row]), request))
        if ":" in wanted and prefix in graph.nodes and prefix != users:
            raise AgheError(
                f"{self.target.main} leads from {users} nodes, not {prefix}. For like items, use `aghe similar`."
            )
        log.warning('There is no %s "%s", so these are the most popular.', users, wanted)
        return self._for_visitor(wanted, np.zeros(0, np.int32), request)

    def for_history(self, history: Sequence[Any], request: Request) -> pa.Table:
        """`history` is oldest first."""
        rows = Lookup(self.source.graph).known_rows(self.target.items, history, "the history")
        return self._for_visitor("visitor", np.array(list(dict.fromkeys(rows[::-1]))[::-1]), request)

    def for_rows(self, users: np.ndarray, request: Request) -> Iterator[pa.Table]:
        ids, among = self.source.graph.nodes[self.target.users].ids, self._among(request)
        parts = batches(users, self.model.links.shape[1])
        with self.source.runtime.progress("Recommending", len(users), "users") as bar:
            for batch, table in zip(
                parts,
                self.source.runtime.map(lambda rows: self._top(ids.take(rows), rows, None, among, request), parts),
                strict=True,
            ):
                yield table
                bar.update(len(batch))

    def _for_visitor(self, name: str, history: np.ndarray, request: Request) -> pa.Table:
        visitor = Links.of_visitor(history, self.model.links.shape[1])
        return self._top(pa.array([name], TEXT), np.zeros(1, int), visitor, self._among(request), request)

    def _among(self, request: Request) -> np.ndarray | None:
        if request.among is None:
            return None
        items = self.source.graph.nodes[self.target.items]
        return np.isin(
            np.arange(len(items)), Lookup(self.source.graph).known_rows(self.target.items, request.among, "--among")
        )

    def _top(
        self, ids: pa.Array, users: np.ndarray, visitor: Links | None, among: np.ndarray | None, request: Request
    ) -> pa.Table:
        model, target = self.model, self.target
        links = visitor or model.links
        scores, blank = model.log_chances(users, visitor, among), links.starts[users] == links.starts[users + 1]
        if blank.any():
            # Items without links keep the order that their content gives them, below all others.
            popularity = model.links.popularity
            scores[blank] = np.where(
                popularity > 0, np.log(np.maximum(popularity, 1e-9) / popularity.sum()), scores[blank] - 30
            )
        own = users if target.users == target.items and visitor is None else None
        columns, best = top_k(hide(scores, None if request.allow_seen else links.seen[users], own, among), request.k)
        more: dict[str, Any] = {"popular": blank[:, None]}
        if request.explain:
            histories = (links.items[links.starts[user] : links.starts[user + 1]] for user in users)
            more["reason"] = np.array(
                [reasons(self.source.graph, target, model, *pair) for pair in zip(histories, columns, strict=True)],
                object,
            )
        chances = np.where(best > -np.inf, np.exp(best.astype(np.float64)), -np.inf)
        return ranked(ids, self.source.graph.nodes[target.items], columns, chances, **more)

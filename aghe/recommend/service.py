"""Recommending by ids: to users, to visitors with a history, and to everyone."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from aghe.compute.parallel import map_batches
from aghe.compute.runtime import Runtime
from aghe.compute.worker import Worker, spans
from aghe.errors import AgheError, some
from aghe.graph.graph import positions_in
from aghe.graph.histories import Histories
from aghe.io.tables.text import TEXT
from aghe.recommend.history_table import HistoryTable
from aghe.recommend.interactions import on_one_clock
from aghe.recommend.loading import RecommenderParts
from aghe.recommend.reasons import POPULAR, Explainer
from aghe.recommend.recommender import Lists, Recommender
from aghe.recommend.users import SeenPolicy, Users
from aghe.search.catalogue import Catalogue, RuleOptions
from aghe.search.lookup import Lookup
from aghe.search.ranking import ranked
from aghe.search.rules import Rules

CANDIDATES_AT_ONCE = 128 * 100  # Users times the length of their lists, counted as at least 100.
PLAIN_USERS_AT_ONCE = 1024
VISITOR = "visitor"
NEWCOMER_REASON = "liked by similar users"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """
    Attributes:
        k: The length of each list.
        rules: Which items may be listed.
        allow_seen: Whether anything that a user has seen may be, whatever `recommend.repeats` says.
        explain: Whether to add a column of reasons.
    """

    k: int = 10
    rules: RuleOptions = field(default_factory=RuleOptions)
    allow_seen: bool = False
    explain: bool = False


class RecommendationService:
    """Keep it between requests. Each method gives tables of source, target, rank, score, name and popular."""

    def __init__(self, parts: RecommenderParts) -> None:
        source = parts.source
        self.parts = parts
        self.recommender = self.parts.recommender
        self._target = self.parts.target
        self._graph = source.graph
        self._runtime = source.runtime
        self._lookup = Lookup(source.graph)
        self._catalogue = Catalogue(source.graph, source.recipe, self._target.items, self._lookup)
        self._seen_policy = self.parts.seen_policy
        if source.recipe.recommend.repeats == "auto" and self.recommender.interactions.links.times is not None:
            verdict = "may be recommended" if self._seen_policy is SeenPolicy.ALLOW_LIKED else "is left out"
            found = f"{self.parts.repeat_share:.0%} of later {self._target.main} links are repeats"
            log.info("%s, so what a %s already has %s (recommend.repeats).", found, self._target.users, verdict)

    def for_users(
        self, ids: Sequence[object], request: Request, basket: Sequence[object] | None = None
    ) -> Iterator[pa.Table]:
        """A list for each of `ids`. `basket` has more items for each of them, oldest first."""
        rows = self._user_rows(ids, warn=basket is None)
        known = self._graph.nodes[self._target.users].ids
        names = pa.array(
            [known[row].as_py() if row >= 0 else str(one) for one, row in zip(ids, rows, strict=True)], TEXT
        )
        baskets = None if basket is None else self._baskets(basket, len(rows))
        return self._tables(names, partial(_known, rows, baskets), request)

    def for_visitor(self, history: Sequence[object], request: Request) -> Iterator[pa.Table]:
        """`history` is oldest first."""
        users = partial(_known, np.array([-1]), self._baskets(history, 1))
        return self._tables(pa.array([VISITOR], TEXT), users, request)

    def for_everyone(self, request: Request) -> Iterator[pa.Table]:
        ids = self._graph.nodes[self._target.users].ids
        return self._tables(ids, partial(_known, np.arange(len(ids)), None), request)

    def for_histories(self, table: HistoryTable, request: Request) -> Iterator[pa.Table]:
        """A list for each distinct source, from its links here alone."""
        sources, targets, times = table.sources, table.targets, table.times
        names = sources.unique()
        item_ids = targets.unique()
        self._lookup.known_rows(self._target.items, item_ids.to_pylist(), "the histories")
        items = self._lookup.rows(self._target.items, item_ids.to_pylist())[positions_in(item_ids, targets)]
        is_known = items >= 0
        users = positions_in(names, sources)[is_known]
        shape = (len(names), len(self.recommender.trending))
        histories = Histories.from_links(
            users, items[is_known], shape, times=None if times is None else times[is_known]
        )
        own = self.recommender.interactions
        if histories.times is not None and own.dated and not on_one_clock(histories):
            # Positions are no dates, so these histories are taken to end now.
            histories = replace(histories, times=own.latest - histories.basket_ages)
        rows = self._lookup.rows(self._target.users, names.to_pylist())
        return self._tables(names, partial(_with_histories, histories, rows), request)

    def vector_of(self, history: Sequence[object]) -> np.ndarray:
        """(width,) A visitor's `retrieval` vector."""
        return self.recommender.known(np.array([-1]), self._baskets(history, 1)).vectors[0]

    def _user_rows(self, ids: Sequence[object], warn: bool) -> np.ndarray:
        users = self._target.users
        rows = self._lookup.rows(users, ids)
        unknown = [str(one) for one, row in zip(ids, rows, strict=True) if row < 0]
        for wanted in unknown:
            prefix, colon, _ = wanted.partition(":")
            if colon and prefix in self._graph.nodes and prefix != users:
                raise AgheError(
                    f"{self._target.main} leads from {users} nodes, not {prefix}. For like items, use `aghe similar`."
                )
        if unknown:
            outcome = "so these are the most popular" if warn else "so only the history counts"
            quoted = some([f'"{wanted}"' for wanted in unknown])
            log.warning("There is no %s %s, %s.%s", users, quoted, outcome, self._lookup.hint(users, unknown))
        return rows

    def _baskets(self, ids: Sequence[object], users: int) -> Histories:
        """The same items for each of that many users. One that is given twice stands where it came last."""
        rows = self._lookup.known_rows(self._target.items, ids, "the history").tolist()
        items = np.array(list(dict.fromkeys(rows[::-1]))[::-1] * users, np.int32)
        starts = np.arange(users + 1) * (len(items) // users)
        return Histories(starts, items, np.ones(len(items), np.float32), None, len(self.recommender.trending))

    def _tables(self, names: pa.Array, users_at: "_UsersAt", request: Request) -> Iterator[pa.Table]:
        seen_policy = SeenPolicy.ALLOW_ALL if request.allow_seen else self._seen_policy
        job = _Recommending(self.recommender, users_at, request.k, self._catalogue.rules(request.rules), seen_policy)
        size = max(1, CANDIDATES_AT_ONCE // max(request.k, 100))
        if self.recommender.reranking is None and request.k <= 100:
            size = PLAIN_USERS_AT_ONCE
        everyone = np.arange(len(names))
        if len(names) <= size:
            yield self._table(names, job.run(everyone), request)
            return
        results = map_batches(job.on, everyone, self._runtime, size)
        with self._runtime.progress("Recommending", len(names), "users") as bar:
            for span, result in zip(spans(len(names), size), results, strict=True):
                yield self._table(names[span], result, request)
                bar.update(len(result[0].popular))

    def _table(self, names: pa.Array, result: tuple[Lists, Histories], request: Request) -> pa.Table:
        (ranking, popular), histories = result
        more = {"popular": popular[:, None]}
        if request.explain:
            more["reason"] = np.full(ranking.rows.shape, POPULAR, object)
            for user, length in enumerate(ranking.lengths()):
                if histories.sizes[user]:
                    more["reason"][user, :length] = self._explainer.reasons(
                        histories, user, ranking.rows[user, :length]
                    )
                elif not popular[user]:
                    more["reason"][user] = NEWCOMER_REASON
        return ranked(names, self._graph.nodes[self._target.items], *ranking, **more)

    @cached_property
    def _explainer(self) -> Explainer:
        graph, target = self.parts.data.graph, self._target
        steps = [step for step in graph.schema.steps_from(target.items) if step.end not in (target.users, target.items)]
        groups = [(step.end, graph.adjacency(step)) for step in steps]
        tables = []
        if self.recommender.reranking:
            shortlists = self.recommender.reranking.shortlists
            counted = shortlists.statistics.tables
            tables += [
                ("often goes with", counted[name]) for name in ("shared baskets", "shared users") if name in counted
            ]
            alike = [table for name, table in shortlists.content_tables.items() if not name.startswith("shares")]
            tables += [("similar in content to", table) for table in alike]
        return Explainer(graph.nodes[target.items].names, groups, tables, self.recommender.vectors.items)


_UsersAt = Callable[[Recommender, np.ndarray], Users]  # Gives some of a request's users, by their places in it.


def _known(rows: np.ndarray, baskets: Histories | None, recommender: Recommender, places: np.ndarray) -> Users:
    return recommender.known(rows[places], None if baskets is None else baskets.take(places))


def _with_histories(histories: Histories, rows: np.ndarray, recommender: Recommender, places: np.ndarray) -> Users:
    return recommender.with_histories(histories.take(places), rows[places])


@dataclass(frozen=True)
class _Recommending(Worker[tuple[Lists, Histories]]):
    """One request. It holds only arrays, so it can be sent to a cluster."""

    recommender: Recommender
    users_at: _UsersAt
    k: int
    rules: Rules
    seen_policy: SeenPolicy

    def on(self, runtime: Runtime) -> "_Recommending":
        return self

    def run(self, prepared: np.ndarray) -> tuple[Lists, Histories]:
        users = self.users_at(self.recommender, prepared)
        return self.recommender.recommend(users, self.k, self.rules, self.seen_policy), users.histories

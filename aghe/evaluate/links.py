"""`evaluate --task link`. Each split embeds again, so no vector has seen a link that it is asked about."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import sample_rows
from aghe.compute.worker import spans
from aghe.errors import AgheError
from aghe.evaluate.link_baselines import Baseline, baselines, tune_ease
from aghe.evaluate.ranking_metrics import catalogue_metrics, list_metrics
from aghe.evaluate.statistics import Sample, paired_tests
from aghe.io.result import Stage
from aghe.recommend.loading import RecommenderParts
from aghe.recommend.recommender import Recommender
from aghe.recommend.splits import HeldOut, LinkSplit
from aghe.recommend.target import Target
from aghe.recommend.users import SeenPolicy, Users
from aghe.results import Row, Scores
from aghe.search.catalogue import Catalogue
from aghe.search.exact import top_k
from aghe.search.ranking import NO_ROW, Ranking
from aghe.search.rules import Rules

LINK_SCORES = Stage("link-scores", version=2)
OURS = "aghe"
VECTORS_ALONE = "aghe, vectors alone"
NEW_TO_USER = "new to the user"
METRICS = ("ndcg", "recall", "mrr", "auc", "ap")
RARE = 5  # An item with fewer training links is rare, and a history with fewer is short.
SCORES_AT_ONCE = 8_000_000
USERS_AT_ONCE = 128

# From users, and which of their own items they may get, to their lists (users, k) and all scores (users, items).
Model = Callable[[Users, SeenPolicy], tuple[np.ndarray, np.ndarray]]


def evaluate_links(source: EmbeddedGraph, split: LinkSplit, k: int) -> Scores:
    """Fit the recommender without the links that `split` holds out, and score its top `k` beside the baselines."""
    target = Target.of(source.graph.schema, source.recipe.recommend)
    held = split.apply(source.graph, target)
    rest = source.without_edges(held.masks)
    if target.main not in rest.graph.edges:
        raise AgheError(f"The split {split} leaves no {target.main} link to train on.")
    with_history = np.bincount(rest.graph.edges[target.main].source, minlength=held.answers.shape[0]) > 0
    if not np.diff(held.answers.indptr)[with_history].any():
        raise _nobody_to_score(split, target)
    parts = RecommenderParts(rest)

    def compute(_: Path) -> dict[str, Any]:
        return dict(_LinkTest(parts, held, split, k).scores())

    inputs = [parts.key(), source.outline.structure, source.built.key, asdict(split), k]
    result = source.cached(LINK_SCORES, inputs, compute)
    return Scores(results=result.info["results"], comparisons=result.info["comparisons"])


def _nobody_to_score(split: LinkSplit, target: Target) -> AgheError:
    return AgheError(f"Under the split {split}, no {target.users} has both earlier and held-out links.")


@dataclass(frozen=True)
class _Outcome:
    """One model's `lists` (users, k) and METRICS (users, 5), for the `users` who have some of the `answers`."""

    users: np.ndarray
    answers: sparse.csr_array
    lists: np.ndarray
    metrics: np.ndarray


@dataclass(frozen=True)
class _LinkTest:
    parts: RecommenderParts
    held: HeldOut
    split: LinkSplit
    k: int

    def scores(self) -> Scores:
        parts = self.parts
        repeats = parts.seen_policy is SeenPolicy.ALLOW_LIKED
        if not len(self._asked(self._answers[parts.seen_policy])):
            raise _nobody_to_score(self.split, parts.target)
        ease = tune_ease(parts.data, parts.source.recipe.recommend.ease_limit, repeats)
        about = {
            "task": "link",
            "relation": parts.target.main,
            "protocol": str(self.split),
            "seed": self.split.seed,
            "k": self.k,
        }
        facts = {"left_out": parts.data.totals, "ease": ease, "repeats": repeats, "repeat_share": parts.repeat_share}
        rows, ndcgs = [], {}
        for name, model in self._models(baselines(parts.data, ease, repeats)):
            outcome = self._outcome(model, parts.seen_policy)
            slices = self._slices(outcome)
            if repeats:
                slices |= _slice(NEW_TO_USER, self._outcome(model, SeenPolicy.EXCLUDE).metrics[:, 0])
            rows.append(about | {"model": name} | self._means(outcome) | facts | {"slices": slices})
            ndcgs[name] = outcome.metrics[:, 0]
        others = [name for name in ndcgs if name != OURS]
        tests = paired_tests([Sample(ndcgs[OURS] - ndcgs[name]) for name in others])
        return Scores(
            results=rows,
            comparisons=[about | {"a": OURS, "b": name} | test for name, test in zip(others, tests, strict=True)],
        )

    @cached_property
    def _served_rules(self) -> Rules:
        source = self.parts.source
        return Catalogue(source.graph, source.recipe, self.parts.target.items).rules()

    @cached_property
    def _allowed(self) -> np.ndarray:
        """(items,) What `recommend` may list; and on a cold split, only the items that lost their links."""
        masks = [mask for mask in (self._served_rules.allowed, self.held.candidates) if mask is not None]
        return reduce(np.logical_and, masks, np.ones(self.held.answers.shape[1], bool))

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self._allowed, self._served_rules.caps)

    @cached_property
    def _answers(self) -> dict[SeenPolicy, sparse.csr_array]:
        """The held-out pairs that a list may hold."""
        recommender = self.parts.vectors_alone
        count, item_count = self.held.answers.shape
        everyone = Users(recommender.interactions, np.arange(count), np.zeros((count, 0)), 0.0)
        allowed = self.held.answers.multiply(self._allowed).tocsr()
        answers = {}
        for seen_policy in {SeenPolicy.EXCLUDE, self.parts.seen_policy}:
            excluded = everyone.excluded(seen_policy)
            marks = sparse.csr_array(
                (np.ones(len(excluded.keys), bool), excluded.items, excluded.starts), (count, item_count)
            )
            answers[seen_policy] = (allowed > marks).tocsr()
        return answers

    def _asked(self, answers: sparse.csr_array) -> np.ndarray:
        """A sample of the users who have both a history and an answer."""
        sizes = self.parts.vectors_alone.interactions.histories.sizes
        users = np.flatnonzero((np.diff(answers.indptr) > 0) & (sizes > 0))
        return users[sample_rows(len(users), self.split.seed, self.parts.source.recipe.recommend.evaluated_users)]

    def _models(self, plain: Iterator[tuple[str, Baseline]]) -> Iterator[tuple[str, Model]]:
        yield OURS, partial(self._ours, self.parts.recommender)
        yield VECTORS_ALONE, partial(self._ours, self.parts.vectors_alone)
        for name, baseline in plain:
            yield name, partial(self._baseline, baseline)

    def _ours(self, recommender: Recommender, users: Users, seen_policy: SeenPolicy) -> tuple[np.ndarray, np.ndarray]:
        """The list is the one that is served. Below it, the dot product ranks the rest of the catalogue."""
        lists = recommender.recommend(users, self.k, self._rules, seen_policy).ranking.rows
        scores = self._masked(users.vectors @ recommender.vectors.items.T, users, seen_policy)
        top = scores.max(initial=0) + 1
        listed_users, places = np.nonzero(lists != NO_ROW)
        scores[listed_users, lists[listed_users, places]] = top + self.k - places
        return lists, scores

    def _baseline(self, baseline: Baseline, users: Users, seen_policy: SeenPolicy) -> tuple[np.ndarray, np.ndarray]:
        scores = self._masked(baseline(users.histories), users, seen_policy)
        # Equal scores are ranked by chance, since the order of the catalogue can tell an item's age.
        shuffled = np.random.default_rng(self.split.seed).permutation(scores.shape[1])

        def fetch(queries: np.ndarray, width: int) -> Ranking:
            columns, best = top_k(scores[queries][:, shuffled], width)
            return Ranking(np.where(best > -np.inf, shuffled[columns], NO_ROW), best)

        return self._rules.fill(fetch, len(users), self.k).rows, scores

    def _masked(self, scores: np.ndarray, users: Users, seen_policy: SeenPolicy) -> np.ndarray:
        excluded = users.excluded(seen_policy)
        scores = np.where(self._allowed, scores, -np.inf).astype(np.float32)
        scores[excluded.users, excluded.items] = -np.inf
        return scores

    def _outcome(self, model: Model, seen_policy: SeenPolicy) -> _Outcome:
        answers = self._answers[seen_policy]
        asked = self._asked(answers)
        lists = np.full((len(asked), min(self.k, answers.shape[1])), NO_ROW)
        metrics = np.zeros((len(asked), len(METRICS)))

        def measure(span: slice) -> None:
            found, scores = model(self.parts.vectors_alone.known(asked[span]), seen_policy)
            lists[span, : found.shape[1]] = found
            for place, user in enumerate(asked[span]):
                own = _row(answers, user)
                metrics[span.start + place] = (
                    *list_metrics(found[place], own, self.k),
                    *catalogue_metrics(scores[place], own),
                )

        size = max(1, min(USERS_AT_ONCE, SCORES_AT_ONCE // answers.shape[1]))
        list(self.parts.source.runtime.map(measure, spans(len(asked), size)))
        return _Outcome(asked, answers, lists, metrics)

    def _means(self, outcome: _Outcome) -> Row:
        candidates = int(np.count_nonzero(self._allowed))
        shown = len(np.unique(outcome.lists[outcome.lists != NO_ROW]))
        means = dict(zip(METRICS, outcome.metrics.mean(axis=0).tolist(), strict=True))
        return means | {"coverage": shown / candidates, "users": len(outcome.users), "candidates": candidates}

    def _slices(self, outcome: _Outcome) -> dict[str, Row]:
        """NDCG of the same lists, on some of the users or some of the answers."""
        histories = self.parts.vectors_alone.interactions.histories
        counts = np.bincount(histories.items, minlength=histories.item_count)
        slices = _slice("short histories", outcome.metrics[histories.sizes[outcome.users] < RARE, 0])
        for name, counted in (("rare items", (counts > 0) & (counts < RARE)), ("new items", counts == 0)):
            wanted = (own[counted[own]] for own in (_row(outcome.answers, user) for user in outcome.users))
            pairs = zip(outcome.lists, wanted, strict=True)
            slices |= _slice(
                name, np.array([list_metrics(listed, own, self.k)[0] for listed, own in pairs if len(own)])
            )
        return slices


def _slice(name: str, ndcgs: np.ndarray) -> dict[str, Row]:
    return {name: {"ndcg": float(ndcgs.mean()), "users": len(ndcgs)}} if len(ndcgs) else {}


def _row(matrix: sparse.csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]

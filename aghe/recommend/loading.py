"""The recommender of a graph, from its stored parts. What is missing is fitted or counted first.

The rankers and the index are fitted once and kept with the space. The statistics follow today's links.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compose.composition import RETRIEVAL
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compose.retrieval.features import named, section
from aghe.compute.linalg import sample_rows
from aghe.io.files import digest_of
from aghe.io.result import Result, Stage
from aghe.io.state import State, load_state, save_state
from aghe.recipe.settings import RecommendSettings
from aghe.recommend import training
from aghe.recommend.cold import ContentModel, content_bases
from aghe.recommend.content import Tables, anchors_of, lookalike_tables, sharing_tables
from aghe.recommend.embedding import TrainingData, load_towers, trial_vectors
from aghe.recommend.interactions import BASKETS_FROM, REPEATING, Interactions
from aghe.recommend.ranker import Ranker
from aghe.recommend.recommender import Recommender, Reranking
from aghe.recommend.scorers import Reranked, Scorer
from aghe.recommend.shortlists import Shortlists, cold_shortlist
from aghe.recommend.signals import VectorSignal
from aghe.recommend.statistics import Membership, Statistics, count_statistics, trending_shares
from aghe.recommend.target import Target, memberships_of
from aghe.recommend.users import SeenPolicy
from aghe.recommend.validation import period_of
from aghe.recommend.vectors import Vectors
from aghe.search.index import Index
from aghe.search.stored import stored_index

HISTORIES = Stage("histories")
LOOKALIKES = Stage("alike-items", version=2)
SHARING = Stage("sharing-items")
STATISTICS = Stage("link-statistics")
RANKERS = Stage("rankers")
CONTENT_MODEL = Stage("content-model")
COLD_RANKER = Stage("cold-ranker")
RECALL_QUERIES = 256

log = logging.getLogger(__name__)


def predicting(source: EmbeddedGraph, relation: str | None) -> EmbeddedGraph:
    """The graph with `relation`, if one is given, in place of those that the recipe recommends by."""
    settings = source.recipe.recommend
    if relation is None or relation == next(iter(settings.weighted_relations()), None):
        return source
    kept = settings.model_dump(include={"rerank", "repeats", "ease_limit", "evaluated_users"})
    return source.with_settings(recommend=RecommendSettings(relation=relation, **kept))


@dataclass(frozen=True)
class RecommenderParts:
    """Each part is made when it is first asked for."""

    source: EmbeddedGraph

    @cached_property
    def target(self) -> Target:
        return Target.of(self.source.graph.schema, self.source.recipe.recommend)

    @cached_property
    def embedding(self) -> Embedding:
        return self.source.embedding(RETRIEVAL)

    @cached_property
    def data(self) -> TrainingData:
        return TrainingData(self.source, self.target, self.embedding.result.info["totals"])

    @property
    def repeat_share(self) -> float:
        """Of the links after a user's first visit, the share that are to an item that they had before."""
        return float(self._histories.info["repeat_share"])

    @property
    def seen_policy(self) -> SeenPolicy:
        """What `recommend.repeats` comes to on these links."""
        stated = self.source.recipe.recommend.repeats
        repeats = self.repeat_share >= REPEATING if stated == "auto" else stated
        return SeenPolicy.ALLOW_LIKED if repeats else SeenPolicy.EXCLUDE

    def key(self) -> list[Any]:
        """All that the lists depend on, apart from the rules."""
        settings = self.source.recipe.recommend
        rankers = self._rankers.key if settings.rerank else None
        return [self.embedding.result.key, rankers, settings.model_dump(), [stage.version for stage in _STAGES]]

    @cached_property
    def vectors_alone(self) -> Recommender:
        state = load_state(self._histories.folder / "state")
        towers = load_towers(self.embedding.result)
        vectors = Vectors(self._index(), towers, self.data.features_of(self.target.users))
        fills_baskets = self._histories.info["basket_size"] >= BASKETS_FROM
        return Recommender(Interactions.restored(section(state, "links")), vectors, state["trending"], fills_baskets)

    @cached_property
    def recommender(self) -> Recommender:
        plain = self.vectors_alone
        if not self.source.recipe.recommend.rerank:
            return plain
        state = load_state(self._rankers.folder / "state")
        rankers = {kind: Ranker.restored(section(state, kind)) for kind in self._rankers.info["kinds"]}
        vectors = plain.vectors
        signal = VectorSignal(vectors.items, vectors.temperature)
        shortlists = Shortlists(self.statistics, self.content_tables, self._memberships, signal, vectors.index)
        return replace(plain, reranking=Reranking(shortlists, rankers, self._cold_scorer(plain.trending == 0)))

    @cached_property
    def statistics(self) -> Statistics:
        period = self._rankers.info["period"]
        inputs = [self.embedding.result.key, period, self.source.recipe.recommend.ease_limit]
        state = self._cached_state(STATISTICS, inputs, lambda: self._count(self.data.interactions, period).state())
        return Statistics.restored(state)

    @cached_property
    def content_tables(self) -> Tables:
        """They are keyed on the catalogue alone where they can be, so that a night's new links do not redo them."""
        data, source = self.data, self.source
        catalogue = data.catalogue_key()
        anchors = anchors_of(self.vectors_alone.interactions.histories)

        def alike() -> Tables:
            return lookalike_tables(data.inputs, anchors, source.runtime)

        def sharing() -> Tables:
            return sharing_tables(data.inputs, data.graph.nodes[self.target.items].words())

        tables = self._cached_state(LOOKALIKES, [catalogue, digest_of(anchors.tolist())], alike)
        tables |= self._cached_state(SHARING, catalogue, sharing)
        return dict(sorted(tables.items()))

    @cached_property
    def _memberships(self) -> dict[str, Membership]:
        return memberships_of(self.data.graph, self.target)

    @cached_property
    def _histories(self) -> Result:
        def compute(folder: Path) -> dict[str, Any]:
            interactions = self.data.interactions
            trending = trending_shares(interactions, period_of(interactions))
            save_state(named("links", interactions.state()) | {"trending": trending}, folder / "state")
            return {"repeat_share": interactions.repeat_share(), "basket_size": interactions.basket_size()}

        return self.source.cached(HISTORIES, [self.embedding.result.key], compute)

    @cached_property
    def _rankers(self) -> Result:
        return self.source.fitted(RANKERS, self.embedding, [self.source.recipe.recommend.ease_limit], self._fit_rankers)

    def _fit_rankers(self, folder: Path) -> dict[str, Any]:
        log.info("Fitting the ranker on a validation part of %s", self.target.main)
        data, source = self.data, self.source
        period = period_of(data.interactions)
        rankers = training.fit_rankers(
            data.validation,
            trial_vectors(data, self.embedding.result),
            lambda known: self._count(known, period),
            self.content_tables,
            self._memberships,
            source.recipe.seed,
            source.runtime,
        )
        state: State = {}
        for kind, ranker in rankers.items():
            state |= named(kind, ranker.state())
        save_state(state, folder / "state")
        return {"kinds": list(rankers), "period": period, "cold_rate": training.cold_rate(data.validation)}

    def _count(self, interactions: Interactions, period: float) -> Statistics:
        recipe = self.source.recipe
        return count_statistics(
            interactions, self._memberships, period, recipe.recommend.ease_limit, recipe.seed, self.source.runtime
        )

    def _cold_scorer(self, is_cold: np.ndarray) -> Scorer | None:
        if not is_cold.any():
            return None
        source = self.source
        state = self._cached_state(CONTENT_MODEL, [self.embedding.result.key], self._content_model)
        if not state:
            return None
        fitted = source.fitted(COLD_RANKER, self.embedding, [self._rankers.key], _saving(self._fit_cold_ranker))
        shortlist = cold_shortlist(ContentModel.restored(state), self.content_tables, is_cold, source.recipe.seed)
        return Reranked(shortlist, [Ranker.restored(load_state(fitted.folder / "state"))])

    @cached_property
    def _bases(self) -> dict[str, np.ndarray]:
        return content_bases(self.data.inputs, self.source.recipe.seed)

    def _content_model(self) -> State:
        if not self._bases and not self.content_tables:
            return {}
        return ContentModel.of(self._bases, self.content_tables, self.data.interactions.histories).state()

    def _fit_cold_ranker(self) -> State:
        histories, rate = self.data.interactions.histories, self._rankers.info["cold_rate"]
        source = self.source
        return training.fit_cold_ranker(
            histories, self._bases, self.content_tables, rate, source.recipe.seed, source.runtime
        ).state()

    def _cached_state(self, stage: Stage, inputs: Any, make: Callable[[], State]) -> State:
        return load_state(self.source.cached(stage, inputs, _saving(make)).folder / "state")

    def _index(self) -> Index:
        users = self.embedding[self.target.users]
        queries = users[sample_rows(len(users), self.source.recipe.seed, RECALL_QUERIES)]
        return stored_index(
            self.source, self.embedding.block(self.target.items), ["to recommend"], self.embedding, queries
        )


_STAGES = (HISTORIES, LOOKALIKES, SHARING, STATISTICS, RANKERS, CONTENT_MODEL, COLD_RANKER)


def _saving(make: Callable[[], State]) -> Callable[[Path], dict[str, Any]]:
    def compute(folder: Path) -> dict[str, Any]:
        save_state(make(), folder / "state")
        return {}

    return compute

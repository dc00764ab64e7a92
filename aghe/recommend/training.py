"""Fitting and scoring the recommender. Each split embeds again, so no vector has seen a link that it is asked about."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.io.result import Result, Stage
from aghe.io.state import save_state
from aghe.recommend import signals
from aghe.recommend.baselines import Exam, baselines, tune_ease
from aghe.recommend.blend import Examples, Scorer
from aghe.recommend.content import ItemContent
from aghe.recommend.leaks import without_totals
from aghe.recommend.links import Links, Target
from aghe.recommend.metrics import Ranker
from aghe.recommend.model import Recommender
from aghe.recommend.signals import Signal
from aghe.recommend.splits import HeldOut, LinkSplit

log = logging.getLogger(__name__)

TUNING = Stage("blend")
RECOMMENDER = Stage("recommender")
BLEND, PLAIN_BLEND = "aghe", "aghe without embeddings"


@dataclass
class Training:
    """One graph to learn from. Its own links are split again to fit the blend."""

    source: EmbeddedGraph
    target: Target
    validation: LinkSplit

    @cached_property
    def links(self) -> Links:
        return Links.of(self.source.graph, self.target)

    def inputs(self) -> list[Any]:
        """All that the fit depends on."""
        source = self.source
        recipe = source.recipe
        features = {block.name: source.features(block).key for block in [*source.blocks(), *source.blocks("edges")]}
        ids = source.outline.nodes[self.target.items].ids
        settings = [recipe.scaling, recipe.full.model_dump(), recipe.recommend.model_dump()]
        return [source.walks().key, features, ids, settings, asdict(self.target), asdict(self.validation)]

    @cached_property
    def content(self) -> ItemContent:
        """From the graph without the interactions, so that an item looks the same with links as without."""
        source, items = self.source, self.target.items
        for name in self.target.siblings(source.graph.schema):
            source = source.without_relation(name)
        own = [block for block in source.blocks() if block.owner == items]
        fused = source.embedding("full")[items] if own or source.graph.schema.steps_from(items) else None
        values = {block.part: source.load_features([block])[items][block.name].values for block in own}
        facts = [values.pop(name) * factor for name, factor in (("numbers", 2), ("categories", 1)) if name in values]
        documents = source.graph.nodes[items].words()
        return ItemContent.of(
            fused, np.hstack(facts) if facts else None, values, documents, self.links, source.recipe.seed
        )

    def signals(
        self, source: EmbeddedGraph, links: Links, ease_penalty: float | None, cold_only: bool = False
    ) -> list[Signal]:
        source.runtime.limit_numba_threads()
        found = [*signals.graph_signals(source.graph, self.target, links), *self.content.signals(links)]
        if cold_only:
            return [signal for signal in found if signal.for_cold]
        walked = MaskedMatrix.load(source.walks().folder / self.target.items).values
        return [*signals.collaborative_signals(links, ease_penalty), *signals.walk_signals(walked, links), *found]

    @cached_property
    def tuning(self) -> dict[str, Any]:
        return dict(self.source.cached(TUNING, self.inputs(), lambda _: self._tune()).info)

    def _tune(self) -> dict[str, Any]:
        from aghe.recommend.collaborative import ease_fits

        log.info("Fitting the blend on a validation part of %s", self.target.main)
        seed, found = self.source.recipe.seed, {"ease": {}, "warm": [{}, {}], "cold": [{}, {}], "cold_rate": 0.0}
        fits = ease_fits(self.links, self.source.recipe.recommend.ease_limit)
        for pool, split in (("warm", self.validation), ("cold", LinkSplit("cold", seed=self.validation.seed + 1))):
            if pool == "cold" and self.links.popularity.all():
                continue
            source, held = held_out(self.source, self.target, split)
            try:
                exam = Exam(Links.of(source.graph, self.target), held, self.target.users == self.target.items)
            except AgheError:
                continue
            warm, answers = exam.links.popularity > 0, exam.answers
            if pool == "warm":
                found["ease"] = tune_ease(exam, seed) if fits else {}
                # Half a link is added, so that an item without links is never ruled out.
                found["cold_rate"] = (answers[:, ~warm].nnz + 0.5) / (answers.nnz + 1) / max(1, int((~warm).sum()))
            members = warm if held.candidates is None else held.candidates
            scorer = Scorer(
                self.signals(source, exam.links, _penalty(found), pool == "cold"), exam.links, np.flatnonzero(members)
            )
            plain = replace(scorer, signals=[signal for signal in scorer.signals if not signal.embedded])
            examples = Examples.draw(scorer, answers, seed)
            found[pool] = [one.fit_blend(examples, answers, seed) for one in (scorer, plain)]
        return found

    @cached_property
    def recommenders(self) -> dict[str, Recommender]:
        tuning = self.tuning
        every = self.signals(self.source, self.links, _penalty(tuning))
        kinds = {BLEND: every, PLAIN_BLEND: [signal for signal in every if not signal.embedded]}
        return {
            name: Recommender(
                self.links, chosen, tuning["warm"][index], tuning["cold"][index], tuning["cold_rate"] or 1e-6
            )
            for index, (name, chosen) in enumerate(kinds.items())
        }

    def rankers(self, among: np.ndarray | None) -> Iterator[tuple[str, Ranker]]:
        for name, model in self.recommenders.items():
            yield name, partial(model.log_chances, among=among)
        by_name = {signal.name: signal for signal in self.recommenders[BLEND].signals}
        yield from baselines(self.source.graph, self.target, self.links, by_name, self.tuning["ease"])


def _penalty(tuning: dict[str, Any]) -> float | None:
    return tuning["ease"]["EASE"][0] if tuning["ease"] else None


def held_out(source: EmbeddedGraph, target: Target, split: LinkSplit) -> tuple[EmbeddedGraph, HeldOut]:
    held = split.apply(source.graph, target)
    return source.without_edges(held.masks), held


def default_split(source: EmbeddedGraph, target: Target) -> str:
    return "random" if source.graph.edges[target.main].time is None else "time"


def training_for(source: EmbeddedGraph, target: Target, split: LinkSplit) -> tuple[Training, list[str]]:
    """The blend is fitted on a split of the same kind as the one that it will face."""
    source, totals = without_totals(source, target)
    kind = default_split(source, target) if split.kind == "cold" and target.main in source.graph.edges else split.kind
    return Training(source, target, LinkSplit(kind, seed=split.seed)), totals


def recommender_result(source: EmbeddedGraph, target: Target) -> Result:
    """Fitted on all the links."""
    training, totals = training_for(source, target, LinkSplit(default_split(source, target), seed=source.recipe.seed))

    def compute(folder: Path) -> dict[str, Any]:
        save_state(training.recommenders[BLEND].state(), folder / "model")
        return {"totals": totals}

    return source.cached(RECOMMENDER, training.inputs(), compute)

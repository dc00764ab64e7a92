"""Fitting and scoring the recommender. Each split embeds again, so no vector has seen a link that it is asked about."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.evaluate.statistics import Sample, paired_tests
from aghe.io.state import save_state
from aghe.pipeline.embedding import embed
from aghe.pipeline.features import features_key, load_features, parts_of
from aghe.pipeline.job import Job
from aghe.pipeline.totals import without_totals
from aghe.pipeline.walks import walks_key, walks_result
from aghe.recommend import signals
from aghe.recommend.baselines import Exam, baselines, tune_ease
from aghe.recommend.blend import Examples, Scorer
from aghe.recommend.content import ItemContent
from aghe.recommend.links import Links, Target
from aghe.recommend.metrics import METRICS, Ranker
from aghe.recommend.model import Recommender
from aghe.recommend.signals import Signal
from aghe.recommend.splits import HeldOut, LinkSplit
from aghe.store.workspace import Result

log = logging.getLogger(__name__)

BLEND, PLAIN_BLEND = "aghe", "aghe without embeddings"


@dataclass
class Training:
    """One graph to learn from. Its own links are split again to fit the blend."""

    job: Job
    target: Target
    validation: LinkSplit

    @cached_property
    def links(self) -> Links:
        return Links.of(self.job.graph, self.target)

    def key(self, kind: str, *more: Any) -> str:
        job = self.job
        features = {part.space: features_key(job, part) for part in [*parts_of(job, "nodes"), *parts_of(job, "edges")]}
        ids = job.outline["nodes"][self.target.items]["ids"]
        settings = [job.recipe.scaling, job.recipe.full.model_dump(), job.recipe.recommend.model_dump()]
        return job.workspace.key(
            kind, [walks_key(job), features, ids, settings, repr(self.target), repr(self.validation), *more]
        )

    @cached_property
    def content(self) -> ItemContent:
        """From the graph without the interactions, so that an item looks the same with links as without."""
        job, items = self.job, self.target.items
        for name in self.target.siblings(job.graph.schema):
            job = job.without_relation(name)
        own = [part for part in parts_of(job, "nodes") if part.owner == items]
        fused = embed(job, "full")[items] if own or job.graph.schema.steps_from(items) else None
        values = {part.name: load_features(job, [part])[items][part.space].values for part in own}
        facts = [values.pop(name) * factor for name, factor in (("numbers", 2), ("categories", 1)) if name in values]
        documents = job.graph.nodes[items].words()
        return ItemContent.of(
            fused, np.hstack(facts) if facts else None, values, documents, self.links, job.recipe.seed
        )

    def signals(self, job: Job, links: Links, ease_penalty: float | None, cold_only: bool = False) -> list[Signal]:
        job.runtime.limit_numba_threads()
        found = [*signals.graph_signals(job.graph, self.target, links), *self.content.signals(links)]
        if cold_only:
            return [signal for signal in found if signal.for_cold]
        walked = MaskedMatrix.load(walks_result(job).folder / self.target.items).values
        return [*signals.collaborative_signals(links, ease_penalty), *signals.walk_signals(walked, links), *found]

    @cached_property
    def tuning(self) -> dict[str, Any]:
        return self.job.workspace.result(self.key("blend"), lambda _: self._tune()).info

    def _tune(self) -> dict[str, Any]:
        from aghe.recommend.collaborative import ease_fits

        log.info("Fitting the blend on a validation part of %s", self.target.main)
        seed, found = self.job.recipe.seed, {"ease": {}, "warm": [{}, {}], "cold": [{}, {}], "cold_rate": 0.0}
        fits = ease_fits(self.links, self.job.recipe.recommend.ease_limit)
        for pool, split in (("warm", self.validation), ("cold", LinkSplit("cold", seed=self.validation.seed + 1))):
            if pool == "cold" and self.links.popularity.all():
                continue
            job, held = held_out(self.job, self.target, split)
            try:
                exam = Exam(Links.of(job.graph, self.target), held, self.target.users == self.target.items)
            except AgheError:
                continue
            warm, answers = exam.links.popularity > 0, exam.answers
            if pool == "warm":
                found["ease"] = tune_ease(exam, seed) if fits else {}
                # Half a link is added, so that an item without links is never ruled out.
                found["cold_rate"] = (answers[:, ~warm].nnz + 0.5) / (answers.nnz + 1) / max(1, np.count_nonzero(~warm))
            members = warm if held.candidates is None else held.candidates
            scorer = Scorer(
                self.signals(job, exam.links, _penalty(found), pool == "cold"), exam.links, np.flatnonzero(members)
            )
            plain = replace(scorer, signals=[signal for signal in scorer.signals if not signal.embedded])
            examples = Examples.draw(scorer, answers, seed)
            found[pool] = [one.fit_blend(examples, answers, seed) for one in (scorer, plain)]
        return found

    @cached_property
    def recommenders(self) -> dict[str, Recommender]:
        tuning = self.tuning
        every = self.signals(self.job, self.links, _penalty(tuning))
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
        yield from baselines(self.job.graph, self.target, self.links, by_name, self.tuning["ease"])


def _penalty(tuning: dict[str, Any]) -> float | None:
    return tuning["ease"]["EASE"][0] if tuning["ease"] else None


def held_out(job: Job, target: Target, split: LinkSplit) -> tuple[Job, HeldOut]:
    held = split.apply(job.graph, target)
    return job.without_edges(held.masks), held


def default_split(job: Job, target: Target) -> str:
    return "random" if job.graph.edges[target.main].time is None else "time"


def training_for(job: Job, target: Target, split: LinkSplit) -> tuple[Training, list[str]]:
    """The blend is fitted on a split of the same kind as the one that it will face."""
    job, totals = without_totals(job, target)
    kind = default_split(job, target) if split.kind == "cold" and target.main in job.graph.edges else split.kind
    return Training(job, target, LinkSplit(kind, seed=split.seed)), totals


def recommender_result(job: Job, target: Target) -> Result:
    """Fitted on all the links."""
    training, totals = training_for(job, target, LinkSplit(default_split(job, target), seed=job.recipe.seed))

    def compute(folder: Path) -> dict[str, Any]:
        save_state(training.recommenders[BLEND].state(), folder / "model")
        return {"totals": totals}

    return job.workspace.result(training.key("recommender"), compute)


def evaluate_links(job: Job, target: Target, split: LinkSplit, k: int) -> dict[str, list[dict[str, Any]]]:
    rest, held = held_out(job, target, split)
    if target.main not in rest.graph.edges:
        raise AgheError(f"The split {split} leaves no {target.main} link to train on.")
    training, totals = training_for(rest, target, split)
    if totals:
        log.info("Left out, as they may sum up the held-out links (see recommend.totals): %s", ", ".join(totals))

    def compute(_: Path) -> dict[str, Any]:
        exam = Exam(training.links, held, target.users == target.items)
        if not len(users := exam.users(job.recipe.recommend.evaluated_users, split.seed)):
            raise AgheError(f"Under the split {split}, no {target.users} has both earlier and held-out links.")
        candidates = training.links.shape[1] if held.candidates is None else int(held.candidates.sum())
        about = {"task": "link", "relation": target.main, "protocol": str(split), "seed": split.seed, "k": k}
        facts = {"users": len(users), "candidates": candidates, "left_out": totals, "ease": training.tuning["ease"]}
        measured = {name: exam.measure(ranker, users, k) for name, ranker in training.rankers(held.candidates)}
        rows = [
            about
            | {"model": name}
            | dict(zip(METRICS, values.mean(axis=0).tolist(), strict=True))
            | {"coverage": shown / candidates}
            | facts
            for name, (values, shown) in measured.items()
        ]
        others = [name for name in measured if name != BLEND]
        tests = paired_tests([Sample(measured[BLEND][0][:, 0] - measured[name][0][:, 0]) for name in others])
        return {
            "results": rows,
            "comparisons": [about | {"a": BLEND, "b": name} | test for name, test in zip(others, tests, strict=True)],
        }

    return job.workspace.result(training.key("link-scores", job.structure, repr(split), k), compute).info

"""Classifiers on folds, as stored results."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aghe.classify import classify
from aghe.classify.folds import CrossValidation, Fold, FoldProtocol, HoldOut, sampled
from aghe.classify.predictions import Predictions, majority, soft_vote
from aghe.classify.registry import ENSEMBLE
from aghe.compose.composition import FUSED
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.graph.graph import Labels
from aghe.pipeline.embedding import Embedding, Plan, embed
from aghe.pipeline.features import features_key, load_features, parts_of
from aghe.pipeline.job import Job
from aghe.store.workspace import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contender:
    """A classifier and what it reads. "sehgnn" reads its own tensors and "majority" nothing."""

    job: Job
    classifier: Any
    composition: str | None = None
    dim: int | None = None
    tune: bool = False

    @property
    def name(self) -> dict[str, str | None]:
        classifier = self.classifier if isinstance(self.classifier, str) else type(self.classifier).__name__
        return {"composition": "sehgnn" if classifier == "sehgnn" else self.composition, "classifier": classifier}

    @cached_property
    def embedding(self) -> Embedding:
        return embed(self.job, str(self.composition), self.dim)

    def inputs(self) -> list[Any]:
        """All that its predictions depend on, but for the labels and folds."""
        job, classifier = self.job, self.classifier
        if not isinstance(classifier, str):
            import joblib

            return [joblib.hash(classifier), self.embedding.result.key]
        if classifier == "majority":
            return [classifier]
        settings = [
            getattr(job.recipe, name).model_dump() for name in (ENSEMBLE if classifier == "ensemble" else [classifier])
        ]
        if classifier == "sehgnn":
            reads = [
                job.structure,
                job.recipe.seed,
                {part.space: features_key(job, part) for part in parts_of(job, "nodes")},
            ]
            return [
                classifier,
                settings,
                self.tune,
                reads,
                job.recipe.sehgnn.with_full and Plan.of(job, "full", None).key(),
            ]
        return [classifier, settings, self.tune, self.embedding.result.key]

    def problem(self, node_type: str) -> classify.Problem:
        job = self.job
        if self.classifier == "sehgnn":
            fused = embed(job, "full")[node_type] if job.recipe.sehgnn.with_full else np.zeros((0, 0))
            return classify.Problem(job.graph, node_type, fused, load_features(job, parts_of(job, "nodes")))
        if not (vectors := self.embedding[node_type]).size:
            raise AgheError(f'"{self.composition}" has nothing for {node_type} nodes. Choose another composition.')
        return classify.Problem(job.graph, node_type, vectors)


@dataclass
class Trial:
    """One node type's labels under one set of folds."""

    job: Job
    node_type: str
    protocol: FoldProtocol
    seed: int

    @cached_property
    def folds(self) -> list[Fold]:
        nodes = self.job.graph.nodes[self.node_type]
        return self.protocol.split(sampled(nodes, self.sample, self.seed) if self.sample else nodes, self.seed)

    @property
    def sample(self) -> int | None:
        """How many labelled nodes take part, where folds are drawn from fewer than all."""
        limit, drawn = self.job.recipe.evaluate.max_nodes, isinstance(self.protocol, CrossValidation | HoldOut)
        return limit if drawn and self.job.outline["nodes"][self.node_type]["labelled"] > limit else None

    @property
    def labels(self) -> Labels:
        return classify.Problem(self.job.graph, self.node_type).labels

    def key(self, kind: str, *more: Any) -> str:
        targets = self.job.outline["nodes"][self.node_type]["targets"]
        return self.job.workspace.key(
            kind, [self.node_type, targets, self.protocol.key(), self.seed, self.sample, *more]
        )

    def result(self, contender: Contender) -> Result:
        """The predictions for each fold's test nodes, end to end."""

        def compute(folder: Path) -> dict[str, Any]:
            predictions, facts = self._predict(contender)
            if self.sample:
                note = f"The folds are drawn from a sample of {self.sample:,} labelled nodes (evaluate.max_nodes)."
                facts["notes"] = list(dict.fromkeys([*facts.get("notes", []), note]))
            np.save(folder / "labels.npy", predictions.labels)
            np.save(folder / "probabilities.npy", predictions.probabilities)
            return facts

        return self.job.workspace.result(self.key("classifier", contender.inputs()), compute)

    def _predict(self, contender: Contender) -> tuple[Predictions, dict[str, Any]]:
        classifier, job = contender.classifier, contender.job
        if classifier == "majority":
            guesses = [majority(self.labels, fold) for fold in self.folds]
            return Predictions.joined(guesses), {"method": "the commonest class of the training nodes"}
        if classifier == "ensemble":
            members = [self.result(replace(contender, classifier=member)) for member in ENSEMBLE]
            facts = {"method": f"soft vote of {' and '.join(ENSEMBLE)}", "notes": members[0].info.get("notes", [])}
            return soft_vote(list(map(load_predictions, members))), facts
        from aghe.classify.tuning import tuned

        problem, fit = contender.problem(self.node_type), tuned if contender.tune else classify.classify
        log.info(
            "Fitting %(classifier)s on %(composition)s, %(protocol)s", contender.name | {"protocol": self.protocol}
        )
        parts, facts = fit(classifier, problem, self.folds, job.recipe, job.runtime)
        return Predictions.joined(parts), facts

    def by_node(self, result: Result) -> Predictions:
        """In the nodes' order, where each node is in one fold's test part."""
        by_fold, order = load_predictions(result), np.argsort(np.concatenate([fold.test for fold in self.folds]))
        return Predictions(by_fold.labels[order], by_fold.probabilities[order])


def load_predictions(result: Result) -> Predictions:
    return Predictions(*(np.load(result.folder / f"{name}.npy", mmap_mode="r") for name in ("labels", "probabilities")))


def labelled_types(job: Job) -> list[str]:
    types = {name: about["classes"] for name, about in job.outline["nodes"].items() if about["classes"]}
    if not types:
        raise AgheError('No node type has a label. Name its column in the recipe, as label = "...".')
    for name, classes in types.items():
        if len(classes) < 2:
            raise AgheError(
                f'Every labelled {name} has the class "{next(iter(classes))}": there is nothing to tell apart.'
            )
    return list(types)


def fused_embedding(job: Job) -> Embedding:
    """SeHGNN's fused vectors, for the labelled types. They have seen the labels."""
    contender, types = Contender(job, "sehgnn"), labelled_types(job)

    def compute(folder: Path) -> dict[str, Any]:
        for name in types:
            vectors = classify.fused_vectors(contender.problem(name), job.recipe, job.runtime)
            MaskedMatrix(vectors, np.ones(len(vectors), bool)).save(folder / name)
        return {"dims": dict.fromkeys(types, job.recipe.sehgnn.width), "encoders": {}, "saw_labels": True}

    targets = {name: job.outline["nodes"][name]["targets"] for name in types}
    return Embedding(FUSED, job.workspace.result(job.workspace.key("fused", [targets, contender.inputs()]), compute))

"""Classifiers on the folds of one node type's labels."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aghe.classify import classify
from aghe.classify.folds import CrossValidation, Fold, FoldProtocol, HoldOut, sampled
from aghe.classify.predictions import Predictions, majority, soft_vote
from aghe.classify.problem import FitFacts, Problem
from aghe.classify.registry import ENSEMBLE, classifier_settings
from aghe.compose.composition import FUSED
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.graph.graph import Labels
from aghe.io.result import Result, Stage

PREDICTIONS = Stage("classifier", version=2)
FUSED_VECTORS = Stage("fused", version=2)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Method:
    """A classifier and the vectors that it reads. "sehgnn" reads its own tensors, and "majority" nothing."""

    source: EmbeddedGraph
    classifier: Any  # A name, or a scikit-learn estimator.
    composition: str | None = None
    tune: bool = False

    @property
    def name(self) -> dict[str, str | None]:
        classifier = self.classifier if isinstance(self.classifier, str) else type(self.classifier).__name__
        composition = "sehgnn" if classifier == "sehgnn" else self.composition
        return {"composition": composition, "classifier": classifier}

    @cached_property
    def embedding(self) -> Embedding:
        return self.source.embedding(self.composition)

    def inputs(self) -> list[Any]:
        """All that its predictions depend on, but for the labels and folds."""
        source = self.source
        if not isinstance(self.classifier, str):
            import joblib

            return [joblib.hash(self.classifier), self.embedding.result.key]
        if self.classifier == "majority":
            return [self.classifier]
        inputs = [self.classifier, classifier_settings(self.classifier, source.recipe), self.tune, source.recipe.seed]
        if self.classifier != "sehgnn":
            return [*inputs, self.embedding.result.key]
        features = {block.name: source.features(block).key for block in source.blocks()}
        full = source.embedding("full").result.key if source.recipe.sehgnn.with_full else None
        return [*inputs, source.outline.structure, features, full]

    def problem(self, node_type: str) -> Problem:
        source = self.source
        if self.classifier == "sehgnn":
            full = source.embedding("full")[node_type] if source.recipe.sehgnn.with_full else np.zeros((0, 0))
            return Problem(source.graph, node_type, full, source.load_features(source.blocks()))
        vectors = self.embedding[node_type]
        if not vectors.size:
            raise AgheError(f'"{self.composition}" has nothing for {node_type} nodes. Choose another composition.')
        return Problem(source.graph, node_type, vectors)


@dataclass
class Experiment:
    """One node type's labels under one set of folds, which `seed` draws."""

    source: EmbeddedGraph
    node_type: str
    protocol: FoldProtocol
    seed: int

    @cached_property
    def folds(self) -> list[Fold]:
        nodes = self.source.graph.nodes[self.node_type]
        if self.sample:
            nodes = sampled(nodes, self.sample, self.seed)
        return self.protocol.split(nodes, self.seed)

    @property
    def sample(self) -> int | None:
        """How many labelled nodes take part, where folds are drawn from fewer than all."""
        limit = self.source.recipe.evaluate.max_nodes
        is_drawn = isinstance(self.protocol, CrossValidation | HoldOut)
        return limit if is_drawn and self.source.outline.nodes[self.node_type].labelled > limit else None

    @property
    def labels(self) -> Labels:
        return Problem(self.source.graph, self.node_type).labels

    def inputs(self) -> list[Any]:
        """All that the labels and folds depend on."""
        outline = self.source.outline.nodes[self.node_type]
        return [self.node_type, outline.targets, outline.classes, self.protocol.key(), self.seed, self.sample]

    def run(self, method: Method) -> Result:
        """The predictions for each fold's test nodes, end to end. `load_predictions` reads them."""

        def compute(folder: Path) -> FitFacts:
            predictions, facts = self._predict(method)
            if self.sample:
                note = f"The folds are drawn from a sample of {self.sample:,} labelled nodes (evaluate.max_nodes)."
                facts["notes"] = list(dict.fromkeys([*facts.get("notes", []), note]))
            np.save(folder / "labels.npy", predictions.labels)
            np.save(folder / "probabilities.npy", predictions.probabilities)
            return facts

        return self.source.cached(PREDICTIONS, [self.inputs(), method.inputs()], compute)

    def by_node(self, result: Result) -> Predictions:
        """In the nodes' order, where each node is in one fold's test part."""
        by_fold = load_predictions(result)
        order = np.argsort(np.concatenate([fold.test for fold in self.folds]))
        return Predictions(by_fold.labels[order], by_fold.probabilities[order])

    def _predict(self, method: Method) -> tuple[Predictions, FitFacts]:
        if method.classifier == "majority":
            guesses = [majority(self.labels, fold) for fold in self.folds]
            return Predictions.joined(guesses), FitFacts(method="the commonest class of the training nodes")
        if method.classifier == "ensemble":
            members = [self.run(replace(method, classifier=member)) for member in ENSEMBLE]
            facts = FitFacts(method=f"soft vote of {' and '.join(ENSEMBLE)}", notes=members[0].info.get("notes", []))
            return soft_vote([load_predictions(member) for member in members]), facts
        from aghe.classify.tuning import tuned

        problem = method.problem(self.node_type)
        fit = tuned if method.tune else classify.classify
        log.info("Fitting %(classifier)s on %(composition)s, %(protocol)s", method.name | {"protocol": self.protocol})
        parts, facts = fit(method.classifier, problem, self.folds, method.source.recipe, method.source.runtime)
        return Predictions.joined(parts), facts


def load_predictions(result: Result) -> Predictions:
    labels = np.load(result.folder / "labels.npy", mmap_mode="r")
    probabilities = np.load(result.folder / "probabilities.npy", mmap_mode="r")
    return Predictions(labels, probabilities)


def labelled_types(source: EmbeddedGraph) -> list[str]:
    """The node types that have a label. There must be one, and each needs two classes."""
    types = {name: outline.classes for name, outline in source.outline.nodes.items() if outline.classes}
    if not types:
        raise AgheError('No node type has a label. Name its column in the recipe, as label = "...".')
    for name, classes in types.items():
        if len(classes) < 2:
            only = next(iter(classes))
            raise AgheError(f'Every labelled {name} has the class "{only}": there is nothing to tell apart.')
    return list(types)


def fused_embedding(source: EmbeddedGraph) -> Embedding:
    """SeHGNN's fused vectors, for the labelled types. They have seen the labels, and are part of no space."""
    method = Method(source, "sehgnn")
    types = labelled_types(source)

    def compute(folder: Path) -> dict[str, Any]:
        for name in types:
            vectors = classify.fused_vectors(method.problem(name), source.recipe, source.runtime)
            MaskedMatrix(vectors, np.ones(len(vectors), bool)).save(folder / name)
        return {"dims": dict.fromkeys(types, source.recipe.sehgnn.width), "encoders": {}, "saw_labels": True}

    targets = {name: source.outline.nodes[name].targets for name in types}
    result = source.cached(FUSED_VECTORS, [targets, method.inputs()], compute)
    return Embedding(FUSED, result, space=result.key)

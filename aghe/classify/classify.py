"""Stage 4: one classifier over many folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.classify.folds import Fold, with_validation
from aghe.classify.predictions import Predictions
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Graph, Labels, Nodes
from aghe.recipe.recipe import Recipe

if TYPE_CHECKING:
    from aghe.classify.sehgnn.inputs import Inputs

EARLY_STOPPING_SHARE = 0.2


@dataclass(frozen=True)
class Problem:
    """Every classifier reads `vectors`. SeHGNN also reads the graph, and each type's encoded features."""

    graph: Graph
    node_type: str
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    spaces: dict[str, dict[str, MaskedMatrix]] = field(default_factory=dict)

    @property
    def nodes(self) -> Nodes:
        return self.graph.nodes[self.node_type]

    @property
    def labels(self) -> Labels:
        assert self.nodes.labels
        return self.nodes.labels


def classify(
    classifier: Any, problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime
) -> tuple[list[Predictions], dict[str, Any]]:
    """The predictions for each fold's test nodes, and facts about how they were made.

    `classifier` is a name, or a scikit-learn estimator.
    """
    facts: dict[str, Any] = {}
    parts = []
    with runtime.progress(classifier if isinstance(classifier, str) else "classifier", len(folds), "folds") as bar:
        for part in _by_fold(classifier, problem, folds, recipe, runtime, facts):
            parts.append(part)
            bar.update()
    return parts, facts


def _by_fold(
    classifier: Any, problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime, facts: dict[str, Any]
) -> Iterator[Predictions]:
    vectors, labels = problem.vectors, problem.labels
    if not isinstance(classifier, str):
        facts["method"] = repr(classifier)
        return (_estimate(classifier, vectors, labels, fold) for fold in folds)
    if classifier == "sehgnn":
        return _sehgnn(problem, folds, recipe, runtime, facts)
    if classifier == "xgboost":
        from aghe.classify.boosting import boosted_trees

        facts["method"] = "gradient-boosted trees"
        return boosted_trees(vectors, labels, folds, recipe.xgboost, recipe.seed, runtime)
    if labels.known.sum() <= recipe.svm.exact_rows:
        from aghe.classify.svm import svm

        facts["method"] = "RBF SVM"
        return svm(vectors, labels, folds, recipe.svm, runtime.threads)
    from aghe.classify.nystrom import nystrom_svm

    facts["method"] = "least-squares SVM on Nyström features"
    facts["notes"] = [f"With more than {recipe.svm.exact_rows:,} labelled nodes, svm is a {facts['method']}."]
    return nystrom_svm(vectors, labels, folds, recipe.svm, recipe.seed)


def _estimate(estimator: Any, vectors: np.ndarray, labels: Labels, fold: Fold) -> Predictions:
    from sklearn.base import clone

    fitted = clone(estimator).fit(vectors[fold.train], labels.values[fold.train])
    said = Labels(labels.classes, np.asarray(fitted.predict(vectors[fold.test])).astype(labels.values.dtype))
    return Predictions(said.values, said.one_hot(slice(None)))


def _sehgnn_inputs(problem: Problem, recipe: Recipe, runtime: Runtime) -> "Inputs":
    from aghe.classify.sehgnn.inputs import Inputs, with_self_loops

    runtime.limit_numba_threads()
    fused = problem.vectors if problem.vectors.size else None
    return Inputs(
        with_self_loops(problem.graph), problem.node_type, problem.spaces, recipe.sehgnn, recipe.seed, [], fused
    )


def _sehgnn(
    problem: Problem, folds: Sequence[Fold], recipe: Recipe, runtime: Runtime, facts: dict[str, Any]
) -> Iterator[Predictions]:
    from aghe.classify.sehgnn.training import fit_fold

    inputs, details = _sehgnn_inputs(problem, recipe, runtime), []
    for fold in folds:
        predictions, found, _ = fit_fold(
            inputs, problem.labels, with_validation(problem.nodes, fold, EARLY_STOPPING_SHARE), runtime
        )
        details.append(found)
        yield predictions
    metapaths = [
        {"metapath": name}
        | {key: float(np.mean([found["metapaths"][name][key] for found in details])) for key in weights}
        for name, weights in details[0]["metapaths"].items()
    ]
    facts |= {key: [found[key] for found in details] for key in ("validation_micro_f1", "epochs")}
    facts |= {
        "method": "SeHGNN",
        "notes": inputs.notes,
        "metapaths": sorted(metapaths, key=lambda row: -row["loss_without"]),
    }


def fused_vectors(problem: Problem, recipe: Recipe, runtime: Runtime) -> np.ndarray:
    """SeHGNN's vector of each node before its head, from a fit on all labelled nodes."""
    from aghe.classify.sehgnn.training import fit_fold

    inputs = _sehgnn_inputs(problem, recipe, runtime)
    labelled = np.flatnonzero(problem.labels.known)
    fold = with_validation(problem.nodes, Fold(labelled, labelled[:1]), EARLY_STOPPING_SHARE)
    return fit_fold(inputs, problem.labels, fold, runtime)[2].outputs(np.arange(len(problem.nodes)), which=1).numpy()

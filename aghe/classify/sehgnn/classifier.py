"""The `sehgnn` classifier."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from aghe.classify.folds import Fold, with_validation
from aghe.classify.predictions import Predictions
from aghe.classify.problem import Classifier, MetapathImportance, Problem
from aghe.classify.sehgnn.inputs import Inputs, with_self_loops
from aghe.classify.sehgnn.stages import FittedFold, fit_fold

EARLY_STOPPING_SHARE = 0.2


class Sehgnn(Classifier):
    tuning_factors: ClassVar = {"width": (1, 2), "learning_rate": (1, 0.4)}

    def predict(self, problem: Problem, folds: Sequence[Fold]) -> Iterator[Predictions]:
        inputs = self._inputs(problem)
        validation_scores = []
        epochs = []
        importances = []
        for fold in folds:
            fitted = self._fit(inputs, problem, fold)
            validation_scores.append(fitted.validation_micro_f1)
            epochs.append(fitted.model.epochs)
            importances.append(fitted.metapaths)
            yield fitted.predictions
        self.facts = {
            "validation_micro_f1": validation_scores,
            "epochs": epochs,
            "method": "SeHGNN",
            "notes": inputs.notes,
            "metapaths": _mean_importances(importances),
        }

    def fused_vectors(self, problem: Problem) -> np.ndarray:
        """Each node's vector before the network's head, (nodes, sehgnn.width), from a fit on all labelled nodes."""
        labelled = np.flatnonzero(problem.labels.known)
        fold = Fold(train=labelled, test=labelled[:1])  # A fold needs a test node. Its prediction is not used.
        fitted = self._fit(self._inputs(problem), problem, fold)
        return fitted.model.output("fused", np.arange(len(problem.nodes))).numpy()

    def _inputs(self, problem: Problem) -> Inputs:
        self.runtime.limit_numba_threads()
        return Inputs(
            graph=with_self_loops(problem.graph),
            node_type=problem.node_type,
            feature_blocks=problem.feature_blocks,
            settings=self.recipe.sehgnn,
            seed=self.recipe.seed,
            full_vectors=problem.vectors if problem.vectors.size else None,
        )

    def _fit(self, inputs: Inputs, problem: Problem, fold: Fold) -> FittedFold:
        fold = with_validation(problem.nodes, fold, EARLY_STOPPING_SHARE)
        return fit_fold(inputs, problem.labels, fold, self.runtime)


def _mean_importances(by_fold: list[list[MetapathImportance]]) -> list[MetapathImportance]:
    """Each metapath's means over the folds, the most important first."""
    means = [
        MetapathImportance(
            metapath=rows[0]["metapath"],
            attention=float(np.mean([row["attention"] for row in rows])),
            loss_without=float(np.mean([row["loss_without"] for row in rows])),
        )
        for rows in zip(*by_fold, strict=True)
    ]
    return sorted(means, key=lambda row: -row["loss_without"])

"""XGBoost, in worker processes that never import torch: on macOS their two OpenMP runtimes can crash together."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import ClassVar

import numpy as np

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.problem import Classifier, Problem
from aghe.compute.runtime import Runtime, gpu_for
from aghe.errors import AgheError
from aghe.graph.graph import Labels
from aghe.recipe.settings import XgboostSettings

MIN_COLUMNS = 16  # That each tree chooses from, however narrow the vectors.

Parameters = dict[str, str | float]  # As `xgboost.train` takes them.


class BoostedTrees(Classifier):
    tuning_factors: ClassVar = {"depth": (1, 0.5), "rounds": (1, 2)}

    def predict(self, problem: Problem, folds: Sequence[Fold]) -> Iterator[Predictions]:
        self.facts["method"] = "gradient-boosted trees"
        recipe = self.recipe
        return boosted_trees(problem.vectors, problem.labels, folds, recipe.xgboost, recipe.seed, self.runtime)


def boosted_trees(
    vectors: np.ndarray, labels: Labels, folds: Sequence[Fold], settings: XgboostSettings, seed: int, runtime: Runtime
) -> Iterator[Predictions]:
    """Each fold's predictions in turn, from `vectors` (nodes, width). Several folds are fitted at a time."""
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    from joblib.externals.loky import ProcessPoolExecutor

    # On few rows a GPU spends its time launching kernels, and a fold on each core is faster.
    on_gpu = gpu_for(len(folds[0].train) * vectors.shape[1] * settings.rounds) is not None
    workers = 1 if on_gpu else min(runtime.threads, len(folds))
    parameters = _parameters(labels, vectors.shape[1], settings)
    parameters["device"] = "cuda" if on_gpu else "cpu"
    parameters["nthread"] = runtime.threads // workers

    pool = ProcessPoolExecutor(workers)
    running: deque[Future[np.ndarray]] = deque()
    try:
        for fold in folds:
            seeded = parameters | {"seed": seed + fold.seed}
            data = (vectors[fold.train], labels.values[fold.train], vectors[fold.test])
            running.append(pool.submit(_fit_and_predict, seeded, settings.rounds, *data))
            # Each waiting fold holds a copy of its vectors, so only one waits.
            if len(running) > workers:
                yield Predictions.likeliest(running.popleft().result(), labels.multilabel)
        while running:
            yield Predictions.likeliest(running.popleft().result(), labels.multilabel)
    finally:
        pool.shutdown(kill_workers=bool(running))


def _parameters(labels: Labels, width: int, settings: XgboostSettings) -> Parameters:
    parameters: Parameters = {
        "tree_method": "hist",
        "max_depth": settings.depth,
        "max_bin": settings.bins,
        "learning_rate": settings.learning_rate,
        "colsample_bytree": max(settings.column_share, min(1, MIN_COLUMNS / width)),
        "subsample": 0.8,
    }
    if labels.multilabel:
        parameters["objective"] = "binary:logistic"
    else:
        parameters["objective"] = "multi:softprob"
        parameters["num_class"] = len(labels.classes)
    return parameters


def _fit_and_predict(
    parameters: Parameters, rounds: int, train: np.ndarray, labels: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Runs in a worker. Returns the probabilities, (test rows, classes)."""
    try:
        import xgboost
    except (ImportError, OSError, ValueError) as error:
        raise AgheError(f"XGBoost cannot be loaded. On macOS it needs `brew install libomp`. {error!s:.200}") from None
    data = xgboost.QuantileDMatrix(
        train, labels.astype(np.float32), max_bin=int(parameters["max_bin"]), nthread=int(parameters["nthread"])
    )
    try:
        model = xgboost.train(parameters, data, rounds)
    except xgboost.core.XGBoostError:
        # It has no batch to lower when a GPU is full, and its CPU-only builds have no GPU code.
        if parameters["device"] == "cpu":
            raise
        return _fit_and_predict(parameters | {"device": "cpu"}, rounds, train, labels, test)
    model.set_param({"device": "cpu"})
    return model.inplace_predict(test).reshape(len(test), -1)

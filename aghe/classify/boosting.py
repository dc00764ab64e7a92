"""XGBoost, in worker processes that never import torch: on macOS their two OpenMP runtimes can crash together."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.compute.runtime import Runtime, gpu_for
from aghe.errors import AgheError
from aghe.graph.graph import Labels
from aghe.recipe.settings import XgboostSettings

MIN_COLUMNS = 16  # That each tree chooses from, however narrow the vectors.


def boosted_trees(
    features: np.ndarray, labels: Labels, folds: Sequence[Fold], settings: XgboostSettings, seed: int, runtime: Runtime
) -> Iterator[Predictions]:
    # Unlike multiprocessing, loky does not run the user's script again in each worker.
    from joblib.externals.loky import ProcessPoolExecutor

    # On few rows a GPU spends its time launching kernels, and a fold on each core is faster.
    on_gpu = gpu_for(len(folds[0].train) * features.shape[1] * settings.rounds) is not None
    workers = 1 if on_gpu else min(runtime.threads, len(folds))
    task = {"objective": "multi:softprob", "num_class": len(labels.classes)}
    parameters = ({"objective": "binary:logistic"} if labels.multilabel else task) | {
        "tree_method": "hist",
        "device": "cuda" if on_gpu else "cpu",
        "max_depth": settings.depth,
        "max_bin": settings.bins,
        "learning_rate": settings.learning_rate,
        "colsample_bytree": max(settings.column_share, min(1, MIN_COLUMNS / features.shape[1])),
        "subsample": 0.8,
        "nthread": runtime.threads // workers,
    }
    pool = ProcessPoolExecutor(workers)
    running: deque[Any] = deque()
    try:
        for number, fold in enumerate(folds, start=1):
            data = (features[fold.train], labels.values[fold.train], features[fold.test])
            running.append(pool.submit(_chances, parameters | {"seed": seed + fold.seed}, settings.rounds, *data))
            while len(running) > (workers if number < len(folds) else 0):
                yield Predictions.likeliest(running.popleft().result(), labels.multilabel)
    finally:
        pool.shutdown(kill_workers=bool(running))


def _chances(
    parameters: dict[str, Any], rounds: int, train: np.ndarray, values: np.ndarray, test: np.ndarray
) -> np.ndarray:
    try:
        import xgboost
    except (ImportError, OSError, ValueError) as error:
        raise AgheError(f"XGBoost cannot be loaded. On macOS it needs `brew install libomp`. {error!s:.200}") from None
    data = xgboost.QuantileDMatrix(
        train, values.astype(np.float32), max_bin=parameters["max_bin"], nthread=parameters["nthread"]
    )
    try:
        model = xgboost.train(parameters, data, rounds)
    except xgboost.core.XGBoostError:
        # It has no batch to lower when a GPU is full, and its CPU-only builds have no GPU code.
        if parameters["device"] == "cpu":
            raise
        return _chances(parameters | {"device": "cpu"}, rounds, train, values, test)
    model.set_param({"device": "cpu"})
    return model.inplace_predict(test).reshape(len(test), -1)

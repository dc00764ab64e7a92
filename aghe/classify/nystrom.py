"""The SVM's stand-in for more nodes than a kernel matrix can hold: least squares on Nyström features."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, log_softmax, softmax

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.classify.svm import SHARPNESS, kernel_width
from aghe.compute.linalg import rbf, sample_rows
from aghe.graph.graph import Labels
from aghe.recipe.settings import SvmSettings

LANDMARKS = 1024
MAX_TRAINING_ROWS = 200_000
ROWS_AT_ONCE = 8192


def nystrom_svm(
    features: np.ndarray, labels: Labels, folds: Sequence[Fold], settings: SvmSettings, seed: int
) -> Iterator[Predictions]:
    gamma = kernel_width(features, settings)
    landmarks = features[sample_rows(len(features), seed, LANDMARKS)]
    precise = landmarks.astype(np.float64)
    penalty = np.pad(rbf(precise, precise, gamma) / settings.c, (0, 1))
    penalty += 1e-3 * np.eye(len(penalty))

    def chunks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = rows[start : start + ROWS_AT_ONCE]
            yield part, np.pad(rbf(features[part], landmarks, gamma), [(0, 0), (0, 1)], constant_values=1)

    def normal_equations(rows: np.ndarray) -> np.ndarray:
        total = np.zeros((len(penalty), len(penalty) + len(labels.classes)))
        for part, basis in chunks(rows):
            basis = basis.astype(np.float64)
            total += np.hstack([basis.T @ basis, basis.T @ (2 * labels.one_hot(part) - 1)])
        return total

    trainable = np.zeros(len(features), bool)
    for fold in folds:
        trainable[fold.train] = True
    pool = np.flatnonzero(trainable)
    pool = pool[sample_rows(len(pool), seed, MAX_TRAINING_ROWS)]
    # The equations are sums over rows, so a fold only takes away the few that it leaves out.
    whole = normal_equations(pool)
    for fold in folds:
        used = np.isin(pool, fold.train)
        equations = whole - normal_equations(pool[~used])
        weights = np.linalg.solve(equations[:, : len(penalty)] + penalty, equations[:, len(penalty) :])
        margins = np.concatenate([basis @ weights for _, basis in chunks(fold.test)])
        if labels.multilabel:
            yield Predictions.likeliest(expit(3 * margins), multilabel=True)
            continue
        # With far more rows than landmarks, the training rows' margins are a fair guide to the slope.
        rows, basis = next(chunks(pool[used][sample_rows(int(used.sum()), seed, 2000)]))
        seen, truth = basis @ weights, (np.arange(len(rows)), labels.values[rows])
        slope = SHARPNESS[np.argmax([log_softmax(slope * seen, axis=1)[truth].sum() for slope in SHARPNESS])]
        yield Predictions.likeliest(softmax(slope * margins, axis=1), multilabel=False)

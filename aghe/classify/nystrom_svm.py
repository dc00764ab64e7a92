"""The SVM's stand-in for more nodes than a kernel matrix can hold: least squares on Nyström features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, softmax

from aghe.classify.calibration import best_slope
from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions
from aghe.compute.linalg import sample_rows
from aghe.compute.nystrom import NystromBasis
from aghe.graph.graph import Labels

LANDMARKS = 1024
MAX_TRAINING_ROWS = 200_000
ROWS_AT_ONCE = 8192
CALIBRATION_ROWS = 2000
MULTILABEL_SLOPE = 3
JITTER = 1e-3  # Keeps the equations solvable where landmarks coincide.


def nystrom_svm(
    vectors: np.ndarray, labels: Labels, folds: Sequence[Fold], c: float, gamma: float, seed: int
) -> Iterator[Predictions]:
    """Each fold's predictions in turn. The arguments are those of `exact_svm`; `seed` draws the landmarks."""
    model = _LeastSquares(NystromBasis.fit(vectors, LANDMARKS, gamma, seed), vectors, labels)
    penalty = np.pad(model.basis.gram() / c, (0, 1))  # The last row and column are the intercept's.
    penalty += JITTER * np.eye(len(penalty))

    pool = _training_rows(folds, len(vectors), seed)
    # The equations are sums over rows, so a fold only takes away the few that it leaves out.
    pool_products, pool_targets = model.normal_equations(pool)
    for fold in folds:
        trains = np.isin(pool, fold.train)
        products, targets = model.normal_equations(pool[~trains])
        weights = np.linalg.solve(pool_products - products + penalty, pool_targets - targets)
        margins = model.margins(fold.test, weights)
        if labels.multilabel:
            probabilities = expit(MULTILABEL_SLOPE * margins)
        else:
            probabilities = softmax(model.slope(pool[trains], weights, seed) * margins, axis=1)
        yield Predictions.likeliest(probabilities, labels.multilabel)


def _training_rows(folds: Sequence[Fold], count: int, seed: int) -> np.ndarray:
    """The rows that train in any fold, or a sample of them."""
    trains = np.zeros(count, bool)
    for fold in folds:
        trains[fold.train] = True
    rows = np.flatnonzero(trains)
    return rows[sample_rows(len(rows), seed, MAX_TRAINING_ROWS)]


@dataclass(frozen=True)
class _LeastSquares:
    """Regression onto +1 and -1 for each class. A node's features are its Nyström features and a constant 1."""

    basis: NystromBasis
    vectors: np.ndarray
    labels: Labels

    def normal_equations(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """X'X, (features, features), and X'Y, (features, classes)."""
        width = len(self.basis.landmarks) + 1
        products = np.zeros((width, width))
        targets = np.zeros((width, len(self.labels.classes)))
        for batch in _batches(rows):
            features = self._features(batch).astype(np.float64)
            products += features.T @ features
            targets += features.T @ (2 * self.labels.one_hot(batch) - 1)
        return products, targets

    def margins(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(rows, classes), from `weights` (features, classes)."""
        return np.concatenate([self._features(batch) @ weights for batch in _batches(rows)])

    def slope(self, train: np.ndarray, weights: np.ndarray, seed: int) -> float:
        """With far more rows than landmarks, the training rows' own margins are a fair guide to the slope."""
        rows = train[sample_rows(len(train), seed, CALIBRATION_ROWS)]
        margins = self.margins(rows, weights)
        truth = (np.arange(len(rows)), self.labels.values[rows])
        return best_slope(lambda slope: log_softmax(slope * margins, axis=1)[truth].sum())

    def _features(self, rows: np.ndarray) -> np.ndarray:
        return np.pad(self.basis.transform(self.vectors[rows]), [(0, 0), (0, 1)], constant_values=1)


def _batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), ROWS_AT_ONCE):
        yield rows[start : start + ROWS_AT_ONCE]

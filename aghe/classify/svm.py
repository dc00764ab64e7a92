"""An RBF support vector machine whose folds all share one kernel matrix."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import sklearn
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.svm import SVC

from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions, majority
from aghe.compute.linalg import centre_and_scale, rbf, sample_rows
from aghe.compute.memory import check_memory
from aghe.graph.graph import Labels
from aghe.recipe.settings import SvmSettings

CALIBRATION_ROWS = 600
SHARPNESS = np.geomspace(0.25, 8, 16)
KERNEL_BYTES = 1.5e9  # For the folds' copies of the kernel matrix that are in use at one time.
TEST_ROWS_AT_ONCE = 4096

Margins = Callable[[np.ndarray], np.ndarray]


def kernel_width(features: np.ndarray, settings: SvmSettings) -> float:
    """`svm.gamma` over the total variance. It is taken from all nodes and no label, so folds can share it."""
    return settings.gamma * centre_and_scale(features[sample_rows(len(features), 0)])[1] ** 2


def svm(
    features: np.ndarray, labels: Labels, folds: Sequence[Fold], settings: SvmSettings, threads: int
) -> Iterator[Predictions]:
    rows = np.unique(np.concatenate([fold.train for fold in folds]))
    check_memory("The SVM's kernel matrix", 16 * len(rows) ** 2, "Lower svm.exact_rows.")
    machine = _Machine(features, labels, rows, settings)
    # libsvm lets go of the interpreter lock, so threads can share the matrix.
    pool = ThreadPoolExecutor(int(np.clip(KERNEL_BYTES // machine.gram.nbytes, 1, threads)))
    try:
        yield from pool.map(machine.predict, folds)
    finally:
        pool.shutdown(cancel_futures=True)


class _Machine:
    def __init__(self, features: np.ndarray, labels: Labels, rows: np.ndarray, settings: SvmSettings) -> None:
        self.features, self.labels, self.c = features, labels, settings.c
        self.gamma = kernel_width(features, settings)
        self.place = np.full(len(features), -1)
        self.place[rows] = np.arange(len(rows))
        known = features[rows].astype(np.float64)
        self.gram = rbf(known, known, self.gamma)

    def kernel(self, rows: np.ndarray, train: np.ndarray) -> np.ndarray:
        if (self.place[rows] < 0).any():
            return rbf(self.features[rows].astype(np.float64), self.features[train].astype(np.float64), self.gamma)
        kernel, columns = np.empty((len(rows), len(train))), self.place[train]
        for start in range(0, len(rows), 32):
            self.gram[self.place[rows[start : start + 32]]].take(columns, 1, kernel[start : start + 32], "clip")
        return kernel

    def predict(self, fold: Fold) -> Predictions:
        classes = np.unique(self.labels.values[fold.train])
        if not self.labels.multilabel and len(classes) == 1:
            return majority(self.labels, fold)
        margins, sharpness = self._fit(fold.train)(fold.test), self._sharpness(fold.train)
        if self.labels.multilabel:
            return Predictions.likeliest(expit(sharpness * margins), multilabel=True)
        probabilities = np.zeros((len(fold.test), len(self.labels.classes)), np.float32)
        probabilities[:, classes] = softmax(
            _by_class(margins, len(classes), lambda m: log_expit(sharpness * m)), axis=1
        )
        return Predictions(classes[_by_class(margins, len(classes), lambda m: m > 0).argmax(axis=1)], probabilities)

    def _fit(self, train: np.ndarray) -> Margins:
        """A margin for each pair of classes, or for multi-label each class, positive for the first."""
        kernel, values = self.kernel(train, train), self.labels.values[train]
        targets = list(values.T) if self.labels.multilabel else [values]
        with sklearn.config_context(assume_finite=True):
            models = [
                SVC(C=self.c, kernel="precomputed", decision_function_shape="ovo", random_state=0).fit(kernel, target)
                if target.min() < target.max()
                else None
                for target in targets
            ]
        # With two classes scikit-learn's margin is positive for the second.
        sign = -1 if not self.labels.multilabel and len(np.unique(values)) == 2 else 1

        def margins(rows: np.ndarray) -> np.ndarray:
            against = self.kernel(rows, train)
            return sign * np.column_stack(
                [
                    model.decision_function(against) if model else np.full(len(rows), 2.0 * target[0] - 1)
                    for model, target in zip(models, targets, strict=True)
                ]
            )

        return lambda rows: np.concatenate(
            [margins(part) for part in np.array_split(rows, -(-len(rows) // TEST_ROWS_AT_ONCE))]
        )

    def _sharpness(self, train: np.ndarray) -> float:
        """The slope that turns margins into probabilities, fitted on a small split of the training nodes."""
        rows = np.random.default_rng(0).permutation(train)[: 2 * CALIBRATION_ROWS]
        inner, held, values = rows[::2], rows[1::2], self.labels.values
        classes = np.unique(values[inner])
        held = held if self.labels.multilabel else held[np.isin(values[held], classes)]
        if len(held) < 20 or len(classes) < 2:
            return 2.0
        margins = self._fit(inner)(held)

        def likelihood(slope: float) -> float:
            if self.labels.multilabel:
                return log_expit(slope * np.where(values[held], margins, -margins)).sum()
            scores = log_softmax(_by_class(margins, len(classes), lambda m: log_expit(slope * m)), axis=1)
            return scores[np.arange(len(held)), classes.searchsorted(values[held])].sum()

        return float(max(SHARPNESS, key=likelihood))


def _by_class(margins: np.ndarray, classes: int, gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each class, the sum of what it gains from its pairs."""
    first, second = np.array(list(combinations(range(classes), 2))).T
    totals = np.zeros((classes, len(margins)))
    np.add.at(totals, first, gain(margins).T)
    np.add.at(totals, second, gain(-margins).T)
    return totals.T

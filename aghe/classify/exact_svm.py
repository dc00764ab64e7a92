"""An RBF support vector machine whose folds all share one kernel matrix."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sklearn
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.svm import SVC

from aghe.classify.calibration import best_slope
from aghe.classify.folds import Fold
from aghe.classify.predictions import Predictions, majority
from aghe.compute.linalg import rbf
from aghe.compute.memory import check_memory
from aghe.graph.graph import Labels

CALIBRATION_ROWS = 600  # To fit on, and as many again to judge the slope.
MIN_CALIBRATION_ROWS = 20
DEFAULT_SLOPE = 2.0
KERNEL_BYTES = 1.5e9  # For the folds' copies of the kernel matrix that are in use at one time.
TEST_ROWS_AT_ONCE = 4096
COPIED_ROWS_AT_ONCE = 32  # Few enough to stay in the processor's cache while their columns are picked.


def exact_svm(
    vectors: np.ndarray, labels: Labels, folds: Sequence[Fold], c: float, gamma: float, threads: int
) -> Iterator[Predictions]:
    """Each fold's predictions in turn.

    Args:
        vectors: (nodes, width).
        c: The penalty on margin violations.
        gamma: The kernel is exp(-gamma * squared distance).
        threads: The most folds to fit at a time.
    """
    rows = np.unique(np.concatenate([fold.train for fold in folds]))
    check_memory("The SVM's kernel matrix", 16 * len(rows) ** 2, "Lower svm.exact_rows.")
    kernel = _SharedKernel(vectors, rows, gamma)
    # libsvm lets go of the interpreter lock, so threads can share the matrix.
    pool = ThreadPoolExecutor(int(np.clip(KERNEL_BYTES // kernel.gram.nbytes, 1, threads)))
    try:
        yield from pool.map(_FoldFitter(kernel, labels, c).predict, folds)
    finally:
        pool.shutdown(cancel_futures=True)


class _SharedKernel:
    """The kernel among the `rows` that train in any fold, computed once."""

    def __init__(self, vectors: np.ndarray, rows: np.ndarray, gamma: float) -> None:
        self._vectors = vectors
        self._gamma = gamma
        self._position = np.full(len(vectors), -1)
        self._position[rows] = np.arange(len(rows))
        precise = vectors[rows].astype(np.float64)
        self.gram = rbf(precise, precise, gamma)

    def between(self, rows: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The kernel between any nodes and some training nodes, (rows, train)."""
        if (self._position[rows] < 0).any():
            return rbf(self._vectors[rows].astype(np.float64), self._vectors[train].astype(np.float64), self._gamma)
        kernel = np.empty((len(rows), len(train)))
        columns = self._position[train]
        for start in range(0, len(rows), COPIED_ROWS_AT_ONCE):
            span = slice(start, start + COPIED_ROWS_AT_ONCE)
            # Unlike the default mode, "clip" writes to `out` without a buffer.
            self.gram[self._position[rows[span]]].take(columns, axis=1, out=kernel[span], mode="clip")
        return kernel


@dataclass(frozen=True)
class _FoldFitter:
    kernel: _SharedKernel
    labels: Labels
    c: float

    def predict(self, fold: Fold) -> Predictions:
        if self.labels.multilabel:
            margins = self._margins(fold.train, fold.test)
            return Predictions.likeliest(expit(self._slope(fold.train) * margins), multilabel=True)

        classes = np.unique(self.labels.values[fold.train])
        if len(classes) == 1:
            return majority(self.labels, fold)
        margins = self._margins(fold.train, fold.test)
        votes = _sum_by_class(margins > 0, margins < 0, len(classes))
        probabilities = np.zeros((len(fold.test), len(self.labels.classes)), np.float32)
        probabilities[:, classes] = softmax(_class_logits(margins, self._slope(fold.train), len(classes)), axis=1)
        return Predictions(classes[votes.argmax(axis=1)], probabilities)

    def _margins(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Fit on `train`, and give `test` a margin for each pair of classes, positive for the first of the pair.

        For multi-label there is a margin for each class, positive for having it.
        """
        values = self.labels.values[train]
        targets = list(values.T) if self.labels.multilabel else [values]
        models = self._fit(train, targets)

        batches = []
        for rows in np.array_split(test, -(-len(test) // TEST_ROWS_AT_ONCE)):
            kernel = self.kernel.between(rows, train)
            batches.append(np.column_stack([model.decision_function(kernel) for model in models]))
        margins = np.concatenate(batches)

        # With two classes scikit-learn's margin is positive for the second.
        is_binary = not self.labels.multilabel and len(np.unique(values)) == 2
        return -margins if is_binary else margins

    def _fit(self, train: np.ndarray, targets: list[np.ndarray]) -> list["SVC | _Constant"]:
        kernel = self.kernel.between(train, train)
        models: list[SVC | _Constant] = []
        with sklearn.config_context(assume_finite=True):
            for target in targets:
                if target.min() == target.max():
                    models.append(_Constant(margin=1.0 if target[0] else -1.0))
                else:
                    model = SVC(C=self.c, kernel="precomputed", decision_function_shape="ovo", random_state=0)
                    models.append(model.fit(kernel, target))
        return models

    def _slope(self, train: np.ndarray) -> float:
        """The slope that turns margins into probabilities, fitted on a small split of the training nodes."""
        values = self.labels.values
        rows = np.random.default_rng(0).permutation(train)[: 2 * CALIBRATION_ROWS]
        inner = rows[::2]
        held_out = rows[1::2]
        classes = np.unique(values[inner])
        if not self.labels.multilabel:
            held_out = held_out[np.isin(values[held_out], classes)]
        if len(held_out) < MIN_CALIBRATION_ROWS or len(classes) < 2:
            return DEFAULT_SLOPE

        margins = self._margins(inner, held_out)
        if self.labels.multilabel:
            towards_truth = np.where(values[held_out], margins, -margins)
            return best_slope(lambda slope: log_expit(slope * towards_truth).sum())
        truth = (np.arange(len(held_out)), classes.searchsorted(values[held_out]))
        return best_slope(lambda slope: log_softmax(_class_logits(margins, slope, len(classes)), axis=1)[truth].sum())


@dataclass(frozen=True)
class _Constant:
    """Stands in for an SVM where all the training nodes have a label, or none has."""

    margin: float

    def decision_function(self, kernel: np.ndarray) -> np.ndarray:
        return np.full(len(kernel), self.margin)


def _class_logits(margins: np.ndarray, slope: float, classes: int) -> np.ndarray:
    """The log probability that a class wins all its pairs, (rows, classes)."""
    return _sum_by_class(log_expit(slope * margins), log_expit(slope * -margins), classes)


def _sum_by_class(to_first: np.ndarray, to_second: np.ndarray, classes: int) -> np.ndarray:
    """From what each pair gives its first and second class, both (rows, pairs), to each class's sum."""
    first, second = np.array(list(combinations(range(classes), 2))).T
    totals = np.zeros((classes, len(to_first)))
    np.add.at(totals, first, to_first.T)
    np.add.at(totals, second, to_second.T)
    return totals.T

"""Intervals, and paired tests of whether one result is better than another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

SIGNIFICANCE = 0.05
CORRECTED = "paired t-test over folds, corrected for their overlap (Nadeau and Bengio)"
OVER_NODES = "paired t-test over test nodes"
NORMAL = "The fold scores are consistent with a normal distribution, so their mean and deviation sum them up fairly."
NOT_NORMAL = "The fold scores do not look normally distributed, so read them as well as their mean and deviation."


class PairedTest(TypedDict):
    """Whether a mean `difference` between two results is more than chance."""

    difference: float
    interval: list[float] | None  # Widened as p is corrected, so that it leaves out 0 just when `significant`.
    p: float
    p_holm: float  # Allows for the number of tests made together.
    significant: bool
    test: str


class Normality(TypedDict):
    """The Shapiro-Wilk test of the folds' scores. `normality` is its verdict in words."""

    shapiro_w: float | None
    shapiro_p: float | None
    looks_normal: bool | None
    normality: str


@dataclass(frozen=True)
class Sample:
    """Values whose mean is the score. The mean's variance is theirs times 1 / n + `overlap`.

    Folds share training nodes, so their scores are not independent: `overlap` is then test size over training size.
    """

    values: np.ndarray
    overlap: float = 0

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample(self.values - other.values, self.overlap)

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def standard_error(self) -> float:
        count = len(self.values)
        if count < 2:
            return np.inf
        return float(np.sqrt(self.values.var(ddof=1) * (1 / count + self.overlap)))

    def interval(self, significance: float = SIGNIFICANCE) -> list[float] | None:
        """The lowest and highest mean, with a confidence of 1 - `significance`. One value gives no interval."""
        from scipy.special import stdtrit

        if len(self.values) < 2:
            return None
        critical_t = float(stdtrit(len(self.values) - 1, 1 - significance / 2))
        margin = self.standard_error * critical_t
        return [self.mean - margin, self.mean + margin]

    def p_value(self) -> float:
        """Two-sided, against a mean of 0."""
        from scipy.special import stdtr

        if abs(self.mean) < 1e-12 or len(self.values) < 2:
            return 1.0
        if self.standard_error == 0:
            return 0.0
        t = abs(self.mean) / self.standard_error
        return float(2 * stdtr(len(self.values) - 1, -t))


def holm(p_values: Sequence[float]) -> list[float]:
    """The `p_values` of one family of tests, in their order, corrected for their number (Holm 1979)."""
    order = np.argsort(p_values, kind="stable")
    tests_left = np.arange(len(order), 0, -1)
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * tests_left)
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()


def paired_tests(differences: Sequence[Sample]) -> list[PairedTest]:
    """A test for each of the `differences`, which are one family. Each is one result's sample less another's."""
    p_values = [difference.p_value() for difference in differences]
    return [
        PairedTest(
            difference=difference.mean,
            interval=difference.interval(SIGNIFICANCE / _holm_factor(p_value, corrected, len(differences))),
            p=p_value,
            p_holm=corrected,
            significant=corrected < SIGNIFICANCE,
            test=CORRECTED if difference.overlap else OVER_NODES,
        )
        for difference, p_value, corrected in zip(differences, p_values, holm(p_values), strict=True)
    ]


def _holm_factor(p_value: float, corrected: float, tests: int) -> float:
    """By how much Holm's method raised a p-value. Where 0 or the cap of 1 hides that, by the most that it can."""
    if p_value == 0 or corrected == 1:
        return tests
    return corrected / p_value


def normality(scores: np.ndarray) -> Normality:
    """Whether the folds' `scores` look normally distributed."""
    if len(scores) < 3:
        return _not_tested("fewer than three scores")
    if np.ptp(scores) < 1e-12:
        return _not_tested("all scores are equal")
    from scipy.stats import shapiro

    statistic, p_value = map(float, shapiro(scores))
    looks_normal = p_value >= SIGNIFICANCE
    verdict = NORMAL if looks_normal else NOT_NORMAL
    return Normality(shapiro_w=statistic, shapiro_p=p_value, looks_normal=looks_normal, normality=verdict)


def _not_tested(cause: str) -> Normality:
    return Normality(shapiro_w=None, shapiro_p=None, looks_normal=None, normality=f"Not tested: {cause}.")

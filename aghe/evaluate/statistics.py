"""Intervals, and paired tests of whether one result is better than another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

SIGNIFICANCE = 0.05
CORRECTED = "paired t-test over folds, corrected for their overlap (Nadeau and Bengio)"
OVER_NODES = "paired t-test over test nodes"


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
    def error(self) -> float:
        count = len(self.values)
        return float(np.sqrt(self.values.var(ddof=1) * (1 / count + self.overlap))) if count > 1 else np.inf

    def interval(self) -> list[float] | None:
        """With 95% confidence."""
        if len(self.values) < 2:
            return None
        reach = self.error * float(stdtrit(len(self.values) - 1, 1 - SIGNIFICANCE / 2))
        return [float(self.values.mean()) - reach, float(self.values.mean()) + reach]

    def p_value(self) -> float:
        """Two-sided, against a mean of 0."""
        size = abs(float(self.values.mean()))
        if size < 1e-12 or len(self.values) < 2:
            return 1.0
        return float(2 * stdtr(len(self.values) - 1, -size / self.error)) if self.error else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()


def paired_tests(differences: Sequence[Sample]) -> list[dict[str, Any]]:
    """One family of tests: `p_holm` allows for their number."""
    p_values = [difference.p_value() for difference in differences]
    return [
        {
            "difference": float(difference.values.mean()),
            "interval": difference.interval(),
            "p": p_value,
            "p_holm": corrected,
            "significant": corrected < SIGNIFICANCE,
            "test": CORRECTED if difference.overlap else OVER_NODES,
        }
        for difference, p_value, corrected in zip(differences, p_values, holm(p_values), strict=True)
    ]


def normality(scores: np.ndarray) -> dict[str, Any]:
    if len(scores) < 3 or np.ptp(scores) < 1e-12:
        cause = "fewer than three scores" if len(scores) < 3 else "all scores are equal"
        return {"shapiro_w": None, "shapiro_p": None, "looks_normal": None, "normality": f"Not tested: {cause}."}
    from scipy.stats import shapiro

    statistic, p_value = map(float, shapiro(scores))
    verdict = (
        "The fold scores are consistent with a normal distribution, so their mean and deviation sum them up fairly."
        if p_value >= SIGNIFICANCE
        else "The fold scores do not look normally distributed, so read them as well as their mean and deviation."
    )
    return {"shapiro_w": statistic, "shapiro_p": p_value, "looks_normal": p_value >= SIGNIFICANCE, "normality": verdict}

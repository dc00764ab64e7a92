"""Turning a classifier's margins into probabilities."""

from collections.abc import Callable

import numpy as np

SLOPES = np.geomspace(0.25, 8, 16)


def best_slope(log_likelihood: Callable[[float], float]) -> float:
    """The factor on the margins under which `log_likelihood`, that of some known labels, is highest."""
    return float(max(SLOPES, key=log_likelihood))

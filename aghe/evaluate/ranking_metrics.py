"""How good one user's ranked list is, and their ranking of the whole catalogue."""

import numpy as np


def list_metrics(listed: np.ndarray, answers: np.ndarray, k: int) -> tuple[float, float, float]:
    """NDCG, Recall and MRR of the first `k` items of a list. `answers` is not empty."""
    ranks = np.flatnonzero(np.isin(listed[:k], answers)) + 1
    ideal = (1 / np.log2(np.arange(min(len(answers), k)) + 2)).sum()
    return (1 / np.log2(ranks + 1)).sum() / ideal, len(ranks) / len(answers), 1 / ranks[0] if len(ranks) else 0.0


def catalogue_metrics(scores: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    """AUC and average precision, from the `scores` (items,). Items at -inf are not ranked, and no answer is one.

    Of equal scores, AUC counts half as beaten, and average precision none.
    """
    rising = np.sort(scores[scores > -np.inf])
    own = np.sort(scores[answers])
    count, others = len(own), len(rising) - len(own)
    below, up_to = rising.searchsorted(own, "left"), rising.searchsorted(own, "right")
    wins = ((below + up_to + 1) / 2).sum() - count * (count + 1) / 2
    precisions = (count - own.searchsorted(own, "left")) / (len(rising) - below)
    return wins / (count * others) if others else 1.0, precisions.mean()

"""Ranking metrics over the whole catalogue."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from aghe.recommend.blend import batches

Ranker = Callable[[np.ndarray], np.ndarray]  # From users to the scores of all items; -inf for those not to be ranked.
METRICS = ("ndcg", "recall", "mrr", "auc", "ap")


def user_metrics(scores: np.ndarray, answers: np.ndarray, k: int) -> tuple[list[float], np.ndarray]:
    """METRICS for one user, and the top k. Of equal scores the earlier item ranks first; AUC counts them as half."""
    ranked = np.flatnonzero(scores > -np.inf)
    rising, answers = np.sort(scores[ranked]), answers[scores[answers] > -np.inf]
    below, up_to = rising.searchsorted(scores[answers], "left"), rising.searchsorted(scores[answers], "right")
    ranks = len(rising) - up_to + 1
    for value in np.unique(scores[answers[up_to - below > 1]]):
        tied = scores[answers] == value
        ranks[tied] += np.flatnonzero(scores == value).searchsorted(answers[tied])
    ranks, count = np.sort(ranks), len(answers)
    near = ranks[ranks <= k]
    ideal = (1 / np.log2(np.arange(min(count, k)) + 2)).sum()
    wins = ((below + up_to + 1) / 2).sum() - count * (count + 1) / 2
    values = [
        (1 / np.log2(near + 1)).sum() / ideal,
        len(near) / count,
        1 / ranks[0] if len(near) else 0,
        wins / (count * (len(rising) - count)) if len(rising) > count else 1,
        (np.arange(1, count + 1) / ranks).mean(),
    ]
    best = ranked[scores[ranked] >= rising[-min(k, len(rising))]]
    return values, best[np.argsort(-scores[best], kind="stable")[:k]]


def measure(ranker: Ranker, users: np.ndarray, answers: sparse.csr_array, k: int) -> tuple[np.ndarray, int]:
    """A row of METRICS for each user, and how many distinct items were in anyone's top k."""
    rows, shown = [], np.zeros(answers.shape[1], bool)
    for batch in batches(users, answers.shape[1]):
        for user, scores in zip(batch, ranker(batch), strict=True):
            values, top = user_metrics(scores, answers.indices[answers.indptr[user] : answers.indptr[user + 1]], k)
            rows.append(values)
            shown[top] = True
    return np.reshape(rows, (len(users), len(METRICS))), int(shown.sum())

"""Collaborative models, each as the matrices that a history is multiplied by."""

from typing import Any

import numba
import numpy as np
import scipy.linalg
from scipy import sparse

from aghe.compute.memory import check_memory
from aghe.recommend.links import Links

NEIGHBOURS = 100
SAME_HISTORY = 200  # Links further apart than this in one history are not counted together.
SEQUENCE_REACH = 30


def ease_fits(links: Links, limit: int) -> bool:
    return int(min(np.count_nonzero(np.diff(links.starts)), np.count_nonzero(links.popularity))) <= limit


def ease(links: Links, penalty: float) -> list[Any]:
    """EASE (Steck 2019), by items or by users, whichever are fewer."""
    matrix = links.matrix[np.flatnonzero(np.diff(links.starts))]
    warm = np.flatnonzero(links.popularity)
    check_memory("EASE", 12 * min(len(warm), matrix.shape[0]) ** 2, "Lower recommend.ease_limit.")
    if len(warm) <= matrix.shape[0]:
        pick = sparse.eye_array(links.shape[1], dtype=np.float32, format="csr")[warm]
        used = matrix @ pick.T
        inverse = _inverse((used.T @ used).toarray(), penalty)
        inverse /= -inverse.diagonal().copy()
        np.fill_diagonal(inverse, 0)
        return [pick.T.tocsr(), inverse, pick]
    # With M = (X X' + penalty)^-1, an unseen item j scores (h X' M X)_j / (1 - x_j' M x_j).
    inverse, by_item = _inverse((matrix @ matrix.T).toarray(), penalty), matrix.T.tocsr()
    spans = (by_item[start : start + 2048] for start in range(0, by_item.shape[0], 2048))
    leverage = np.concatenate([(span * (span @ inverse)).sum(axis=1) for span in spans])
    return [
        by_item,
        inverse,
        (matrix @ sparse.diags_array(1 / np.maximum(1 - leverage, 1e-6))).astype(np.float32).tocsr(),
    ]


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += penalty
    factor, _ = scipy.linalg.lapack.spotrf(gram.T, overwrite_a=True)
    upper, _ = scipy.linalg.lapack.spotri(factor, overwrite_c=True)
    upper += np.triu(upper, 1).T
    return np.ascontiguousarray(upper.T)


def item_neighbours(links: Links) -> sparse.csr_array:
    """Each item's nearest by the cosine of their users, shrunk where they have few."""
    weights = np.ones(2 * SAME_HISTORY + 1, np.float32)
    return _nearest(links, weights, (links.popularity + 2) ** -0.5, (links.popularity + 2) ** -0.5)


def next_items(links: Links) -> sparse.csr_array:
    """What users go on to soon after each item; and, counting less, what came shortly before."""
    gaps = np.arange(-SEQUENCE_REACH, SEQUENCE_REACH + 1)
    weights = (np.where(gaps > 0, 1, 0.5) * 0.5 ** (np.abs(gaps) / 10)).astype(np.float32)
    return _nearest(links, weights, (links.popularity + 2) ** -0.5, (links.popularity + 2) ** -0.25)


def _nearest(links: Links, weights: np.ndarray, row_scale: np.ndarray, column_scale: np.ndarray) -> sparse.csr_array:
    count, sizes = links.shape[1], np.diff(links.starts)
    users = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    by_item = sparse.csr_array((users, (links.items, np.arange(len(users), dtype=np.int32))), shape=(count, len(users)))
    kept = min(NEIGHBOURS, count)
    columns, values = np.zeros((count, kept), np.int32), np.zeros((count, kept), np.float32)
    _count_nearby(
        (by_item.indptr, by_item.indices, by_item.data),
        (links.starts, links.items, links.strength),
        weights,
        column_scale,
        columns,
        values,
    )
    matrix = sparse.csr_array(
        ((values * row_scale[:, None]).ravel(), columns.ravel(), np.arange(count + 1) * kept), shape=(count, count)
    )
    matrix.eliminate_zeros()
    return matrix


@numba.njit(parallel=True, cache=True)
def _count_nearby(
    by_item: tuple, by_user: tuple, weights: np.ndarray, scale: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    item_starts, places, users = by_item
    user_starts, items, strength = by_user
    count, kept = columns.shape
    reach, hands = len(weights) // 2, 64
    for hand in numba.prange(hands):
        totals, touched = np.zeros(count, np.float32), np.empty(count + 1, np.int32)
        for item in range(hand, count, hands):
            found = 0
            for entry in range(item_starts[item], item_starts[item + 1]):
                place, user = places[entry], users[entry]
                for near in range(max(user_starts[user], place - reach), min(user_starts[user + 1], place + reach + 1)):
                    other = items[near]
                    touched[found] = other
                    found += totals[other] == 0
                    totals[other] += weights[near - place + reach] * strength[near] * strength[place]
            totals[item] = 0
            others = touched[:found]
            scores = totals[others] * scale[others]
            best = np.argpartition(-scores, kept)[:kept] if found > kept else np.arange(found)
            columns[item, : len(best)], values[item, : len(best)] = others[best], scores[best]
            totals[others] = 0

"""EASE (Steck 2019): each item's links regressed on those of all other items, in closed form."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
from scipy import sparse

from aghe.recommend.neighbours import table_of

ROWS_AT_ONCE = 512
KEPT = 200


class Ease:
    """Solved by items or by users, whichever are fewer.

    Args:
        matrix: (users, items) float32, the links.
        penalty: The ridge penalty.
    """

    def __init__(self, matrix: sparse.csr_array, penalty: float) -> None:
        self.item_count = matrix.shape[1]
        self.linked = np.unique(matrix.indices)
        self._matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))][:, self.linked]
        self._by_item = self._matrix.T.tocsr()
        self._by_users = self._matrix.shape[0] < len(self.linked)
        if self._by_users:
            # With M = (X X' + penalty)^-1, the weight from item i to item j is x_i' M x_j / (1 - x_j' M x_j).
            self._inverse = _inverse((self._matrix @ self._by_item).toarray(), penalty)
            leverage = np.concatenate([(part * (part @ self._inverse)).sum(axis=1) for part in _pieces(self._by_item)])
            self._scale = 1 / np.maximum(1 - leverage, 1e-6)
            self._diagonal = leverage * self._scale
        else:
            self._inverse = _inverse((self._by_item @ self._matrix).toarray(), penalty)
            self._scale = -1 / self._inverse.diagonal()
            self._diagonal = np.full(len(self.linked), -1, np.float32)

    def scores(self, histories: sparse.csr_array) -> np.ndarray:
        """(users, items) from weighted histories of that shape."""
        scores = np.zeros(histories.shape, np.float32)
        scores[:, self.linked] = self._linked_scores(histories[:, self.linked])
        return scores

    def table(self) -> sparse.csr_array:
        """(items, items): the weights of greatest size in each row."""
        count = len(self.linked)
        each = sparse.eye_array(count, dtype=np.float32, format="csr")
        cells = table_of((_largest(self._linked_scores(part)) for part in _pieces(each)), count).tocoo()
        linked = self.linked.astype(np.int32)  # The table takes its type from these.
        places = (linked[cells.row], linked[cells.col])
        return sparse.csr_array((cells.data, places), shape=(self.item_count, self.item_count))

    def _linked_scores(self, histories: sparse.csr_array) -> np.ndarray:
        """Both have a column for each linked item only."""
        if self._by_users:
            overlaps = (histories @ self._by_item).toarray()
            products = overlaps @ self._inverse @ self._matrix
        else:
            products = histories @ self._inverse
        return products * self._scale - histories.toarray() * self._diagonal


def _largest(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = min(KEPT, weights.shape[1])
    columns = np.argpartition(-np.abs(weights), count - 1, axis=1)[:, :count]
    return columns, np.take_along_axis(weights, columns, axis=1)


def _pieces(matrix: sparse.csr_array) -> Iterator[sparse.csr_array]:
    return (matrix[start : start + ROWS_AT_ONCE] for start in range(0, matrix.shape[0], ROWS_AT_ONCE))


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += penalty
    factor, _ = scipy.linalg.lapack.spotrf(gram.T, overwrite_a=True)
    upper, _ = scipy.linalg.lapack.spotri(factor, overwrite_c=True)
    upper += np.triu(upper, 1).T
    return np.ascontiguousarray(upper.T)

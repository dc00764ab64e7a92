"""implicit's `recommend` on any vectors."""

from typing import TYPE_CHECKING

import numpy as np
from common import timed

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def recommend_with_implicit(
    users: np.ndarray, items: np.ndarray, seen: "csr_matrix | None", k: int
) -> tuple[float, np.ndarray]:
    """Its seconds, and each user's `k` best items that are not `seen` (users, items).

    implicit advises one BLAS thread. It gets the better of that and all.
    """
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    model = AlternatingLeastSquares(users.shape[1])
    model.user_factors = np.array(users, order="C")
    model.item_factors = np.array(items, order="C")

    def recommend(blas_threads: int | None) -> np.ndarray:
        with threadpool_limits(blas_threads, "blas"):
            lists, _ = model.recommend(np.arange(len(users)), seen, k, filter_already_liked_items=seen is not None)
        return lists

    tries = [timed(lambda: recommend(1)), timed(lambda: recommend(None))]
    return min(tries, key=lambda seconds_and_lists: seconds_and_lists[0])

"""How long implicit's tuned ALS takes to fit, and aghe to pass its NDCG@20. Small is Baby, and large Gowalla."""

from functools import cache

import numpy as np
import pandas as pd
from common import Run, apart, timed
from quick_fit import race, scored
from recommend import Problem, published

# Each is searched in turn, with the best so far of the others. The search starts from the first of each.
ALS_SETTINGS = {
    "alpha": (20, 5, 10, 40, 80),
    "regularization": (30, 1, 10, 100, 300),
    "factors": (64, 128, 256),
    "iterations": (10, 5, 15),
}
TEMPERATURES = [{"temperature": 0.16}, {"temperature": 0.08}]  # All that is tuned of aghe, apart from its steps.


def fit_als(problem: Problem, settings: dict[str, float]) -> Run:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    train = problem.frames["train"]
    users, user_ids = pd.factorize(train.user.astype(str))
    items, item_ids = pd.factorize(train.item.astype(str))
    links = csr_matrix((np.ones(len(train), np.float32), (users, items)))
    with threadpool_limits(1, "blas"):  # As implicit advises.
        model = AlternatingLeastSquares(random_state=0, **settings)
        seconds, _ = timed(lambda: model.fit(links, show_progress=False))
        best, _ = model.recommend(np.arange(len(user_ids)), links, problem.k)

    lists = {
        "source": user_ids.repeat(problem.k),
        "target": item_ids[best.ravel()],
        "rank": np.tile(np.arange(1, problem.k + 1), len(user_ids)),
    }
    return scored(seconds, pd.DataFrame(lists), problem)


def tune_als(name: str) -> tuple[dict[str, float], float]:
    """Its best settings, and their NDCG on the validation part."""
    problem = published(name, "validation")

    @cache
    def ndcg(**settings: float) -> float:
        return fit_als(problem, settings).score

    best = {key: values[0] for key, values in ALS_SETTINGS.items()}
    for key, values in ALS_SETTINGS.items():
        best = max((best | {key: value} for value in values), key=lambda settings: ndcg(**settings))
    return best, ndcg(**best)


def als(name: str, settings: dict[str, float]) -> Run:
    return fit_als(published(name, "test"), settings)


def main(large: bool) -> None:
    name = "gowalla" if large else "baby"
    settings, ndcg = apart(tune_als, name)
    race(name, {f"ALS with {settings}": apart(als, name, settings)}, ndcg, TEMPERATURES)

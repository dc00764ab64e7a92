"""The `retrieval` vectors against implicit's tuned ALS: NDCG@20 on the test part, and the time to fit.

Small is Baby, and large Gowalla. ALS is tuned on the validation part, and only its last fit is timed, while aghe's time
includes choosing its settings. aghe is also stopped early, to show when it passes ALS. Imports are timed for neither.
"""

import tempfile
from functools import cache

import numpy as np
import pandas as pd
from common import Run, apart, compare, timed
from recommend import Problem, published, recall_and_ndcg

from aghe import Project

# Each is searched in turn, with the best so far of the others. The search starts from the first of each.
ALS_SETTINGS = {
    "alpha": (20, 2, 5, 10, 40, 80),
    "regularization": (10, 0.1, 1, 30, 100, 300),
    "factors": (64, 32, 128, 256),
    "iterations": (15, 5, 10),
}
STEP_LIMITS = (10, 20, 40, 80, 160)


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


def tune_als(name: str) -> dict[str, float]:
    problem = published(name, "validation")

    @cache
    def ndcg(**settings: float) -> float:
        return fit_als(problem, settings).score

    best = {key: values[0] for key, values in ALS_SETTINGS.items()}
    for key, values in ALS_SETTINGS.items():
        best = max((best | {key: value} for value in values), key=lambda settings: ndcg(**settings))
    return best


def als(name: str, settings: dict[str, float]) -> Run:
    return fit_als(published(name, "test"), settings)


def ours(name: str, max_steps: int | None) -> Run:
    import aghe.compose.retrieval.fit  # noqa: F401

    problem = published(name, "test")
    settings = {"recommend.rerank": False}
    if max_steps:
        settings["retrieval.max_steps"] = max_steps
    project = Project.build(
        problem.recipe, frames=problem.frames, workspace=tempfile.mkdtemp(dir="."), settings=settings
    )
    seconds, _ = timed(lambda: project.embed("retrieval"))
    return scored(seconds, project.recommend(k=problem.k), problem)


def scored(seconds: float, lists: pd.DataFrame, problem: Problem) -> Run:
    recall, ndcg = recall_and_ndcg(lists, problem.answers, problem.k)
    return Run(seconds, f"Recall@{problem.k} {recall:.4f}, NDCG@{problem.k} {ndcg:.4f}", score=ndcg)


def main(large: bool) -> None:
    name = "gowalla" if large else "baby"
    settings = apart(tune_als, name)
    peer = apart(als, name, settings)
    peers = {f"ALS with {settings}": peer}
    compare(f"{name}, default settings", apart(ours, name, None), peers)
    for max_steps in STEP_LIMITS:
        run = apart(ours, name, max_steps)
        compare(f"{name}, retrieval.max_steps = {max_steps}", run, peers)
        if run.score > peer.score:
            break

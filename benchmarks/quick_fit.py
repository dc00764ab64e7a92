"""How soon the `retrieval` vectors pass a peer on a published split.

The peer's settings are chosen on the validation part, and only its last fit is timed. So are aghe's: it takes the
fewest `retrieval.steps` that pass the peer there. Imports and the encoding of content are timed for neither.
"""

import tempfile
from typing import Any

import pandas as pd
from common import Run, apart, compare, timed
from recommend import Problem, published, recall_and_ndcg

from aghe import Project

STEPS = (5, 10, 20, 40, 80, 160, 320, 640)


def scored(seconds: float, lists: pd.DataFrame, problem: Problem) -> Run:
    recall, ndcg = recall_and_ndcg(lists, problem.answers, problem.k)
    return Run(seconds, f"Recall@{problem.k} {recall:.4f}, NDCG@{problem.k} {ndcg:.4f}", score=ndcg)


def fit_vectors(name: str, part: str, retrieval: dict[str, Any]) -> Run:
    """`retrieval` has the settings of that table."""
    import scipy.optimize  # noqa: F401

    import aghe.compose.retrieval.fit  # noqa: F401

    problem = published(name, part)
    settings = {"recommend.rerank": False} | {f"retrieval.{key}": value for key, value in retrieval.items()}
    workspace = tempfile.mkdtemp(dir=".")
    project = Project.build(problem.recipe, frames=problem.frames, workspace=workspace, settings=settings)
    if "nodes" in problem.recipe:
        project.embed("features")
    seconds, _ = timed(lambda: project.embed("retrieval"))
    return scored(seconds, project.recommend(k=problem.k, histories=problem.histories), problem)


def quickest_settings(name: str, ndcg: float, choices: list[dict[str, Any]]) -> dict[str, Any]:
    """The one of the `choices` that passes this NDCG on the validation part in the fewest steps."""
    ladder = [choice | {"steps": steps} for steps in STEPS for choice in choices]
    return next((settings for settings in ladder if fit_vectors(name, "validation", settings).score > ndcg), ladder[-1])


def race(name: str, peers: dict[str, Run], validation_ndcg: float, choices: list[dict[str, Any]]) -> None:
    """Print the peer's test run beside aghe's quickest fit that passes its `validation_ndcg`, and one twice as long."""
    settings = apart(quickest_settings, name, validation_ndcg, choices)
    for retrieval in (settings, settings | {"steps": 2 * settings["steps"]}):
        compare(f"{name}, [retrieval] {retrieval}", apart(fit_vectors, name, "test", retrieval), peers)

"""The paper's Table 1 on imdb-paper, 5x10, against plain scikit-learn and xgboost loops with the same settings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from common import DATA, Run, apart, compare, timed

from aghe import Project, Runtime
from aghe.classify.folds import CrossValidation, Fold
from aghe.graph.graph import Labels
from aghe.recipe.settings import SvmSettings, XgboostSettings

if TYPE_CHECKING:
    from sklearn.svm import SVC

SIZES = ["small"]
COMPOSITIONS = ["metapath", "features+metapath", "agg+metapath"]
PEER_FOLDS = 10  # Of the 50, for the SVM alone. For the whole table it does one.


@dataclass(frozen=True)
class Task:
    project: Project
    vectors: dict[str, np.ndarray]  # By composition.
    labels: Labels
    folds: list[Fold]


def prepare() -> Task:
    project = Project.build("imdb-paper", data=DATA / "movies")
    vectors = {name: np.array(project.embed(name)["movie"]) for name in COMPOSITIONS}
    movies = project.graph.nodes["movie"]
    return Task(project, vectors, movies.labels, CrossValidation(5, 10).split(movies, 0))


def plain_svc(vectors: np.ndarray, probability: bool = False) -> "SVC":
    from sklearn.svm import SVC

    model = SVC(gamma=1 / vectors.var(axis=0, dtype=float).sum())
    return model.set_params(probability=True) if probability else model


def plain_svm() -> Run:
    """It leaves its predictions in a file, for ours to be compared with."""
    task = prepare()
    vectors = task.vectors["agg+metapath"]
    model = plain_svc(vectors)

    def predict(fold: Fold) -> np.ndarray:
        return model.fit(vectors[fold.train], task.labels.values[fold.train]).predict(vectors[fold.test])

    seconds, predicted = timed(lambda: [predict(fold) for fold in task.folds[:PEER_FOLDS]])
    np.save("plain.npy", np.concatenate(predicted))
    return Run(seconds, share=PEER_FOLDS / len(task.folds))


def our_svm() -> Run:
    from aghe.classify.exact_svm import exact_svm
    from aghe.classify.svm import scaled_gamma

    task = prepare()
    vectors = task.vectors["agg+metapath"]
    settings = SvmSettings()
    gamma = scaled_gamma(vectors, settings.gamma)
    by_fold = exact_svm(vectors, task.labels, task.folds, settings.c, gamma, Runtime().threads)
    seconds, predictions = timed(lambda: list(by_fold))
    predicted = np.concatenate([fold.labels for fold in predictions[:PEER_FOLDS]])
    agreeing = np.sum(predicted == np.load("plain.npy"))
    return Run(seconds, f"{agreeing:,} of {len(predicted):,} predictions as scikit-learn's")


def plain_table() -> Run:
    from sklearn.ensemble import VotingClassifier
    from xgboost import XGBClassifier

    task = prepare()
    fold = task.folds[0]
    labels = task.labels.values
    settings = XgboostSettings()
    trees = XGBClassifier(
        n_estimators=settings.rounds,
        max_depth=settings.depth,
        learning_rate=settings.learning_rate,
        colsample_bytree=settings.column_share,
        max_bin=settings.bins,
        subsample=0.8,
    )

    def score_all() -> list[float]:
        scores = []
        for vectors in task.vectors.values():
            ensemble = VotingClassifier(
                [("svm", plain_svc(vectors, probability=True)), ("trees", trees)], voting="soft"
            )
            for model in (plain_svc(vectors), trees, ensemble):
                model.fit(vectors[fold.train], labels[fold.train])
                scores.append(model.score(vectors[fold.test], labels[fold.test]))
        return scores

    seconds, scores = timed(score_all)
    return Run(seconds, f"Micro-F1 on the first fold {100 * np.mean(scores):.1f}", share=1 / len(task.folds))


def our_table() -> Run:
    project = prepare().project
    seconds, report = timed(lambda: project.evaluate(COMPOSITIONS, ["svm", "xgboost", "ensemble"]))
    first_fold = np.mean([row["scores"][0] for row in report["results"]])
    return Run(seconds, f"Micro-F1 on the first fold {100 * first_fold:.1f}")


def main(large: bool) -> None:
    peer = apart(plain_svm)
    compare("SVM, 50 folds", apart(our_svm), {"scikit-learn": peer})
    compare("Table 1", apart(our_table), {"scikit-learn and xgboost": apart(plain_table)})

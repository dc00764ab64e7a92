"""The paper's Table 1 on imdb-paper, 5x10, against plain scikit-learn and xgboost loops with the same settings."""

import numpy as np
from common import DATA, Run, apart, compare, timed

COMPOSITIONS = ["metapath", "features+metapath", "agg+metapath"]
SIZES = ["small"]


def prepared():
    from aghe import Project
    from aghe.classify.folds import CrossValidation

    project = Project.build("imdb-paper", data=DATA / "movies")
    vectors, movies = [np.array(project.embed(name)["movie"]) for name in COMPOSITIONS], project.graph.nodes["movie"]
    return project, vectors, movies.labels, CrossValidation(5, 10).split(movies, 0)


def our_svm() -> Run:
    from aghe import Runtime
    from aghe.classify.exact_svm import exact_svm
    from aghe.classify.svm import scaled_gamma

    _, vectors, labels, folds = prepared()
    seconds, found = timed(
        lambda: list(exact_svm(vectors[-1], labels, folds, 1, scaled_gamma(vectors[-1], 1), Runtime().threads))
    )
    said, expected = np.concatenate([part.labels for part in found[:10]]), np.load("plain.npy")
    return Run(seconds, f"{np.sum(said == expected):,} of {len(said):,} predictions as scikit-learn's")


def plain_svc(vectors: np.ndarray, **more):
    from sklearn.svm import SVC

    return SVC(gamma=1 / vectors.var(axis=0, dtype=float).sum(), **more)


def plain_svm() -> Run:
    _, (*_, x), labels, folds = prepared()
    model, y = plain_svc(x), labels.values
    seconds, said = timed(lambda: [model.fit(x[f.train], y[f.train]).predict(x[f.test]) for f in folds[:10]])
    np.save("plain.npy", np.concatenate(said))
    return Run(seconds, share=10 / 50)


def our_table() -> Run:
    project = prepared()[0]
    seconds, report = timed(lambda: project.evaluate(COMPOSITIONS, ["svm", "xgboost", "ensemble"]))
    return Run(
        seconds, f"Micro-F1 on the first fold {100 * np.mean([row['scores'][0] for row in report['results']]):.1f}"
    )


def plain_table() -> Run:
    from sklearn.ensemble import VotingClassifier
    from xgboost import XGBClassifier

    from aghe.recipe.settings import XgboostSettings

    (_, vectors, labels, (fold, *_)), settings = prepared(), XgboostSettings()
    trees = XGBClassifier(n_estimators=settings.rounds, max_depth=settings.depth, learning_rate=settings.learning_rate)
    trees.set_params(colsample_bytree=settings.column_share, max_bin=settings.bins, subsample=0.8)

    def scores():
        for x in vectors:
            both = VotingClassifier([("svm", plain_svc(x, probability=True)), ("trees", trees)], voting="soft")
            for model in (plain_svc(x), trees, both):
                yield model.fit(x[fold.train], labels.values[fold.train]).score(x[fold.test], labels.values[fold.test])

    seconds, found = timed(lambda: list(scores()))
    return Run(seconds, f"Micro-F1 on the first fold {100 * np.mean(found):.1f}", share=1 / 50)


def main(large: bool) -> None:
    peer = apart(plain_svm)
    compare("SVM, 50 folds", apart(our_svm), {"scikit-learn": peer})
    compare("Table 1", apart(our_table), {"scikit-learn and xgboost": apart(plain_table)})

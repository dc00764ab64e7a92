"""Ten SVM folds on imdb-paper's agg+metapath, against a plain scikit-learn loop."""

import tempfile

import numpy as np
from common import DATA, compare, timed
from sklearn.svm import SVC

from aghe import Project, Runtime
from aghe.recipe.settings import SvmSettings
from aghe.tasks.folds import CrossValidation
from aghe.tasks.svm import kernel_width, svm

with tempfile.TemporaryDirectory() as folder:
    project = Project.build("imdb-paper", data=DATA / "movies", workspace=folder)
    vectors, movies = np.array(project.embed("agg+metapath")["movie"]), project.graph.nodes["movie"]

folds, labels = CrossValidation(1, 10).split(movies, 0), movies.labels
plain = SVC(gamma=kernel_width(vectors, SvmSettings()))
peer_seconds, expected = timed(
    lambda: [plain.fit(vectors[f.train], labels.values[f.train]).predict(vectors[f.test]) for f in folds]
)
for threads in sorted({1, Runtime().threads}):
    with Runtime(threads=threads).thread_limit():
        seconds, found = timed(lambda threads=threads: list(svm(vectors, labels, folds, SvmSettings(), threads)))
    same = sum((ours.labels == theirs).sum() for ours, theirs in zip(found, expected, strict=True))
    compare(
        f"SVM on {threads} threads",
        seconds,
        "scikit-learn",
        peer_seconds,
        f"{same} of {len(vectors)} predictions are the same",
    )

"""k-means on the directions of the vectors, how good its clusters are, and what they hold."""

from collections import Counter
from typing import Any

import numpy as np

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.words import words
from aghe.errors import AgheError
from aghe.graph.graph import Nodes

TRIED_COUNTS = (4, 8, 16, 32)
FIT_ROWS = 20_000
JUDGED_ROWS = 2000
ROWS_AT_ONCE = 65_536


def fit_centres(block: MaskedMatrix, count: int | None, seed: int) -> np.ndarray:
    """Without a `count`, the one with the best silhouette."""
    from sklearn.cluster import KMeans

    rows = np.flatnonzero(block.present)
    points = unit_rows(block.values[rows[sample_rows(len(rows), seed, FIT_ROWS)]])
    few = points[sample_rows(len(points), seed, JUDGED_ROWS)]
    distinct = len(np.unique(few.round(4), axis=0))
    if count is None:
        options = [k for k in TRIED_COUNTS if k <= distinct / 4] or [min(2, distinct)]
        count = (
            max(options, key=lambda k: _silhouette(few, KMeans(k, random_state=seed).fit_predict(few)) or 0)
            if options[1:]
            else options[0]
        )
    if count > distinct:
        raise AgheError(f"{count} clusters need as many distinct vectors, and there are {distinct}.")
    return (
        KMeans(count, n_init=4, random_state=seed).fit(points).cluster_centers_
        if count
        else np.zeros((0, points.shape[1]))
    )


def assign(block: MaskedMatrix, centres: np.ndarray) -> np.ndarray:
    """Each node's nearest centre, or -1 for a node with no vector."""
    clusters = np.full(len(block.present), -1, np.int32)
    for start in range(0, len(clusters) if len(centres) else 0, ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        clusters[span] = (2 * unit_rows(block.values[span]) @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1)
    return np.where(block.present, clusters, -1)


def judge(block: MaskedMatrix, clusters: np.ndarray, nodes: Nodes, seed: int) -> dict[str, Any]:
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    rows = np.flatnonzero(clusters >= 0)
    few = rows[sample_rows(len(rows), seed, JUDGED_ROWS)]
    scores = {"silhouette": _silhouette(unit_rows(block.values[few]), clusters[few]), "nmi": None, "ari": None}
    if nodes.labels and len(rows := rows[nodes.labels.known[rows]]):
        # For multi-label, each set of labels counts as a class.
        truth = np.unique(nodes.labels.values[rows], axis=0, return_inverse=True)[1].ravel()
        scores |= {
            "nmi": float(normalized_mutual_info_score(truth, clusters[rows])),
            "ari": float(adjusted_rand_score(truth, clusters[rows])),
        }
    return scores


def _silhouette(points: np.ndarray, clusters: np.ndarray) -> float | None:
    from sklearn.metrics import silhouette_score

    return float(silhouette_score(points, clusters)) if 1 < len(set(clusters)) < len(points) else None


def describe(
    block: MaskedMatrix, clusters: np.ndarray, centres: np.ndarray, nodes: Nodes, seed: int
) -> list[dict[str, Any]]:
    """For each cluster, the members nearest its centre and the words that set it apart."""
    rows = sample_rows(len(clusters), seed, FIT_ROWS)
    documents = [{word for word in words(text) if not word.isdigit()} for text in nodes.words(rows)]
    everywhere, described = Counter(word for document in documents for word in document), []
    for number, centre in enumerate(centres):
        members = np.flatnonzero(clusters[rows] == number)
        inside = Counter(word for member in members for word in documents[member])
        lift = {
            word: count / len(members) * len(rows) / everywhere[word] for word, count in inside.items() if count > 1
        }
        telling = sorted(
            (word for word in lift if lift[word] > 1.3),
            key=lambda word: (-inside[word] * np.log(lift[word]) ** 2, word),
        )
        typical = rows[members[np.argsort(-unit_rows(block.values[rows[members]]) @ centre)[:5]]]
        size = int((clusters == number).sum())
        described.append(
            {"cluster": number, "size": size, "typical": nodes.names.take(typical).to_pylist(), "words": telling[:6]}
        )
    return described

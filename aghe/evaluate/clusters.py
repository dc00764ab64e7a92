"""k-means on the directions of the vectors, how good its clusters are, and what they hold."""

from collections import Counter
from typing import TypedDict

import numpy as np

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.words import document_frequencies
from aghe.errors import AgheError
from aghe.graph.graph import Nodes

TRIED_COUNTS = (4, 8, 16, 32)
FIT_ROWS = 20_000
JUDGED_ROWS = 2000
ROWS_AT_ONCE = 65_536
TYPICAL_MEMBERS = 5
TELLING_WORDS = 6
MIN_LIFT = 1.3  # How many times as common in a cluster as overall a word must be to tell of it.


class ClusterScores(TypedDict):
    """`nmi` and `ari` compare the clusters with the labels, if there are any."""

    silhouette: float | None
    nmi: float | None
    ari: float | None


class ClusterDescription(TypedDict):
    cluster: int
    size: int
    typical: list[str]  # The names of the members nearest its centre.
    words: list[str]  # The words that set it apart.


def fit_centres(vectors: MaskedMatrix, count: int | None, seed: int) -> np.ndarray:
    """The centres, (clusters, width), of `count` clusters; without a `count`, of the one with the best silhouette."""
    from sklearn.cluster import KMeans

    present = np.flatnonzero(vectors.present)
    points = unit_rows(vectors.values[present[sample_rows(len(present), seed, FIT_ROWS)]])
    sample = points[sample_rows(len(points), seed, JUDGED_ROWS)]
    distinct = len(np.unique(sample.round(4), axis=0))
    if count is None:
        count = _best_count(sample, distinct, seed)
    if count > distinct:
        raise AgheError(f"{count} clusters need as many distinct vectors, and there are {distinct}.")
    if count == 0:
        return np.zeros((0, points.shape[1]))
    return KMeans(count, n_init=4, random_state=seed).fit(points).cluster_centers_


def _best_count(points: np.ndarray, distinct: int, seed: int) -> int:
    from sklearn.cluster import KMeans

    def silhouette(count: int) -> float:
        return _silhouette(points, KMeans(count, random_state=seed).fit_predict(points)) or 0

    options = [count for count in TRIED_COUNTS if count <= distinct / 4]
    if not options:
        return min(2, distinct)
    if len(options) == 1:
        return options[0]
    return max(options, key=silhouette)


def assign(vectors: MaskedMatrix, centres: np.ndarray) -> np.ndarray:
    """The number of the nearest of the `centres` for each node, (nodes,), or -1 for a node with no vector."""
    clusters = np.full(len(vectors.present), -1, np.int32)
    if not len(centres):
        return clusters
    squared_lengths = (centres**2).sum(axis=1)
    for start in range(0, len(clusters), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        closeness = 2 * unit_rows(vectors.values[span]) @ centres.T - squared_lengths
        clusters[span] = closeness.argmax(axis=1)
    return np.where(vectors.present, clusters, -1)


def judge(vectors: MaskedMatrix, clusters: np.ndarray, nodes: Nodes, seed: int) -> ClusterScores:
    """Score the `clusters` that `assign` gave the nodes. `seed` samples the nodes for the silhouette."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    clustered = np.flatnonzero(clusters >= 0)
    sample = clustered[sample_rows(len(clustered), seed, JUDGED_ROWS)]
    silhouette = _silhouette(unit_rows(vectors.values[sample]), clusters[sample])
    if nodes.labels is None or not nodes.labels.known[clustered].any():
        return ClusterScores(silhouette=silhouette, nmi=None, ari=None)

    labelled = clustered[nodes.labels.known[clustered]]
    # For multi-label, each set of labels counts as a class.
    _, classes = np.unique(nodes.labels.values[labelled], axis=0, return_inverse=True)
    return ClusterScores(
        silhouette=silhouette,
        nmi=float(normalized_mutual_info_score(classes.ravel(), clusters[labelled])),
        ari=float(adjusted_rand_score(classes.ravel(), clusters[labelled])),
    )


def _silhouette(points: np.ndarray, clusters: np.ndarray) -> float | None:
    from sklearn.metrics import silhouette_score

    if not 1 < len(set(clusters)) < len(points):
        return None
    return float(silhouette_score(points, clusters))


def describe(
    vectors: MaskedMatrix, clusters: np.ndarray, centres: np.ndarray, nodes: Nodes, seed: int
) -> list[ClusterDescription]:
    """What each of the `clusters` from `assign` holds, judged on a sample of the nodes that `seed` draws."""
    rows = sample_rows(len(clusters), seed, FIT_ROWS)
    documents = nodes.words(rows)
    overall = document_frequencies(documents)

    descriptions = []
    for number, centre in enumerate(centres):
        in_cluster = np.flatnonzero(clusters[rows] == number)
        members = rows[in_cluster]
        nearest_first = np.argsort(-unit_rows(vectors.values[members]) @ centre)
        own_documents = [documents[position] for position in in_cluster]
        description = ClusterDescription(
            cluster=number,
            size=int((clusters == number).sum()),
            typical=nodes.names.take(members[nearest_first[:TYPICAL_MEMBERS]]).to_pylist(),
            words=_telling_words(own_documents, overall, len(documents)),
        )
        descriptions.append(description)
    return descriptions


def _telling_words(documents: list[str], overall: Counter[str], all_documents: int) -> list[str]:
    """The words that are both common in a cluster's `documents`, and commoner there than `overall`."""
    strength = {}
    for word, count in document_frequencies(documents).items():
        lift = count / len(documents) * all_documents / overall[word]
        if count > 1 and lift > MIN_LIFT and not word.isdigit():
            strength[word] = count * np.log(lift) ** 2
    return sorted(strength, key=lambda word: (-strength[word], word))[:TELLING_WORDS]

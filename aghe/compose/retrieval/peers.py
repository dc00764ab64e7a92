"""An item's peers: those that it is linked to, shares a neighbour with, or resembles in content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.inputs import Inputs
from aghe.compute.linalg import unit_rows

LOOKALIKES = 10
LOOKALIKE_AXES = 32  # In a narrower block, such as a year or a genre, too many items are equally near.
COMPARED_PAIRS = 3e8  # Past it, look-alikes are sought only among the most popular items.
MIN_COMPARED = 3000
SCORES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Peers:
    """The (items, items) weights `left @ right`. They stay apart, as one large brand would fill their product."""

    left: sparse.csr_array
    right: sparse.csr_array

    @classmethod
    def linked(cls, links: sparse.csr_array) -> "Peers":
        """From links (items, items) in either direction."""
        return cls(links.maximum(links.T).tocsr(), sparse.eye_array(links.shape[0], dtype=np.float32, format="csr"))

    @classmethod
    def grouped(cls, members: sparse.csr_array) -> "Peers":
        """From memberships (items, groups). Each group shares out a weight of 1."""
        return cls(members, scaled_rows(members.T.tocsr(), inverse(members.sum(axis=0))))

    @property
    def is_direct(self) -> bool:
        """Whether `left @ right` is no fuller than `left`, as it is for links between items."""
        return bool(np.diff(self.right.indptr).max(initial=0) <= 1)

    def means(self, values: np.ndarray, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, width) The mean of `values` (items, width) over each row's `known` peers, itself left out.

        It is drawn towards zero where peers are few. `values` must be zero where the mask `known` is false.
        """
        left = self.left[rows]
        reached = np.unique(left.indices)
        left, right = left[:, reached], self.right[reached]
        own = left.multiply(right[:, rows].T).sum(axis=1)
        totals = left @ (right @ values) - own[:, None] * values[rows]
        weights = left @ (right @ known.astype(np.float32)) - own * known[rows]
        return totals / (weights[:, None] + 1)

    def normalised(self, factor: float) -> "Peers":
        """With each weight divided by the square roots of both items' degrees, and multiplied by `factor`."""
        scales = np.sqrt(inverse(self.left @ self.right.sum(axis=1)))
        return Peers(scaled_rows(self.left, factor * scales), (self.right @ sparse.diags_array(scales)).tocsr())


def inverse(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(len(values), np.float32), where=values > 0)


def scaled_rows(matrix: sparse.csr_array, scales: np.ndarray) -> sparse.csr_array:
    values = matrix.data * np.repeat(scales, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape, dtype=np.float32)


def graph_peers(inputs: Inputs) -> dict[str, Peers]:
    linked = {name: Peers.linked(links) for name, links in inputs.item_links.items()}
    return linked | {name: Peers.grouped(members) for name, members in inputs.item_groups.items()}


def content_peers(features: Mapping[str, np.ndarray], rows: np.ndarray, counts: np.ndarray) -> dict[str, Peers]:
    """For each wide block (items, axes), the look-alikes of `rows` among items with `counts` (items,) above zero."""
    limit = max(MIN_COMPARED, int(COMPARED_PAIRS / len(counts)))
    # Shuffled first, so that neither equal counts nor equal content favour the low row numbers.
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(counts))
    compared = shuffled[np.argsort(-counts[shuffled], kind="stable")[:limit]]
    wide = {name: block for name, block in features.items() if block.shape[1] >= LOOKALIKE_AXES}
    return {f"alike in {name}": _lookalikes(block, rows, compared) for name, block in wide.items() if len(compared) > 1}


def _lookalikes(block: np.ndarray, rows: np.ndarray, compared: np.ndarray) -> Peers:
    against = unit_rows(block[compared]).T
    count = min(LOOKALIKES, len(compared) - 1)
    position = np.full(len(block), -1)
    position[compared] = np.arange(len(compared))
    targets, similarities = [], []
    for batch in np.array_split(rows, 1 + len(rows) * len(compared) // SCORES_AT_ONCE):
        scores = unit_rows(block[batch]) @ against
        among = np.flatnonzero(position[batch] >= 0)
        scores[among, position[batch[among]]] = -1
        best = np.argpartition(scores, -count, axis=1)[:, -count:]
        targets.append(compared[best].ravel())
        similarities.append(np.take_along_axis(scores, best, axis=1).ravel())
    weights = 2 * np.maximum(np.concatenate(similarities), 0)
    links = sparse.csr_array((weights, (rows.repeat(count), np.concatenate(targets))), shape=(len(block), len(block)))
    return Peers(links, sparse.eye_array(len(block), dtype=np.float32, format="csr"))


def best_mix(predictions: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """The non-negative weight for each prediction with which their sum is nearest to `targets`, all of one shape."""
    from scipy.optimize import nnls

    if not predictions:
        return np.zeros(0, np.float32)
    flat = np.stack([prediction.ravel() for prediction in predictions]).astype(np.float64)
    products = flat @ flat.T
    root = np.linalg.cholesky(products + (1e-4 * products.trace() + 1e-6) * np.eye(len(flat)))
    return nnls(root.T, np.linalg.solve(root, flat @ targets.ravel()))[0].astype(np.float32)

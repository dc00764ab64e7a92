"""What items are, apart from who took them. It is all that is known of an item without links."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.inputs import Inputs
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.compute.scaling import standardised
from aghe.encode.words import Tfidf
from aghe.recommend.neighbours import NEIGHBOURS, pruned_product, table_of
from aghe.recommend.statistics import scaled

LOOKALIKES = 20
FACTS = (".numbers", ".categories")
COMPARED_PAIRS = 1e9  # Past it, look-alikes are sought only among the most popular items.
SCORES_AT_ONCE = 2_000_000
SHARED_PAIRS = 5e8  # Past it, the commonest words and the largest groups are left out.


def content_tables(inputs: Inputs, documents: Sequence[str], runtime: Runtime) -> dict[str, sparse.csr_array]:
    """Sparse (items, items), each leading to the items that are most alike in one respect.

    Args:
        inputs: The items' encoded content and their relations. Its links only say which items are popular.
        documents: Each item's text and categories.
        runtime: Its threads compare the items.
    """
    count = inputs.histories.item_count
    popularity = np.bincount(inputs.histories.items, minlength=count)
    anchors = np.sort(np.argsort(-popularity, kind="stable")[: max(1000, int(COMPARED_PAIRS / count))])
    tables = {}
    for name, block in wide_blocks(inputs).items():
        tables[f"alike in {name}"] = _both_ways(_lookalikes(unit_rows(standardised(block, 0)), anchors, runtime))
    if any(documents):
        matrix = Tfidf.fit(documents).transform(documents)
        tables["alike in words"] = _both_ways(_sharing(matrix, matrix, LOOKALIKES).power(2))
    for name, matrix in inputs.item_groups.items():
        rarity = ((matrix.sum(axis=0) + 1) ** -0.5).astype(np.float32)
        tables[f"shares {name}"] = _sharing(matrix, (matrix * rarity).tocsr(), NEIGHBOURS)
    for name, matrix in inputs.item_links.items():
        tables[f"linked by {name}"] = _both_ways(matrix)
    return {name: scaled(table) for name, table in tables.items() if table.nnz}


def wide_blocks(inputs: Inputs) -> dict[str, MaskedMatrix]:
    """Text, images and given vectors. By a price or a category, too many items are equally near."""
    return {name: block for name, block in inputs.item_features.items() if not name.endswith(FACTS)}


def _sharing(left: sparse.csr_array, right: sparse.csr_array, count: int) -> sparse.csr_array:
    """The best of `left @ right.T`, by as many of the rarest columns as there is time for."""
    sizes = np.bincount(right.indices, minlength=right.shape[1]).astype(np.float64)
    rising = np.argsort(sizes, kind="stable")
    kept = np.sort(rising[np.cumsum(sizes[rising] ** 2) <= SHARED_PAIRS])
    return pruned_product(left[:, kept], right[:, kept].T.tocsr(), count, own_too=False)


def _lookalikes(unit: np.ndarray, anchors: np.ndarray, runtime: Runtime) -> sparse.csr_array:
    against = np.ascontiguousarray(unit[anchors].T)
    size = max(16, SCORES_AT_ONCE // len(anchors))
    count = min(LOOKALIKES, len(anchors))

    def best(start: int) -> tuple[np.ndarray, np.ndarray]:
        scores = unit[start : start + size] @ against
        own = np.flatnonzero((anchors >= start) & (anchors < start + size))
        scores[anchors[own] - start, own] = 0
        columns = np.argpartition(scores, -count, axis=1)[:, -count:]
        # The power singles out near-copies, such as sequels and other editions.
        return anchors[columns], np.maximum(np.take_along_axis(scores, columns, axis=1), 0) ** 4

    return table_of(runtime.map(best, range(0, len(unit), size)), len(unit))


def _both_ways(table: sparse.csr_array) -> sparse.csr_array:
    """So that every item can be reached, with no row longer than NEIGHBOURS."""
    each = sparse.eye_array(table.shape[0], dtype=np.float32, format="csr")
    return pruned_product(each, table.maximum(table.T).tocsr(), NEIGHBOURS, own_too=False)

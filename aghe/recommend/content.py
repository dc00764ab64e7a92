"""What items are, apart from who took them. It is all that is known of an item without links."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from aghe.compose.retrieval.inputs import Inputs
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.compute.scaling import standardised
from aghe.compute.worker import spans
from aghe.encode.words import Tfidf
from aghe.graph.histories import Histories, starts_of
from aghe.recommend.neighbours import NEIGHBOURS, pruned_product, table_of
from aghe.recommend.statistics import scaled
from aghe.search.exact import exact_search

LOOKALIKES = 20
FACTS = (".numbers", ".categories")
COMPARED_PAIRS = 1e9  # Past it, look-alikes are sought only among the most popular items.
ITEMS_AT_ONCE = 4096
SHARED_PAIRS = 5e8  # Past it, the commonest words and the largest groups are left out.

Tables = dict[str, sparse.csr_array]  # Each (items, items), leading to the items that are most alike in one respect.


def anchors_of(histories: Histories) -> np.ndarray:
    """The sorted rows of the items among which look-alikes are sought: all, unless the catalogue is large."""
    count = histories.item_count
    popularity = np.bincount(histories.items, minlength=count)
    return np.sort(np.argsort(-popularity, kind="stable")[: max(1000, int(COMPARED_PAIRS / count))])


def lookalike_tables(inputs: Inputs, anchors: np.ndarray, runtime: Runtime) -> Tables:
    """For each wide block of the items' content, the nearest of the `anchors`."""
    tables = {
        f"alike in {name}": _both_ways(_lookalikes(unit_rows(standardised(block, 0)), anchors, runtime))
        for name, block in wide_blocks(inputs).items()
    }
    return _finished(tables)


def sharing_tables(inputs: Inputs, documents: Sequence[str]) -> Tables:
    """The items that share words, a neighbour or a link. `documents` has each item's text and categories."""
    tables = {}
    if any(documents):
        matrix = Tfidf.fit(documents).transform(documents)
        tables["alike in words"] = _both_ways(_sharing(matrix, matrix, LOOKALIKES).power(2))
    for name, matrix in inputs.item_groups.items():
        rarity = ((matrix.sum(axis=0) + 1) ** -0.5).astype(np.float32)
        tables[f"shares {name}"] = _sharing(matrix, (matrix * rarity).tocsr(), NEIGHBOURS)
    for name, matrix in inputs.item_links.items():
        tables[f"linked by {name}"] = _both_ways(matrix)
    return _finished(tables)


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
    against = unit[anchors]
    is_anchor = np.isin(np.arange(len(unit)), anchors)
    itself = (starts_of(is_anchor), np.arange(len(anchors)))

    def best(span: slice) -> tuple[np.ndarray, np.ndarray]:
        excluded = (itself[0][span.start : span.stop + 1], itself[1])
        found = exact_search(unit[span], against, LOOKALIKES, None, excluded)
        # The power singles out near-copies, such as sequels and other editions.
        return anchors[found.rows], np.maximum(found.scores, 0) ** 4

    return table_of(runtime.map(best, spans(len(unit), ITEMS_AT_ONCE)), len(unit))


def _finished(tables: Tables) -> Tables:
    return {name: scaled(table) for name, table in tables.items() if table.nnz}


def _both_ways(table: sparse.csr_array) -> sparse.csr_array:
    """So that every item can be reached, with no row longer than NEIGHBOURS."""
    each = sparse.eye_array(table.shape[0], dtype=np.float32, format="csr")
    return pruned_product(each, table.maximum(table.T).tocsr(), NEIGHBOURS, own_too=False)

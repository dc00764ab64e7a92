"""Tables that lead from an item to a few others, made from the links. Each is sparse, items by items."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from aghe.compute.runtime import Runtime
from aghe.graph.histories import Histories, starts_of
from aghe.recommend.users import Pairs

NEIGHBOURS = 100
REACH = 200  # Links further apart than this in one history are not counted together.
SEQUENCE_REACH = 20  # In baskets.
ITEMS_AT_ONCE = 4096
SHRINKAGE = 2  # Added to an item's count, so that one shared user does not make two rare items twins.


def shared_users(histories: Histories, seed: int, runtime: Runtime) -> sparse.csr_array:
    """The cosine of two items' users. A long history counts for less, as it says less about any two of its items."""
    _, firsts = np.unique(Pairs.of(histories).of_link, return_index=True)
    distinct = histories.where(np.bincount(firsts, minlength=len(histories.items)) > 0)
    return _nearby(distinct, np.ones(1), 0.5, seed, runtime)


def shared_baskets(histories: Histories, seed: int, runtime: Runtime) -> sparse.csr_array:
    """The cosine of two items' baskets."""
    baskets = Histories(
        starts_of(np.bincount(histories.baskets)), histories.items, histories.weights, None, histories.item_count
    )
    return shared_users(baskets, seed, runtime)


def next_items(histories: Histories, seed: int, runtime: Runtime) -> sparse.csr_array:
    """What users go on to soon after each item; and, counting less, what came shortly before."""
    gaps = np.arange(-SEQUENCE_REACH, SEQUENCE_REACH + 1)
    weights = np.where(gaps > 0, 1, 0.4) / np.maximum(np.abs(gaps), 1)
    weights[[0, -1]] = 0
    return _nearby(histories, weights, 0, seed, runtime)


def _nearby(
    histories: Histories, gap_weights: np.ndarray, damping: float, seed: int, runtime: Runtime
) -> sparse.csr_array:
    """Weighted counts of links near each other, as a cosine. A link counts by its history's length ** -damping."""
    from aghe.recommend.kernels import best_nearby

    count = histories.item_count
    # Where the reach ends inside a basket, chance must decide which part is near, and never the order of rows.
    order = np.argsort(histories.baskets + np.random.default_rng(seed).random(len(histories.items)), kind="stable")
    items = histories.items[order]
    by_length = np.maximum(histories.sizes, 1).astype(np.float32) ** -damping
    weights = np.minimum(histories.weights[order], 1) * by_length[histories.users]
    del order
    by_user = (*_windows(histories, len(gap_weights) // 2), items, histories.baskets.astype(np.int32), weights)
    links = np.arange(len(items), dtype=np.int32)
    by_item = sparse.csr_array((np.ones(len(links), bool), (items, links)), shape=(count, len(links)))
    typical = weights.mean() if len(weights) else 1
    scale = ((np.bincount(items, weights, count) + SHRINKAGE * typical) ** -0.5).astype(np.float32)

    def best(first: int) -> tuple[np.ndarray, np.ndarray]:
        own = np.arange(first, min(first + ITEMS_AT_ONCE, count))
        own_links = (own, by_item.indptr, by_item.indices)
        columns, values = best_nearby(own_links, by_user, gap_weights.astype(np.float32), scale, NEIGHBOURS)
        return columns, values * scale[own, None]

    return table_of(runtime.map(best, range(0, count, ITEMS_AT_ONCE)), count)


def _windows(histories: Histories, basket_reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (links,): the first link near a link, and the one after the last. A `basket_reach` of 0 sets no limit."""
    links = np.arange(len(histories.items), dtype=np.int32)
    starts = histories.starts.astype(np.int32)
    firsts = np.maximum(starts[histories.users], links - REACH)
    ends = np.minimum(starts[histories.users + 1], links + REACH + 1)
    if basket_reach:
        baskets = histories.baskets
        basket_starts = starts_of(np.bincount(baskets)).astype(np.int32)
        firsts = np.maximum(firsts, basket_starts.take(baskets - basket_reach + 1, mode="clip"))
        ends = np.minimum(ends, basket_starts.take(baskets + basket_reach, mode="clip"))
    return firsts, ends


def pruned_product(
    left: sparse.csr_array, right: sparse.csr_array, count: int, own_too: bool = True
) -> sparse.csr_array:
    """The `count` greatest entries in each row of `left @ right`; without the diagonal unless `own_too`."""
    from aghe.recommend.kernels import best_of_product

    rows = left.shape[0]
    excluded = (np.arange(rows + 1) * (not own_too), np.arange(rows, dtype=np.int32))
    starts, columns, values = parts_of(compact(left))
    best = best_of_product(
        (starts.astype(np.int64), columns, values),
        parts_of(compact(right)),
        excluded,
        np.ones(right.shape[1], bool),
        count,
    )
    return table_of([best], right.shape[1])


def table_of(pieces: Iterable[tuple[np.ndarray, np.ndarray]], width: int) -> sparse.csr_array:
    """From runs of rows, each as columns and values (rows, n). Cells whose value is 0 are left out."""
    tables = []
    for columns, values in pieces:
        kept = values != 0
        starts = starts_of(kept.sum(axis=1)).astype(np.int32)
        cells = (values[kept].astype(np.float32), columns[kept].astype(np.int32), starts)
        tables.append(sparse.csr_array(cells, shape=(len(columns), width)))
    return sparse.vstack(tables, format="csr")


def compact(table: sparse.csr_array) -> sparse.csr_array:
    """With the number types that the kernels take, so that each is compiled once and no request converts a table."""
    starts, columns = (part.astype(np.int32, copy=False) for part in (table.indptr, table.indices))
    return sparse.csr_array((table.data.astype(np.float32, copy=False), columns, starts), shape=table.shape)


def parts_of(table: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As the kernels take it."""
    return table.indptr, table.indices, table.data

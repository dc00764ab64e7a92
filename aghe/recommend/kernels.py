"""Compiled loops over sparse tables. A sparse matrix is passed as (starts, columns, values)."""

import numba
import numpy as np

SKIPPED = 1e-4  # A row with less of a history's weight than this is not read.


@numba.njit(nogil=True, cache=True)
def sums_at(rows: tuple, table: tuple, candidates: np.ndarray, item_count: int) -> np.ndarray:
    """`rows @ table`, at each user's candidates alone.

    `rows` has values of shape (entries, views), and `candidates` is (users, n), padded with -1. The result is
    (views + 1, users, n). Its last layer is the greatest single entry of the table's rows.
    """
    starts, sources, weights = rows
    table_starts, columns, values = table
    views = weights.shape[1]
    sums = np.zeros((views + 1, *candidates.shape), np.float32)
    slots = np.zeros(item_count + 1, np.int32)  # One more than each candidate's place. Padding lands on the last.
    for user in range(len(candidates)):
        for slot, item in enumerate(candidates[user]):
            slots[item] = slot + 1
        for entry in range(starts[user], starts[user + 1]):
            source = sources[entry]
            for cell in range(table_starts[source], table_starts[source + 1]):
                slot = slots[np.uint32(columns[cell])] - 1
                if slot >= 0:
                    for view in range(views):
                        sums[view, user, slot] += weights[entry, view] * values[cell]
                    sums[views, user, slot] = max(sums[views, user, slot], values[cell])
        for item in candidates[user]:
            slots[item] = 0
    return sums


@numba.njit(nogil=True, cache=True)
def best_of_product(rows: tuple, table: tuple, excluded: tuple, allowed: np.ndarray, count: int) -> tuple:
    """The `count` greatest positive entries in each row of `rows @ table`: columns (padded with -1) and values.

    `excluded` is (starts, columns) to leave out of each row, and `allowed` (items,) marks the columns to keep.
    """
    starts, sources, weights = rows
    table_starts, columns, values = table
    best = np.full((len(starts) - 1, count), -1, np.int32)
    best_values = np.zeros(best.shape, np.float32)
    totals = np.zeros(len(allowed), np.float32)
    touched = np.empty(len(allowed) + 1, np.int32)
    for row in range(len(best)):
        found = 0
        for entry in range(starts[row], starts[row + 1]):
            if weights[entry] < SKIPPED:
                continue
            for cell in range(table_starts[sources[entry]], table_starts[sources[entry] + 1]):
                if values[cell] > 0:
                    found = _add(totals, touched, found, columns[cell], weights[entry] * values[cell])
        for entry in range(excluded[0][row], excluded[0][row + 1]):
            totals[excluded[1][entry]] = 0
        _drain(totals, touched[:found], allowed, best[row], best_values[row])
    return best, best_values


@numba.njit(nogil=True, cache=True)
def best_nearby(by_item: tuple, by_user: tuple, gap_weights: np.ndarray, scale: np.ndarray, count: int) -> tuple:
    """For some items, the `count` others that share most histories with them: columns (padded with -1) and values.

    `by_item` is (the items, starts, their links). `by_user` is, for each link: the first and last + 1 of the links
    that count as near it, its item, its basket and its weight. Two links count by `gap_weights`, whose middle is for
    one basket and whose ends are for all greater gaps. `scale` (items,) multiplies the columns.
    """
    own_items, starts, links = by_item
    firsts, ends, items, baskets, weights = by_user
    middle = len(gap_weights) // 2
    best = np.full((len(own_items), count), -1, np.int32)
    best_values = np.zeros(best.shape, np.float32)
    totals = np.zeros(len(scale), np.float32)
    touched = np.empty(len(scale) + 1, np.int32)
    allowed = np.ones(len(scale), np.bool_)
    for row, item in enumerate(own_items):
        found = 0
        for link in links[starts[item] : starts[item + 1]]:
            for near in range(firsts[link], ends[link]):
                gap = min(max(baskets[near] - baskets[link], -middle), middle)
                found = _add(totals, touched, found, items[near], gap_weights[middle + gap] * weights[near])
        totals[item] = 0
        for other in touched[:found]:
            totals[other] *= scale[other]
        _drain(totals, touched[:found], allowed, best[row], best_values[row])
    return best, best_values


@numba.njit(nogil=True, cache=True, inline="always")
def _add(totals: np.ndarray, touched: np.ndarray, found: int, column: int, value: float) -> int:
    touched[found] = column
    is_first = totals[np.uint32(column)] == 0 and value > 0
    totals[np.uint32(column)] += value
    return found + is_first


@numba.njit(nogil=True, cache=True)
def _drain(totals: np.ndarray, touched: np.ndarray, allowed: np.ndarray, best: np.ndarray, values: np.ndarray) -> None:
    """Move the greatest of the touched totals into `best` and `values`, in falling order, and zero them all."""
    for column in touched:
        total = totals[column]
        totals[column] = 0
        if total > values[-1] and allowed[column]:
            place = len(best) - 1
            while place and values[place - 1] < total:
                best[place] = best[place - 1]
                values[place] = values[place - 1]
                place -= 1
            best[place] = column
            values[place] = total

"""Finding the items whose vectors have the largest inner product with a query's."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aghe.compute.runtime import gpu_for
from aghe.search.exact import exact_search, gpu_search
from aghe.search.ranking import NO_ROW, Ranking, RowLists, no_lists, take_lists

if TYPE_CHECKING:
    from aghe.search.quantised import QuantisedIndex

MAX_EXACT_ITEMS = 50_000  # Up to here, scoring every item takes about a millisecond.
MAX_GATHERED_ITEMS = 10_000  # A mask that allows no more than this is searched exactly, on a copy of those rows.
MAX_DEPTH = 2048  # A longer list is found faster by scoring every item.
MIN_RECALL = 0.96  # Vectors on which the quantised index measures less are searched exactly.
KEPT_MASKS = 8

_Search = Callable[[np.ndarray, int, RowLists], Ranking]  # Takes queries, k, and what each query excludes.


class Index:
    """Top-k by inner product over `vectors` (items, width). Make one with `build_index`. Threads may share it.

    Scores are always exact. On a large catalogue the candidates come from a `QuantisedIndex`, which misses a few.
    """

    def __init__(
        self, vectors: np.ndarray, present: np.ndarray | None = None, quantised: "QuantisedIndex | None" = None
    ) -> None:
        self.vectors = np.ascontiguousarray(vectors, np.float32)
        self._present = None if present is None or present.all() else present
        self._quantised = quantised if quantised and quantised.recall >= MIN_RECALL else None
        self._search_within = lru_cache(KEPT_MASKS)(
            partial(_choose_search, self.vectors, self._present, self._quantised)
        )

    @property
    def recall(self) -> float:
        """The share of the true best items that a search found, when the index was built."""
        return self._quantised.recall if self._quantised else 1.0

    def scores(self, query: np.ndarray) -> np.ndarray:
        """(items,): the inner product of every item with `query`, (width,), or minus infinity where it is missing."""
        scores = self.vectors @ query
        return scores if self._present is None else np.where(self._present, scores, -np.inf)

    def search(
        self, queries: np.ndarray, k: int, allowed: np.ndarray | None = None, exclude: RowLists | None = None
    ) -> Ranking:
        """Each query's best items, (queries, min(k, items)). A list is short only if no more items are allowed.

        The work is done on the calling thread, so give each thread a batch of about a thousand queries.

        Args:
            queries: (queries, width).
            k: The length of each list.
            allowed: The items that any query may get, (items,) of booleans. None allows all.
            exclude: The items that each query may not get.
        """
        queries = np.ascontiguousarray(queries, np.float32)
        k = min(k, len(self.vectors))
        exclude = exclude or no_lists(len(queries))
        if device := gpu_for(len(queries) * self.vectors.size):
            return gpu_search(queries, self.vectors, k, _both(allowed, self._present), exclude, device)
        mask_bits = None if allowed is None else np.packbits(allowed).tobytes()
        return self._search_within(mask_bits)(queries, k, exclude)

    def updated(self, vectors: np.ndarray, present: np.ndarray | None = None, threads: int = 1) -> "Index":
        """An index of the catalogue as it now is, with items added, changed or gone. Nothing is trained again.

        The arguments are those of `build_index`. The `vectors` must lie in the same space as before.
        """
        if self._quantised is None or not is_large(vectors, present):
            return build_index(vectors, present=present, threads=threads)
        vectors = np.ascontiguousarray(vectors, np.float32)
        return Index(vectors, present, self._quantised.updated(vectors, _present_rows(vectors, present), threads))

    def save(self, stem: Path) -> None:
        """Write what `load_index` needs besides the vectors, to files named `stem`.*. An exact index has none."""
        if self._quantised:
            self._quantised.save(stem)

    def __reduce__(self) -> tuple[type["Index"], tuple[object, ...]]:
        """For sending to a cluster's workers, without the cache of masks."""
        return Index, (self.vectors, self._present, self._quantised)


def build_index(
    vectors: np.ndarray,
    seed: int = 0,
    present: np.ndarray | None = None,
    queries: np.ndarray | None = None,
    threads: int = 1,
) -> Index:
    """An index that is exact, and free to build, up to MAX_EXACT_ITEMS.

    Args:
        vectors: (items, width), of any length.
        seed: Draws the rows that a large index is trained and measured on.
        present: The items that have a vector, (items,). The others are never found.
        queries: Some typical queries, (any number, width), on which recall is measured. By default, the items.
        threads: How many to build with.
    """
    if not is_large(vectors, present):
        return Index(vectors, present)
    from aghe.search.quantised import QuantisedIndex

    vectors = np.ascontiguousarray(vectors, np.float32)
    rows = _present_rows(vectors, present)
    return Index(vectors, present, QuantisedIndex.build(vectors, rows, queries, seed, threads))


def load_index(stem: Path, vectors: np.ndarray, present: np.ndarray | None = None) -> Index:
    """The index that `Index.save` wrote to `stem`. `vectors` and `present` are those that it was built with."""
    if not Path(f"{stem}.faiss").exists():
        return Index(vectors, present)
    from aghe.search.quantised import QuantisedIndex

    return Index(vectors, present, QuantisedIndex.load(stem))


def is_large(vectors: np.ndarray, present: np.ndarray | None = None) -> bool:
    """Whether `build_index` trains an approximate index for these arguments."""
    return len(_present_rows(vectors, present)) > MAX_EXACT_ITEMS


def _both(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    """What two masks both allow. None allows all."""
    if one is None:
        return other
    return one if other is None else one & other


def _present_rows(vectors: np.ndarray, present: np.ndarray | None) -> np.ndarray:
    return np.arange(len(vectors)) if present is None else np.flatnonzero(present)


def _choose_search(
    vectors: np.ndarray, present: np.ndarray | None, quantised: "QuantisedIndex | None", mask_bits: bytes | None
) -> _Search:
    """The quickest way to search among the items that a mask allows. The mask comes packed, to serve as a key."""
    allowed = present
    if mask_bits is not None:
        allowed = _both(present, np.unpackbits(np.frombuffer(mask_bits, np.uint8), count=len(vectors)).view(bool))

    if allowed is not None and allowed.sum() <= min(MAX_GATHERED_ITEMS, len(allowed) // 2):
        return _SubsetSearch(vectors, allowed)
    if quantised:
        return _ApproximateSearch(vectors, allowed, quantised)
    return lambda queries, k, excluded: exact_search(queries, vectors, k, allowed, excluded)


class _SubsetSearch:
    """Exact search on a copy of the few allowed rows."""

    def __init__(self, vectors: np.ndarray, allowed: np.ndarray) -> None:
        self._rows = np.flatnonzero(allowed)
        self._vectors = vectors[self._rows]
        self._position = np.full(len(vectors), NO_ROW, np.int32)
        self._position[self._rows] = np.arange(len(self._rows))

    def __call__(self, queries: np.ndarray, k: int, excluded: RowLists) -> Ranking:
        starts, rows = excluded
        positions, scores = exact_search(queries, self._vectors, k, None, (starts, self._position[rows]))
        result = Ranking.empty(len(queries), k)
        result.put(slice(None), Ranking(np.where(positions == NO_ROW, NO_ROW, self._rows[positions]), scores))
        return result


class _ApproximateSearch:
    """Search in the quantised index, and exact search for the queries that it cannot serve."""

    def __init__(self, vectors: np.ndarray, allowed: np.ndarray | None, quantised: "QuantisedIndex") -> None:
        self._vectors = vectors
        self._allowed = allowed
        self._quantised = quantised
        self._filter = quantised.filter(allowed)

    def __call__(self, queries: np.ndarray, k: int, excluded: RowLists) -> Ranking:
        # The excluded items may all be among the best, so a query looks that much deeper. Rounding the depth up
        # lets queries be searched together, and keeps a list from depending on the others in its batch.
        depths = _rounded_up(k + np.diff(excluded[0]))
        result = Ranking.empty(len(queries), k)
        for depth in np.unique(depths[depths <= MAX_DEPTH]).tolist():
            batch = np.flatnonzero(depths == depth)
            candidates = self._quantised.candidates(queries[batch], self._vectors, depth, self._filter)
            result.put(batch, candidates.without(take_lists(excluded, batch)).best(k))

        short = np.flatnonzero(result.lengths() < k)
        if len(short):
            result.put(
                short, exact_search(queries[short], self._vectors, k, self._allowed, take_lists(excluded, short))
            )
        return result


def _rounded_up(depths: np.ndarray) -> np.ndarray:
    """To the next of 16, 24, 32, 48, 64, 96 and so on."""
    depths = np.maximum(depths, 16)
    steps = 2 ** (np.log2(depths).astype(int) - 1)
    return -(-depths // steps) * steps

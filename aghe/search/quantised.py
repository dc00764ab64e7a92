"""The approximate index for large catalogues, on faiss.

Items are clustered into lists and stored as 4-bit product codes. A query scans the codes of its most promising
lists, and the best that it finds are scored again on their true vectors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import faiss
import numpy as np

from aghe.compute.linalg import sample_rows
from aghe.io.state import load_state, save_state
from aghe.search.exact import exact_search
from aghe.search.ranking import NO_ROW, Ranking, no_lists

TARGET_RECALL = 0.98  # On the sample queries. The margin keeps other queries above 0.95.
MEASURED_DEPTHS = (16, 128)
SAMPLE_QUERIES = 256
TRAINING_ROWS_PER_LIST = 48
CODE_TRAINING_ROWS = 4096
DIMENSIONS_PER_CODE = 2
MAX_OVERSAMPLING = 32
FAVOURITES = 128
ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class Filter:
    """The number of lists to scan under a mask, the favourites that it allows, and the mask as faiss takes it."""

    probes: int
    favourites: np.ndarray
    bits: np.ndarray | None = None


@dataclass(frozen=True)
class QuantisedIndex:
    """Candidates for `Index`.

    Attributes:
        codes: The lists and codes. An item's id there is its row.
        list_of_row: The list that each item is in, or -1, (items,).
        scales: Items are multiplied by these and queries divided, (width,), which leaves inner products as they are.
        rotation: Both are then rotated, (width, the codes' width), which does too.
        sample_queries: What recall is measured on, (queries, width).
        favourites: The items that score best for the mean query. Codes underrate such outliers, so they are always
            candidates. (FAVOURITES,), ascending.
        probes: How many lists a query scans.
        oversampling: How many candidates are scored again for each item wanted.
        recall: The lower of the recalls at MEASURED_DEPTHS.
    """

    codes: faiss.IndexIVFPQFastScan
    list_of_row: np.ndarray
    scales: np.ndarray
    rotation: np.ndarray
    sample_queries: np.ndarray
    favourites: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    probes: int = 1
    oversampling: int = 2
    recall: float = 0.0

    @classmethod
    def build(
        cls, vectors: np.ndarray, rows: np.ndarray, queries: np.ndarray | None, seed: int, threads: int
    ) -> "QuantisedIndex":
        """Index those `rows` of `vectors`. The other arguments are those of `build_index`."""
        if queries is None or not len(queries):
            queries = vectors[rows[sample_rows(len(rows), seed + 1, SAMPLE_QUERIES)]]
        queries = np.ascontiguousarray(queries[sample_rows(len(queries), seed, SAMPLE_QUERIES)], np.float32)

        lists = round(2 * len(rows) ** 0.5)
        sample = vectors[rows[sample_rows(len(rows), seed, TRAINING_ROWS_PER_LIST * lists)]]
        scales = _balancing_scales(sample, queries)
        rotation = _random_rotation(vectors.shape[1], seed)
        with _faiss_threads(threads):
            codes = _train_codes((sample * scales) @ rotation, lists, seed)
        return cls(codes, np.zeros(0, np.int32), scales, rotation, queries).updated(vectors, rows, threads)

    def updated(self, vectors: np.ndarray, rows: np.ndarray, threads: int) -> "QuantisedIndex":
        """An index of those `rows` of `vectors`, with this one's lists and code books. Its recall is measured anew."""
        codes = faiss.deserialize_index(faiss.serialize_index(self.codes))
        codes.reset()
        list_of_row = np.full(len(vectors), -1, np.int32)
        with _faiss_threads(threads), _assigning_by_distance(codes):
            for start in range(0, len(rows), ROWS_AT_ONCE):
                batch = rows[start : start + ROWS_AT_ONCE]
                codes.add_with_ids((vectors[batch] * self.scales) @ self.rotation, batch)
        for number in range(codes.nlist):
            if size := codes.invlists.list_size(number):
                list_of_row[faiss.rev_swig_ptr(codes.invlists.get_ids(number), size)] = number

        mean_scores = (vectors @ self.sample_queries.mean(axis=0))[rows]
        favourites = np.sort(rows[np.argsort(-mean_scores)[:FAVOURITES]])
        return replace(self, codes=codes, list_of_row=list_of_row, favourites=favourites)._calibrated(vectors)

    def filter(self, allowed: np.ndarray | None) -> Filter:
        """Prepare to search among the `allowed` items, (items,).

        A mask may rule out the very lists that are nearest a query. So enough are scanned that even the emptiest
        ones together hold as many allowed items as the usual number of whole lists.
        """
        if allowed is None:
            return Filter(self.probes, self.favourites)
        lists = self.codes.nlist
        sizes = np.bincount(self.list_of_row + 1, minlength=lists + 1)[1:]
        allowed_sizes = np.bincount(self.list_of_row[allowed] + 1, minlength=lists + 1)[1:]
        shares = np.sort((allowed_sizes / np.maximum(sizes, 1))[sizes > 0])
        probes = int(np.searchsorted(np.cumsum(shares), self.probes)) + 1
        return Filter(
            probes=probes if probes < len(shares) else lists,
            favourites=self.favourites[allowed[self.favourites]],
            bits=np.packbits(allowed, bitorder="little"),
        )

    def candidates(self, queries: np.ndarray, vectors: np.ndarray, depth: int, among: Filter) -> Ranking:
        """Items with their exact scores, in no order, that hold nearly all of each query's `depth` best."""
        deeper = max(1.0, depth / MEASURED_DEPTHS[-1])
        parameters = faiss.SearchParametersIVF(nprobe=min(round(among.probes * deeper), self.codes.nlist))
        if among.bits is not None:
            selector = faiss.IDSelectorBitmap(among.bits)
            parameters.sel = selector
        count = self.oversampling * (depth + MEASURED_DEPTHS[0]) // 2
        with _faiss_threads(1):
            _, found = self.codes.search((queries / self.scales) @ self.rotation, count, params=parameters)
            found[self.favourites.take(self.favourites.searchsorted(found), mode="clip") == found] = NO_ROW
            rows = np.hstack([found, np.broadcast_to(among.favourites, (len(queries), len(among.favourites)))])
            return Ranking(rows, _inner_products(queries, vectors, np.ascontiguousarray(rows)))

    def save(self, stem: Path) -> None:
        # faiss cannot open every path that Python can, so it only makes the bytes.
        faiss.serialize_index(self.codes).tofile(f"{stem}.faiss")
        save_state({name: value for name, value in vars(self).items() if name != "codes"}, stem)

    @classmethod
    def load(cls, stem: Path) -> "QuantisedIndex":
        return cls(faiss.deserialize_index(np.fromfile(f"{stem}.faiss", np.uint8)), **load_state(stem))

    def _calibrated(self, vectors: np.ndarray) -> "QuantisedIndex":
        """With the least effort that reaches TARGET_RECALL. Where none does, `recall` says so."""
        queries = self.sample_queries
        truth = exact_search(queries, vectors, MEASURED_DEPTHS[-1], self.list_of_row >= 0, no_lists(len(queries)))
        lists = self.codes.nlist

        # With every list scanned, only the codes lose items. They may lose half of what may be lost.
        index = replace(self, probes=lists, oversampling=3)
        while index._measure(vectors, truth) < (1 + TARGET_RECALL) / 2 and index.oversampling < MAX_OVERSAMPLING:
            index = replace(index, oversampling=round(1.5 * index.oversampling))

        for probes in np.unique(np.geomspace(8, lists, 20).round().astype(int)).tolist():
            index = replace(index, probes=probes)
            recall = index._measure(vectors, truth)
            if recall >= TARGET_RECALL:
                break
        return replace(index, recall=recall)

    def _measure(self, vectors: np.ndarray, truth: Ranking) -> float:
        """An item counts as found if it scores as well as the last true one, since equal items are as good."""
        recalls = []
        for depth in MEASURED_DEPTHS:
            found = self.candidates(self.sample_queries, vectors, depth, self.filter(None)).best(depth)
            last = truth.scores[:, depth - 1 : depth]
            recalls.append(float(np.mean(found.scores >= last - 1e-5 * np.abs(last))))
        return min(recalls)


def _balancing_scales(items: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """A score's error grows with the query's length times the items' spread. These scales make that product least."""
    weights = _off_zero(np.sqrt(np.mean(np.square(queries), axis=0)))
    spreads = _off_zero(items.std(axis=0))
    scaled_spreads = np.sqrt(weights * spreads)
    # If popularity stood out, popular items of all tastes would share lists, and be coded worst.
    widest = np.float32(np.quantile(scaled_spreads, 0.95))
    return np.minimum(scaled_spreads, widest) / spreads


def _off_zero(sizes: np.ndarray) -> np.ndarray:
    """Later queries and items may use a dimension that the samples do not."""
    return sizes + np.float32(0.1 * np.median(sizes) + 0.001 * sizes.mean() + 1e-12)


def _random_rotation(width: int, seed: int) -> np.ndarray:
    """Spreads a dominant dimension, such as popularity, over all the codes, and pads to an even number of them."""
    multiple = 2 * DIMENSIONS_PER_CODE
    padded = -(-width // multiple) * multiple
    orthogonal, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(padded, padded)))
    return np.ascontiguousarray(orthogonal[:width], np.float32)


def _train_codes(sample: np.ndarray, lists: int, seed: int) -> faiss.IndexIVFPQFastScan:
    width = sample.shape[1]
    kmeans = faiss.Kmeans(width, lists, niter=8, seed=seed % 2**31, min_points_per_centroid=1)
    kmeans.train(sample)
    centres = faiss.IndexFlatIP(width)
    centres.add(kmeans.centroids)

    codes = faiss.IndexIVFPQFastScan(centres, width, lists, width // DIMENSIONS_PER_CODE, 4, faiss.METRIC_INNER_PRODUCT)
    codes.by_residual = True
    codes.pq.cp.niter = 10
    with _assigning_by_distance(codes):
        codes.train(sample[sample_rows(len(sample), seed, CODE_TRAINING_ROWS)])
    return codes


@contextmanager
def _assigning_by_distance(codes: faiss.IndexIVFPQFastScan) -> Iterator[None]:
    """An item goes to the nearest centre, while a query goes to the centres with the largest inner product.

    By inner product, items too would all go to the few longest centres.
    """
    codes.quantizer.metric_type = faiss.METRIC_L2
    try:
        yield
    finally:
        codes.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT


def _inner_products(queries: np.ndarray, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of each query with its own `rows` (queries, candidates), without copying those vectors. A row of -1 gets -inf."""
    scores = np.empty(rows.shape, np.float32)
    arrays = map(faiss.swig_ptr, (scores, queries, vectors, rows))
    faiss.fvec_inner_products_by_idx(*arrays, vectors.shape[1], *rows.shape)
    return scores


@contextmanager
def _faiss_threads(count: int) -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)

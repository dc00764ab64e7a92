"""What a ranked list may hold: which items, and how many of a kind."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aghe.search.ranking import NO_ROW, Ranking

NO_BUCKET = -1
FIRST_CANDIDATES = 32
WIDENING = 4
CANDIDATES_AT_ONCE = 2_000_000

# Takes the numbers of some queries and a width. Gives each query that many scored candidates, or all that it has.
Fetch = Callable[[np.ndarray, int], Ranking]


@dataclass(frozen=True)
class Cap:
    """At most `limit` items of each bucket in a list. A bucket is one value of a column, such as a brand.

    Attributes:
        buckets: The buckets that each item is in, numbered from 0 and filled up with NO_BUCKET, (items, slots).
    """

    buckets: np.ndarray
    limit: int


@dataclass(frozen=True)
class Rules:
    """The rules of one request. `Catalogue.rules` makes them from what the user wrote.

    Attributes:
        allowed: The items that may be listed, (items,). None allows all.
        caps: From --max-per and groups.
    """

    allowed: np.ndarray | None = None
    caps: tuple[Cap, ...] = ()

    def best(self, candidates: np.ndarray, scores: np.ndarray, k: int) -> Ranking:
        """Each query's best `k` candidates under the rules, (queries, k), or narrower if `candidates` is.

        Args:
            candidates: Distinct item rows in any order, filled up with NO_ROW, (queries, candidates).
            scores: Their scores, in the same shape. One of -inf is never listed.
        """
        if self.allowed is not None:
            candidates = np.where(self.allowed[candidates], candidates, NO_ROW)
        if not self.caps:
            return Ranking(candidates, scores).best(k)

        ranked = Ranking(candidates, scores).best(candidates.shape[1])
        kept = np.zeros(candidates.shape, bool)
        for query, length in enumerate(ranked.lengths().tolist()):
            kept[query, self._within_caps(ranked.rows[query, :length], min(k, self._longest_list))] = True
        return Ranking(np.where(kept, ranked.rows, NO_ROW), ranked.scores).best(k)

    def fill(self, fetch: Fetch, queries: int, k: int) -> Ranking:
        """A list for each of that many `queries`, as long as `k` whenever the rules and the candidates allow.

        A query whose list is short is given more candidates, until it has had them all.
        """
        width = 2 * k if self.caps else k
        candidates = fetch(np.arange(queries), width)
        result = self.best(*candidates, k)
        pending = np.flatnonzero(self._could_grow(result, candidates, width, k))
        while len(pending):
            width *= WIDENING
            still_short = []
            for batch in np.array_split(pending, min(len(pending), 1 + len(pending) * width // CANDIDATES_AT_ONCE)):
                candidates = fetch(batch, width)
                lists = self.best(*candidates, k)
                result.put(batch, lists)
                still_short.append(batch[self._could_grow(lists, candidates, width, k)])
            pending = np.concatenate(still_short)
        return result

    def _could_grow(self, lists: Ranking, candidates: Ranking, width: int, k: int) -> np.ndarray:
        return (lists.lengths() < min(k, self._longest_list)) & (candidates.lengths() >= width)

    def _within_caps(self, rows: np.ndarray, k: int) -> list[int]:
        """The places of the first `k` of `rows` that no cap rules out, given those kept before them."""
        places: list[int] = []
        taken: Counter[tuple[int, int]] = Counter()  # By the number of the cap, and the bucket.
        start = 0
        while start < len(rows) and len(places) < k:
            chunk = np.arange(start, min(len(rows), 2 * start + FIRST_CANDIDATES))
            start += len(chunk)
            chunk = chunk[~self._in_full_bucket(rows[chunk], taken)] if taken else chunk
            by_cap = [cap.buckets[rows[chunk]].tolist() for cap in self.caps]
            for place, *slots in zip(chunk.tolist(), *by_cap, strict=True):
                buckets = [(cap, bucket) for cap, own in enumerate(slots) for bucket in own if bucket != NO_BUCKET]
                if all(taken[cap, bucket] < self.caps[cap].limit for cap, bucket in buckets):
                    taken.update(buckets)
                    places.append(place)
                    if len(places) == k:
                        break
        return places

    def _in_full_bucket(self, rows: np.ndarray, taken: Counter[tuple[int, int]]) -> np.ndarray:
        """Deep in a list most candidates are, and arrays pass over them far faster than a loop."""
        found = np.zeros(len(rows), bool)
        for number, cap in enumerate(self.caps):
            full = [bucket for (own, bucket), count in taken.items() if own == number and count >= cap.limit]
            found |= np.isin(cap.buckets[rows], full).any(axis=1)
        return found

    @cached_property
    def _longest_list(self) -> int:
        """No list can be longer. With three brands and one of each, a search stops at three, not at the last item."""
        longest = np.iinfo(np.int64).max
        for cap in self.caps:
            first_buckets = cap.buckets[:, 0] if self.allowed is None else cap.buckets[self.allowed, 0]
            uncapped = np.count_nonzero(first_buckets == NO_BUCKET)
            sizes = np.bincount(first_buckets[first_buckets != NO_BUCKET])
            longest = min(longest, int(uncapped + np.minimum(sizes, cap.limit).sum()))
        return longest

"""What the ranker knows of a user and a candidate. No signal depends on which other candidates there are."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.recommend.neighbours import parts_of
from aghe.recommend.statistics import Membership, Statistics
from aghe.recommend.users import Users

Features = dict[str, np.ndarray]  # Each (users, candidates), or (users, 1) if it is about the user alone.
OWN_HALF_LIVES = (0.7, 3, 9)  # In periods.
GAIN = 10  # Table sums are means over a history, so most are far below 1.


class Signal(Protocol):
    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        """`candidates` is (users, n) item rows. Where it is padded with -1, any finite value will do."""


@dataclass(frozen=True)
class VectorSignal:
    """The dot product, and the cosine to parts of the history. `items` is (items, width), popularity last."""

    items: np.ndarray
    temperature: float

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        sample = self.items[sample_rows(len(self.items), 0, 20_000)]
        centred = sample - sample.mean(axis=0)
        return sample.mean(axis=0), centred.T @ centred / len(sample)

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        mean, covariance = self._moments
        views = [name for name in ("all", "last", "recent") if name in users.views]
        queries = np.zeros((len(users), 1 + len(views), self.items.shape[1]), np.float32)
        queries[:, 0] = users.vectors
        for place, view in enumerate(views, start=1):
            queries[:, place, :-1] = unit_rows(users.mean_of(self.items, view)[:, :-1])
        products = np.stack([own @ self.items[rows].T for own, rows in zip(queries, candidates, strict=True)], axis=1)
        above_mean = products[0] - (users.vectors @ mean)[:, None]
        spread = np.sqrt(np.maximum(((users.vectors @ covariance) * users.vectors).sum(axis=1, keepdims=True), 1e-12))
        features = {"vectors": above_mean / self.temperature, "vectors, standardised": above_mean / spread}
        return features | {f"cosine to {view}": products[place] for place, view in enumerate(views, start=1)}


@dataclass(frozen=True)
class TableSignal:
    """How strongly the history leads to the candidate in each of some sparse (items, items) tables."""

    tables: Mapping[str, sparse.csr_array]
    views: tuple[str, ...]

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        views = [name for name in self.views if name in users.views]
        rows = (users.pairs.starts, users.pairs.items, np.column_stack([users.views[name] for name in views]))
        features: Features = {}
        for name, table in self.tables.items():
            sums = _damped_sums(rows, table, candidates)
            features |= {f"{name}: {view}": values for view, values in zip([*views, "nearest"], sums, strict=True)}
        return features


@dataclass(frozen=True)
class PassedOverSignal:
    """How near the candidate is to what the user saw and did not like."""

    table: sparse.csr_array

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        if users.interactions.liked.all():
            return {"near passed over": np.zeros((len(users), 1), np.float32)}
        passed = users.interactions.passed_over
        shares = (1 / users.interactions.links.sizes[passed.users, None]).astype(np.float32)
        return {"near passed over": _damped_sums((passed.starts, passed.items, shares), self.table, candidates)[0]}


@dataclass(frozen=True)
class SegmentSignal:
    """How well the candidate goes down with the user's friends, country and so on."""

    memberships: Mapping[str, Membership]
    favourites: Mapping[str, sparse.csr_array]

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        features = {}
        for name, table in self.favourites.items():
            starts, segments, shares = users.rows_of(self.memberships[name].matrix)
            features[f"segment {name}"] = _damped_sums((starts, segments, shares[:, None]), table, candidates)[0]
        return features


@dataclass(frozen=True)
class ItemSignal:
    """Columns (items,) that are the same for every user."""

    columns: Mapping[str, np.ndarray]

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        return {name: values[candidates] for name, values in self.columns.items()}


@dataclass(frozen=True)
class HistorySignal:
    """The user's habits, and their own past with the candidate."""

    statistics: Statistics
    repeats: bool

    def describe(self, users: Users, candidates: np.ndarray) -> Features:
        habits = {name: values[:, None] for name, values in self._habits(users).items()}
        features = habits | self._era(users, candidates)
        if self.repeats:
            places = users.pairs.find(candidates)
            # An item that the user never had has the place -1, where it finds the 0 that is put last.
            features |= {name: np.append(values, 0)[places] for name, values in self._own(users).items()}
        return features

    def _habits(self, users: Users) -> Features:
        histories, pairs = users.histories, users.pairs
        distinct = np.diff(pairs.starts)
        popularity = self.statistics.items["popular"][pairs.items]
        habits = {
            "history size": np.log1p(distinct),
            "mainstream": np.bincount(pairs.users, popularity * users.views["all"], len(users)),
            "comes back": np.log((histories.sizes + 1) / (distinct + 1)),
        }
        if histories.times is not None:
            habits["baskets"] = np.log1p(users.basket_counts)
        if self.statistics.period:
            habits["away for"] = np.log1p((users.now - users.last_times) / self.statistics.period)
        return habits

    def _era(self, users: Users, candidates: np.ndarray) -> Features:
        if not self.statistics.eras.size:
            return {}
        eras = self.statistics.era_starts.searchsorted(users.last_times)
        return {"popular at the last visit": self.statistics.eras[candidates, eras[:, None]]}

    def _own(self, users: Users) -> Features:
        """Each (pairs,)."""
        histories, pairs = users.histories, users.pairs
        counts = np.bincount(pairs.of_link, minlength=len(pairs.keys))
        own = {
            "own": np.ones(len(counts)),
            "own count": np.log1p(counts),
            "own share of baskets": np.sqrt(counts / users.basket_counts[pairs.users]),
            "own weight": np.log(pairs.total(histories.weights) / counts),
        }
        if histories.times is not None:
            own["own in the last basket"] = pairs.total(histories.basket_ages == 0).clip(0, 1)
            own["own in recent baskets"] = np.log1p(pairs.total(0.5 ** (histories.basket_ages / 3)))
            own["own baskets ago"] = np.log1p(-pairs.greatest(-histories.basket_ages))
        if histories.times is not None and self.statistics.period:
            ages = np.maximum(users.now - histories.times, 0) / self.statistics.period
            own |= {f"own fading by {life}": np.log1p(pairs.total(0.5 ** (ages / life))) for life in OWN_HALF_LIVES}
            own["own last had"] = np.log(0.1 - pairs.greatest(-ages))
            own["own first had"] = np.log1p(pairs.greatest(ages))
        return own


def _damped_sums(rows: tuple, table: sparse.csr_array, candidates: np.ndarray) -> np.ndarray:
    from aghe.recommend.kernels import sums_at

    return np.arcsinh(GAIN * sums_at(rows, parts_of(table), candidates, table.shape[1]))

"""Scores on the validation links, by which the settings and the stopping point are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from aghe.compose.retrieval.model import Links, Towers
from aghe.compose.retrieval.users import UserTower
from aghe.graph.histories import Histories

MAX_USERS = 8000
MIN_USERS = 1500
MAX_SCORES = 160_000_000
MAX_HISTORY_LINKS = 600_000
SCORES_AT_ONCE = 8_000_000
DEPTH = 50  # Of the NDCG. Deeper than any list that is shown, because that is less noisy.
SHORTLIST = 100
POPULARITY_WEIGHTS = (0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2)


@dataclass(frozen=True)
class Scored:
    """Towers, with the NDCG (users,) that they reach."""

    towers: Towers
    ndcgs: np.ndarray

    @property
    def ndcg(self) -> float:
        return float(self.ndcgs.mean())

    def clearly_beats(self, other: "Scored", standard_errors: float) -> bool:
        gains = self.ndcgs - other.ndcgs
        return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


class Validation:
    """A sample of the users who have both training links and held-out ones."""

    def __init__(self, training: Links, held_out: Histories, rng: np.random.Generator) -> None:
        sizes = training.histories.sizes
        users = rng.permutation(np.flatnonzero((sizes > 0) & (held_out.sizes > 0)))
        readable = int(np.searchsorted(sizes[users].cumsum(), MAX_HISTORY_LINKS))
        affordable = min(MAX_SCORES // held_out.item_count, readable)
        self.users = np.sort(users[: int(np.clip(affordable, MIN_USERS, MAX_USERS))])
        self.histories = training.histories.take(self.users)
        self.wanted = held_out.take(self.users).matrix().astype(bool)
        self.repeats = training.repeats
        self.hardware = training.hardware

    def score(self, towers: Towers, from_columns: np.ndarray | None = None) -> Scored:
        """The towers with their best popularity weight. `from_columns` has a row for each of `users`."""
        users = towers.users.vectors(towers.items, self.histories, from_columns)
        shortlists, scores = self._shortlists(users, towers.items)
        hits = self.wanted[np.arange(len(users))[:, None], shortlists].toarray() & np.isfinite(scores)
        discounts = 1 / np.log2(2 + np.arange(min(DEPTH, shortlists.shape[1])))
        ideal = discounts.cumsum()[np.minimum(np.diff(self.wanted.indptr), len(discounts)) - 1]
        found = np.flatnonzero(hits.any(axis=1))
        popularity = towers.items[shortlists[found], -1]

        def with_weight(weight: float) -> Scored:
            shifted = scores[found] + (weight - towers.users.popularity_weight) * popularity
            order = np.argsort(-shifted, axis=1)[:, :DEPTH]
            gains = np.zeros(len(users))
            gains[found] = np.take_along_axis(hits[found], order, axis=1) @ discounts
            return Scored(Towers(towers.items, replace(towers.users, popularity_weight=weight)), gains / ideal)

        curve = [with_weight(weight) for weight in POPULARITY_WEIGHTS]
        # The true curve is smooth, so averaging neighbours removes mostly noise.
        ndcgs = np.pad([scored.ndcg for scored in curve], 1, mode="edge")
        return curve[np.convolve(ndcgs, [1, 2, 1], mode="valid").argmax()]

    def tuned(
        self, given: Scored, name: str, values: Sequence[float], from_columns: np.ndarray | None = None
    ) -> Scored:
        """The best of these values for one number of the user tower, if it gains more than noise."""
        state = given.towers.users.to_state()
        towers = [UserTower.from_state(state | {name: value}) for value in values if value != state[name]]
        others = [self.score(Towers(given.towers.items, users), from_columns) for users in towers]
        best = max(others, key=lambda scored: scored.ndcg)
        return best if best.clearly_beats(given, standard_errors=1) else given

    def _shortlists(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best items and their scores, both (users, SHORTLIST)."""
        catalogue = self.hardware.floats(items).T
        shortlists, scores = [], []
        for batch in np.array_split(np.arange(len(users)), 1 + len(users) * len(items) // SCORES_AT_ONCE):
            products = (self.hardware.floats(users[batch]) @ catalogue).float()
            if not self.repeats:
                had = self.histories.take(batch)
                products[self.hardware.tensor(had.users), self.hardware.tensor(had.items)] = -torch.inf
            best = products.topk(min(SHORTLIST, len(items)), sorted=False)
            shortlists.append(best.indices.cpu().numpy())
            scores.append(best.values.cpu().numpy())
        return np.concatenate(shortlists), np.concatenate(scores)

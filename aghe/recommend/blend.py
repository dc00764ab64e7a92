"""Weights for the signals: a softmax over items, fitted so that held-out links are likely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from aghe.compute.linalg import sample_rows
from aghe.recommend.links import Links
from aghe.recommend.rerank import CANDIDATES, describe, fit_network, rescore
from aghe.recommend.signals import EVERYONE, Signal
from aghe.search.exact import top_k

SCORES_AT_ONCE = 500_000
MAX_USERS = 2000
MAX_SCORES = 2e8  # Users times items that a fit looks at.
LIKELY, RANDOM = 250, 250  # Items a user in a fit, beside the held-out ones.
MAX_ANSWERS = 50
PENALTY = 10.0

Weights = dict[str, list[float]]  # For each signal and history: of its standard score, and of that compressed.
Blend = dict[str, Any]  # The "weights", and the "network" for a second look, where there was enough to fit them on.


@dataclass(frozen=True)
class Scorer:
    """Scores the items of one pool, warm or cold. `known` is False for a visitor who is not in the graph."""

    signals: Sequence[Signal]
    links: Links
    pool: np.ndarray
    known: bool = True

    @property
    def names(self) -> list[str]:
        return [f"{signal.name}: {history}" for signal in self.signals for history in signal.histories]

    def standard_scores(self, users: np.ndarray) -> Iterator[np.ndarray]:
        """For each of `names`, users by pool, with each row's mean 0 and deviation 1."""
        from aghe.recommend.rows import standardised

        for signal in self.signals:
            for history in signal.histories:
                rows = users[:1] if history == EVERYONE else users
                scores = signal.scores(history, self.links, rows, self.known)
                yield standardised(np.require(scores, requirements=["C", "W"]), self.pool)

    def logits(self, users: np.ndarray, blend: Blend) -> np.ndarray:
        total, best, features = self._blended(users, blend.get("weights", {}))
        if network := blend.get("network"):
            first = np.take_along_axis(total, best, axis=1)
            second = rescore({name: np.array(values, np.float32) for name, values in network.items()}, features)
            second += logsumexp(first, axis=1, keepdims=True) - logsumexp(second, axis=1, keepdims=True)
            np.put_along_axis(total, best, second, axis=1)
        return total

    def _blended(self, users: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The linear blend, each user's best unseen candidates under it, and their description."""
        from aghe.recommend.rows import add_weighted, compress

        total, every = np.zeros((len(users), len(self.pool)), np.float32), list(self.standard_scores(users))
        for name, scores in zip(self.names, every, strict=True):
            add_weighted(total, scores, *map(np.float32, weights.get(name) or first_guess(name)))
        best = top_k(np.where(self.links.seen[users].toarray()[:, self.pool], -np.inf, total), CANDIDATES)[0]
        picked = [np.take_along_axis(values, best, axis=1) for values in (total, *every)]
        picked[1:] = map(compress, picked[1:])
        return total, best, describe(picked[0], self.links.starts[users + 1] - self.links.starts[users], picked[1:])

    def fit_blend(self, examples: "Examples", answers: sparse.csr_array, seed: int) -> Blend:
        """`examples` may have more signals than this scorer."""
        weights, features, hits = examples.fit(self.names), [], []
        answers = answers[:, self.pool]
        for users in batches(examples.users, len(self.pool)) if weights else ():
            _, best, described = self._blended(users, weights)
            features.append(described)
            hits.append(np.take_along_axis(answers[users].toarray(), best, axis=1))
        counts = np.diff(answers.indptr)[examples.users]
        return {
            "weights": weights,
            "network": fit_network(np.concatenate(features), np.concatenate(hits), counts, seed) if hits else None,
        }


def first_guess(name: str) -> list[float]:
    """The weights that a fit is drawn towards, and that stand where there is too little to fit on."""
    return [
        0.0,
        {"ease: all": 0.6, "neighbours: all": 0.4, "popular: everyone": 0.4, "content: all": 0.4}.get(name, 0.05),
    ]


def batches(users: np.ndarray, items: int) -> list[np.ndarray]:
    # Fewer users than this would leave the products waiting for memory.
    size = max(32, SCORES_AT_ONCE // items)
    return [users[start : start + size] for start in range(0, len(users), size)]


@dataclass(frozen=True)
class Examples:
    """For each user, some items: their features, the log of how many items each stands for, and the answers' shares."""

    names: list[str]
    users: np.ndarray
    features: np.ndarray
    offsets: np.ndarray
    wanted: np.ndarray

    @classmethod
    def draw(cls, scorer: Scorer, answers: sparse.csr_array, seed: int) -> "Examples":
        from aghe.recommend.rows import add_weighted, compress

        names, pool, rng = scorer.names, scorer.pool, np.random.default_rng(seed)
        answers = answers[:, pool]
        users = np.flatnonzero((np.diff(answers.indptr) > 0) & (np.diff(scorer.links.starts) > 0))
        users = users[sample_rows(len(users), seed, int(np.clip(MAX_SCORES / max(1, len(pool)), 200, MAX_USERS)))]
        width = min(len(pool), MAX_ANSWERS + LIKELY + RANDOM)
        features = np.zeros((len(users), width, 2 * len(names)), np.float32)
        offsets, wanted = np.zeros((2, len(users), width), np.float32)
        for rows in batches(np.arange(len(users)), max(1, len(pool))):
            scores, guess = [], np.zeros((len(rows), len(pool)), np.float32)
            for name, found in zip(names, scorer.standard_scores(users[rows]), strict=True):
                add_weighted(guess, found, *map(np.float32, first_guess(name)))
                scores.append(np.broadcast_to(found, guess.shape))
            seen = scorer.links.seen[users[rows]][:, pool].toarray()
            guess[seen] = -np.inf
            for place, row in enumerate(rows):
                own = rng.permutation(answers.indices[answers.indptr[users[row]] : answers.indptr[users[row] + 1]])[
                    :MAX_ANSWERS
                ]
                guess[place, own] = np.inf
                sure = min(width, len(own) + LIKELY)
                order = np.argpartition(-guess[place], sorted({len(own) - 1, sure - 1}))
                chosen = np.concatenate(
                    [order[:sure], order[sure:][rng.choice(len(pool) - sure, width - sure, replace=False)]]
                )
                features[row, :, 0::2] = np.column_stack([found[place, chosen] for found in scores]) if scores else 0
                offsets[row, sure:] = np.log(max(1, len(pool) - sure) / max(1, width - sure))
                offsets[row, seen[place, chosen] & (np.arange(width) >= len(own))] = -1e4
                wanted[row, : len(own)] = len(own) ** -0.5
        features[..., 1::2] = compress(features[..., 0::2])
        return cls(names, users, features, offsets, wanted)

    def fit(self, names: Sequence[str]) -> Weights:
        """Newton's method, which needs no tuning and few steps for so few weights."""
        if not names or not self.features.size:
            return {}
        features = self.features[..., np.repeat([name in names for name in self.names], 2)]
        flat, sizes = (features.reshape(-1, 2 * len(names)), self.wanted.sum(axis=1, keepdims=True))
        prior = weights = np.ravel([first_guess(name) for name in names])
        penalty = PENALTY * np.tile([10.0, 1.0], len(names))

        def loss_and_chances(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = (flat @ weights.astype(np.float32)).reshape(self.offsets.shape) + self.offsets
            logs = log_softmax(logits, axis=1)
            return float(penalty @ (weights - prior) ** 2 / 2 - (self.wanted * logs).sum(dtype=np.float64)), np.exp(
                logs
            )

        for _ in range(20):
            loss, chances = loss_and_chances(weights)
            gradient = (sizes * chances - self.wanted).ravel() @ flat + penalty * (weights - prior)
            spread = flat * np.sqrt(sizes * chances).reshape(-1, 1)
            means = (chances[:, None] @ features)[:, 0] * np.sqrt(sizes)
            step = np.linalg.solve(spread.T @ spread - means.T @ means + np.diag(penalty), gradient)
            scale = next(
                (scale for scale in 0.5 ** np.arange(8) if loss_and_chances(weights - scale * step)[0] <= loss), 0
            )
            weights = weights - scale * step
            if scale * (gradient @ step) < 1e-5 * loss:
                break
        return dict(zip(names, weights.reshape(-1, 2).tolist(), strict=True))

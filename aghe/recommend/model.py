"""The fitted recommender: one blend for items with links, another for items without."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from aghe.io.state import State
from aghe.recommend.blend import Blend, Scorer
from aghe.recommend.links import Links
from aghe.recommend.signals import Signal


@dataclass(frozen=True)
class Recommender:
    """`cold_rate` is how often one item without links is chosen, as a share of all choices."""

    links: Links
    signals: Sequence[Signal]
    warm_blend: Blend
    cold_blend: Blend
    cold_rate: float

    def log_chances(
        self, users: np.ndarray, visitor: Links | None = None, among: np.ndarray | None = None
    ) -> np.ndarray:
        """Users by items: the log of the chance that an item is the user's next. Seen items take no share of it."""
        links, warm = visitor or self.links, self.links.popularity > 0
        cold_share = min(0.5, self.cold_rate * np.count_nonzero(~warm))
        cold_signals = [signal for signal in self.signals if signal.for_cold]
        pools = (
            (warm, self.signals, self.warm_blend, 1 - cold_share),
            (~warm, cold_signals, self.cold_blend, cold_share),
        )
        result, seen = np.full((len(users), len(warm)), -np.inf, np.float32), links.seen[users].toarray()
        for members, signals, blend, share in pools:
            if (members if among is None else members & among).any():
                pool = np.flatnonzero(members)
                logits = Scorer(signals, links, pool, known=visitor is None).logits(users, blend)
                unseen = np.where(seen[:, pool], logits.min(axis=1, keepdims=True) - 30, logits)
                result[:, pool] = logits - logsumexp(unseen, axis=1, keepdims=True) + np.log(share)
        return result

    def state(self) -> State:
        links = self.links
        state: State = {"blends": [self.warm_blend, self.cold_blend, self.cold_rate], "signals": []}
        state |= {
            f"links.{name}": getattr(links, name) for name in ("starts", "items", "strength", "level", "time", "seen")
        }
        for signal in self.signals:
            factors: list[str | None] = []
            for matrix in signal.chain:
                # A dense matrix that comes again transposed is kept once.
                mirrors = bool(factors) and isinstance(matrix, np.ndarray) and matrix.base is signal.chain[0]
                factors.append(None if mirrors else f"{signal.name}.{len(factors)}")
                state |= {} if mirrors else {str(factors[-1]): matrix}
            state["signals"].append([signal.name, list(signal.histories), factors, signal.for_cold])
        return state

    @classmethod
    def restored(cls, state: State) -> "Recommender":
        def chain(factors: list[str | None]) -> list[Any]:
            return [state[name] if name else state[str(factors[0])].T for name in factors]

        links = Links(
            **{name.removeprefix("links."): value for name, value in state.items() if name.startswith("links.")}
        )
        signals = [Signal(name, kinds, chain(factors), for_cold) for name, kinds, factors, for_cold in state["signals"]]
        return cls(links, signals, *state["blends"])


def hide(
    scores: np.ndarray, seen: sparse.csr_array | None, own: np.ndarray | None, among: np.ndarray | None
) -> np.ndarray:
    """Set to -inf what must not be recommended: seen items, a node to itself, and all but the candidates."""
    if seen is not None:
        scores[seen.nonzero()] = -np.inf
    if own is not None:
        scores[np.arange(len(own)), own] = -np.inf
    if among is not None:
        scores[:, ~among] = -np.inf
    return scores

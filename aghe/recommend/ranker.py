"""The ranker: a weighted sum of the signals, plus a small network for what a sum cannot say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aghe.io.state import State

CLIP = 6  # In deviations. Today's statistics may reach beyond what the network was fitted on.


@dataclass(frozen=True)
class Ranker:
    """Gives the log odds that a user takes a candidate next.

    Attributes:
        names: The features that it reads. One that is missing counts as its mean.
        mean: (features,)
        spread: (features,)
        weights: (features,) Of the centred features, for the weighted sum.
        layers: The network's matrices (outputs, inputs + 1), with the bias last. There are none on little data.
        intercept: Added to every score.
    """

    names: Sequence[str]
    mean: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    layers: Sequence[np.ndarray] = ()
    intercept: float = 0.0

    def score(self, features: Mapping[str, np.ndarray], shape: tuple[int, int]) -> np.ndarray:
        """`shape` is (users, candidates), for the features and for the result."""
        inputs = np.empty((len(self.names), *shape), np.float32)
        for place, name in enumerate(self.names):
            inputs[place] = features.get(name, self.mean[place])
        return self.score_columns(inputs.reshape(len(self.names), -1)).reshape(shape)

    def score_columns(self, inputs: np.ndarray) -> np.ndarray:
        """(pairs,) from (features, pairs) float32, which is overwritten."""
        inputs -= self.mean[:, None]
        scores = self.weights @ inputs + np.float32(self.intercept)
        if not self.layers:
            return scores
        inputs /= self.spread[:, None]
        hidden = np.clip(inputs, -CLIP, CLIP, out=inputs)
        for depth, layer in enumerate(self.layers):
            if depth:
                np.maximum(hidden, 0, out=hidden)
            hidden = layer[:, :-1] @ hidden
            hidden += layer[:, -1:]
        return scores + hidden[0]

    def shifted(self, log_odds: float) -> "Ranker":
        return replace(self, intercept=self.intercept + float(log_odds))

    def state(self) -> State:
        layers = {f"layer.{depth}": layer for depth, layer in enumerate(self.layers)}
        arrays = {"mean": self.mean, "spread": self.spread, "weights": self.weights}
        return {"names": list(self.names), "intercept": self.intercept, **arrays, **layers}

    @classmethod
    def restored(cls, state: State) -> "Ranker":
        layers = [state[name] for name in sorted(state) if name.startswith("layer.")]
        return cls(state["names"], state["mean"], state["spread"], state["weights"], layers, state["intercept"])


def prior_ranker(prior: Mapping[str, float], intercept: float = -8.0) -> Ranker:
    """What ranks when there is nothing to learn from."""
    weights = np.array(list(prior.values()), np.float32)
    return Ranker(list(prior), np.zeros_like(weights), np.ones_like(weights), weights, intercept=intercept)

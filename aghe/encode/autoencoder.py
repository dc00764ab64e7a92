"""The denoising autoencoder that follows a backbone.

It starts as principal component analysis and learns a non-linear correction. One trained from random weights
would bend the backbone's distances, which are what classifiers and neighbour searches use.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from aghe.compute.linalg import centre_and_scale, principal_axes, sample_rows
from aghe.compute.runtime import Runtime
from aghe.io.state import State
from aghe.recipe.settings import EncoderSettings

ROWS_AT_ONCE = 8192
ENCODER_WEIGHTS = ("network.encoder.0.weight", "network.encoder.0.bias", "network.encoder.2.weight")


def corrected_projection(inputs: Any, axes: Any, correction: Iterable[Any], gelu: Callable[[Any], Any]) -> Any:
    """One half of the network, on tensors while it learns and on arrays afterwards: (rows, outputs).

    Args:
        inputs: (rows, width).
        axes: (width, outputs).
        correction: A hidden layer's weights, (hidden, width), and bias; and the output's weights, (outputs, hidden).
        gelu: The activation, for this kind of array.
    """
    hidden_weights, hidden_bias, output_weights = correction
    hidden = gelu(inputs @ hidden_weights.T + hidden_bias)
    return inputs @ axes + hidden @ output_weights.T


def _gelu(values: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return values * ndtr(values)


@dataclass
class Autoencoder:
    """Narrows vectors to `settings.dim`, or passes them on where `settings.autoencoder` is off."""

    settings: EncoderSettings
    seed: int
    runtime: Runtime

    def fit(self, inputs: np.ndarray) -> State:
        """Learn to rebuild `inputs`, (rows, width), from a noisy copy."""
        if not self.settings.autoencoder:
            return {}
        from aghe.encode.autoencoder_training import trained_weights

        sample = inputs[sample_rows(len(inputs), self.seed)]
        mean, scale = centre_and_scale(sample)
        scale *= sample.shape[1] ** 0.5  # Each column then has a variance of about 1.
        sample = (sample - mean) * scale
        axes = principal_axes(sample, self.settings.dim, self.seed)
        return {"mean": mean, "scale": scale, **trained_weights(sample, axes, self.seed, self.runtime)}

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        """The codes of `inputs`, (rows, dim), by the network in `state`."""
        if "network.axes" not in state:
            return inputs
        axes = state["network.axes"]
        correction = [state[name] for name in ENCODER_WEIGHTS]
        codes = np.empty((len(inputs), axes.shape[1]), np.float32)
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            scaled = (inputs[rows] - state["mean"]) * state["scale"]
            codes[rows] = corrected_projection(scaled, axes, correction, _gelu)
        return codes

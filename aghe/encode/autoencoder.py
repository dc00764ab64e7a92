"""The denoising autoencoder that follows a backbone.

It starts as principal component analysis and learns a non-linear correction. One trained from random weights
would bend the backbone's distances, which are what classifiers and neighbour searches use.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from aghe.compute.linalg import centre_and_scale, principal_axes, sample_rows
from aghe.compute.runtime import Runtime
from aghe.compute.training import seeded
from aghe.encode.training import in_batches, restore, train
from aghe.io.state import State
from aghe.recipe.settings import EncoderSettings

HIDDEN = 128
NOISE = 0.3  # Of the input's standard deviation.


class _Network(nn.Module):
    """Projects on `axes`, (width, dim), and back, each way with a correction that starts at zero."""

    def __init__(self, axes: np.ndarray) -> None:
        super().__init__()
        width, dim = axes.shape
        self.axes = nn.Buffer(torch.tensor(axes))
        self.encoder = _correction(width, dim)
        self.decoder = _correction(dim, width)

    def encode(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs @ self.axes + self.encoder(inputs)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        code = self.encode(inputs)
        return code @ self.axes.T + self.decoder(code)


def _correction(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(HIDDEN, outputs, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.GELU(), last)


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
        sample = inputs[sample_rows(len(inputs), self.seed)]
        mean, scale = centre_and_scale(sample)
        scale *= sample.shape[1] ** 0.5  # Each column then has a variance of about 1.
        sample = (sample - mean) * scale
        device = self.runtime.torch_device()
        clean = torch.tensor(sample, device=device)
        with seeded(self.seed):
            network = _Network(principal_axes(sample, self.settings.dim, self.seed)).to(device)

            def loss(rows: torch.Tensor) -> torch.Tensor:
                noise = NOISE * torch.randn(len(rows), clean.shape[1]).to(device)
                return nn.functional.mse_loss(network(clean[rows] + noise), clean[rows])

            weights = train(network, loss, len(sample), self.runtime, steps=300, batch=256, rate=1e-3)
        return {"mean": mean, "scale": scale, **weights}

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        """The codes of `inputs`, (rows, dim), by the network in `state`."""
        if "network.axes" not in state:
            return inputs
        device = self.runtime.torch_device()
        network = restore(lambda: _Network(state["network.axes"]), state, device)

        def code(rows: slice) -> torch.Tensor:
            scaled = (inputs[rows] - state["mean"]) * state["scale"]
            return network.encode(torch.tensor(scaled, device=device))

        return in_batches(code, len(inputs), 8192)

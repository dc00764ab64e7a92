"""Training the denoising autoencoder that follows a backbone."""

import numpy as np
import torch
from torch import nn

from aghe.compute.runtime import Runtime
from aghe.compute.training import seeded
from aghe.encode.autoencoder import corrected_projection
from aghe.encode.training import train
from aghe.io.state import State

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

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        code = corrected_projection(inputs, self.axes, self.encoder.parameters(), nn.functional.gelu)
        return corrected_projection(code, self.axes.T, self.decoder.parameters(), nn.functional.gelu)


def _correction(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(HIDDEN, outputs, bias=False)
    nn.init.zeros_(last.weight)
    return nn.ModuleDict({"0": nn.Linear(inputs, HIDDEN), "2": last})  # As stored states name them.


def trained_weights(sample: np.ndarray, axes: np.ndarray, seed: int, runtime: Runtime) -> State:
    """Learn to rebuild `sample`, (rows, width), from a noisy copy, starting from its principal `axes`, (width, dim)."""
    device = runtime.torch_device()
    clean = torch.tensor(sample, device=device)
    with seeded(seed):
        network = _Network(axes).to(device)

        def loss(rows: torch.Tensor) -> torch.Tensor:
            noise = NOISE * torch.randn(len(rows), clean.shape[1]).to(device)
            return nn.functional.mse_loss(network(clean[rows] + noise), clean[rows])

        return train(network, loss, len(sample), runtime, steps=300, batch=256, rate=1e-3)

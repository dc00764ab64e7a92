"""SeHGNN's network (Yang et al. 2023, https://arxiv.org/abs/2207.02547)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from aghe.recipe.settings import SehgnnSettings


class Outputs(NamedTuple):
    logits: torch.Tensor  # (nodes, classes)
    fused: torch.Tensor  # (nodes, width)
    attention: torch.Tensor  # (nodes, metapaths)


class Network(nn.Module):
    """No layer looks across nodes, so a prediction does not depend on its batch.

    Args:
        widths: The width of each metapath's tensor.
        classes: The number of logits.
        seed: Draws the dropout masks.
    """

    def __init__(self, widths: Sequence[int], classes: int, settings: SehgnnSettings, seed: int) -> None:
        super().__init__()
        paths = len(widths)
        width = settings.width
        rng = np.random.default_rng(seed)

        self.embed = nn.ParameterList(torch.empty(size, width).uniform_(-0.1, 0.1) for size in widths)
        self.project = nn.Sequential(Dropout(settings.input_dropout, rng))
        for _ in range(settings.projection_layers):
            self.project.extend(
                [PerPathLinear(paths, width), nn.LayerNorm([paths, width]), nn.ReLU(), Dropout(settings.dropout, rng)]
            )
        self.path_dropout = Dropout(settings.path_dropout, rng)

        self.fusion: nn.Module
        if settings.fusion == "transformer":
            self.fusion = TransformerFusion(width)
            self.join = nn.Linear(paths * width, width)
        else:
            self.fusion = WeightedSumFusion(width)
            self.join = nn.Linear(width, width)

        self.head = nn.Sequential()
        for _ in range(settings.head_layers):
            self.head.extend([nn.LayerNorm(width), nn.PReLU(), Dropout(settings.dropout, rng), nn.Linear(width, width)])
        self.head[-1] = nn.Linear(width, classes)

    def forward(self, tensors: Sequence[torch.Tensor]) -> Outputs:
        """From a tensor for each metapath, (nodes, its width)."""
        embedded = [tensor @ weight for tensor, weight in zip(tensors, self.embed, strict=True)]
        paths = torch.stack(embedded, dim=1)  # (nodes, metapaths, width)
        kept_paths = self.path_dropout(paths.new_ones(*paths.shape[:2], 1))
        fused, attention = self.fusion(self.project(paths) * kept_paths)
        fused = self.join(fused)
        return Outputs(self.head(fused), fused, attention)


class TransformerFusion(nn.Module):
    """Attention between a node's metapaths."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key_width = max(1, width // 4)
        self.sizes = [self.key_width, self.key_width, width]
        self.query_key_value = nn.Linear(width, sum(self.sizes))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, paths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (nodes, metapaths, width) to (nodes, metapaths * width), and the attention that each path received."""
        query, key, value = self.query_key_value(paths).split(self.sizes, dim=-1)
        attention = (query @ key.mT / self.key_width**0.5).softmax(dim=-1)
        mixed = self.gate * (attention @ value) + paths
        return mixed.flatten(1), attention.mean(dim=1)


class WeightedSumFusion(nn.Module):
    """The paper's variant 4. Weights are each node's own, not a batch's mean as in HAN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def forward(self, paths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (nodes, metapaths, width) to (nodes, width), and the weight of each path."""
        weights = self.score(paths).softmax(dim=1)
        return (weights * paths).sum(dim=1), weights[..., 0]


class PerPathLinear(nn.Module):
    """A linear layer of its own for each metapath. Input and output are (nodes, metapaths, width)."""

    def __init__(self, paths: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(paths, width, width).uniform_(-1, 1) * (3 / width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(paths, 1, width))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, values.transpose(0, 1), self.weight).transpose(0, 1)


class Dropout(nn.Module):
    """torch draws a mask slowly on a CPU, where that took as long as the products. Random bytes are quick."""

    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        super().__init__()
        self.threshold = round(256 * rate)  # A value is dropped if its byte is under this.
        self.rng = rng

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if not self.training or not self.threshold:
            return values
        if values.device.type != "cpu":
            return nn.functional.dropout(values, self.threshold / 256)
        count = values.numel()
        random_bytes = self.rng.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
        kept = (random_bytes >= self.threshold).view(np.uint8)
        mask = torch.from_numpy(kept).view(values.shape).to(values.dtype)
        return values * mask.mul_(256 / (256 - self.threshold))

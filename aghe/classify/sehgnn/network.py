"""SeHGNN's network (Yang et al. 2023, https://arxiv.org/abs/2207.02547)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from aghe.recipe.settings import SehgnnSettings


class Dropout(nn.Module):
    """torch draws a mask slowly on a CPU, where that took as long as the products. Random bytes are quick."""

    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        super().__init__()
        self.threshold, self.rng = round(256 * rate), rng

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if not self.training or not self.threshold:
            return values
        if values.device.type != "cpu":
            return nn.functional.dropout(values, self.threshold / 256)
        draws = self.rng.bit_generator.random_raw(-(-values.numel() // 8)).view(np.uint8)[: values.numel()]
        mask = torch.from_numpy((draws >= self.threshold).view(np.uint8)).view(values.shape).to(values.dtype)
        return values * mask.mul_(256 / (256 - self.threshold))


class PerPath(nn.Module):
    """A linear layer of its own for each metapath."""

    def __init__(self, paths: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(paths, width, width).uniform_(-1, 1) * (3 / width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(paths, 1, width))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.baddbmm(self.bias, values.transpose(0, 1), self.weight).transpose(0, 1)


class TransformerFusion(nn.Module):
    """Attention between a node's metapaths. Returns the new vectors, and the attention that each path received."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sizes = [max(1, width // 4), max(1, width // 4), width]
        self.query_key_value = nn.Linear(width, sum(self.sizes))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, paths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        query, key, value = self.query_key_value(paths).split(self.sizes, dim=-1)
        attention = (query @ key.mT / self.sizes[0] ** 0.5).softmax(dim=-1)
        return (self.gate * (attention @ value) + paths).flatten(1), attention.mean(dim=1)


class WeightedSumFusion(nn.Module):
    """The paper's variant 4. Weights are each node's own, not a batch's mean as in HAN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def forward(self, paths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        weights = self.score(paths).softmax(dim=1)
        return (weights * paths).sum(dim=1), weights[..., 0]


class Network(nn.Module):
    """No layer looks across nodes, so a prediction does not depend on its batch."""

    def __init__(self, widths: Sequence[int], classes: int, settings: SehgnnSettings, seed: int) -> None:
        super().__init__()
        paths, width, rng = len(widths), settings.width, np.random.default_rng(seed)
        self.embed = nn.ParameterList(torch.empty(size, width).uniform_(-0.1, 0.1) for size in widths)
        self.project = nn.Sequential(Dropout(settings.input_dropout, rng))
        for _ in range(settings.projection_layers):
            self.project.extend(
                [PerPath(paths, width), nn.LayerNorm([paths, width]), nn.ReLU(), Dropout(settings.dropout, rng)]
            )
        self.path_dropout = Dropout(settings.path_dropout, rng)
        transformer = settings.fusion == "transformer"
        self.fusion = TransformerFusion(width) if transformer else WeightedSumFusion(width)
        self.join = nn.Linear(paths * width if transformer else width, width)
        self.head = nn.Sequential()
        for _ in range(settings.head_layers):
            self.head.extend([nn.LayerNorm(width), nn.PReLU(), Dropout(settings.dropout, rng), nn.Linear(width, width)])
        self.head[-1] = nn.Linear(width, classes)

    def forward(self, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Logits, the fused vectors, and the attention on each metapath."""
        paths = torch.stack([tensor @ weight for tensor, weight in zip(tensors, self.embed, strict=True)], dim=1)
        kept = self.path_dropout(paths.new_ones(*paths.shape[:2], 1))
        fused, attention = self.fusion(self.project(paths) * kept)
        fused = self.join(fused)
        return self.head(fused), fused, attention

"""Images without a download: a convolutional autoencoder over thumbnails."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import nn

from aghe.compute.runtime import Runtime
from aghe.encode.backbone import mean_by_row
from aghe.encode.training import in_batches, restore, seeded, train
from aghe.io.images.decode import open_rgb
from aghe.io.images.locate import files_by_row
from aghe.io.state import State
from aghe.recipe.settings import ImageSettings

SIDE = 32
MAX_DIM = 64  # A thumbnail holds little more.

Thumbnails = tuple[np.ndarray, np.ndarray]  # All images, and how many belong to each node.


class _Network(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, 2, 1), nn.GELU(), nn.Conv2d(16, 32, 4, 2, 1), nn.GELU()),
            *(nn.Conv2d(32, 32, 4, 2, 1), nn.GELU(), nn.Flatten(), nn.Linear(32 * 4 * 4, dim)),
        )
        self.decoder = nn.Sequential(
            *(nn.Linear(dim, 32 * 4 * 4), nn.Unflatten(1, (32, 4, 4)), nn.ConvTranspose2d(32, 32, 4, 2, 1), nn.GELU()),
            *(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.GELU(), nn.ConvTranspose2d(16, 3, 4, 2, 1)),
        )


@dataclass
class PixelEncoder:
    settings: ImageSettings
    seed: int
    runtime: Runtime

    def read(self, rows: pa.Table) -> Thumbnails:
        _, paths, sizes = files_by_row(rows)
        thumbnails = np.empty((len(paths), SIDE, SIDE, 3), np.uint8)
        with (
            ThreadPoolExecutor(self.runtime.threads) as pool,
            self.runtime.progress("Reading images", len(paths), "images") as bar,
        ):
            for index, thumbnail in enumerate(pool.map(_thumbnail, paths)):
                thumbnails[index] = thumbnail
                bar.update()
        return thumbnails, sizes

    def fit(self, inputs: Thumbnails) -> State:
        images, device = torch.from_numpy(inputs[0]), self.runtime.torch_device()
        dim = min(self.settings.dim, MAX_DIM)
        with seeded(self.seed):
            network = _Network(dim).to(device)

            def loss(rows: torch.Tensor) -> torch.Tensor:
                pixels = _scaled(images[rows], device)
                return nn.functional.mse_loss(network.decoder(network.encoder(pixels)), pixels)

            steps = int(np.clip(len(images) // 2, 100, 1000))
            return {"dim": dim, **train(network, loss, len(images), self.runtime, steps=steps, batch=64, rate=3e-3)}

    def transform(self, state: State, inputs: Thumbnails) -> np.ndarray:
        images, device = torch.from_numpy(inputs[0]), self.runtime.torch_device()
        network = restore(lambda: _Network(state["dim"]), state, device)
        codes = in_batches(lambda rows: network.encoder(_scaled(images[rows], device)), len(images), 1024)
        return mean_by_row(codes, inputs[1])


def _thumbnail(path: Path) -> np.ndarray:
    return np.asarray(open_rgb(path, at_least=2 * SIDE).resize((SIDE, SIDE), Image.Resampling.BOX))


def _scaled(images: torch.Tensor, device: torch.device) -> torch.Tensor:
    return images.to(device).permute(0, 3, 1, 2) / 127.5 - 1

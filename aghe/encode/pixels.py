"""Images without a download: a convolutional autoencoder over thumbnails."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import nn

from aghe.compute.linalg import mean_of_runs
from aghe.compute.training import seeded
from aghe.encode.encoder import Encoder
from aghe.encode.training import in_batches, restore, train
from aghe.io.images.decode import open_rgb
from aghe.io.images.locate import files_by_row
from aghe.io.state import State
from aghe.recipe.settings import ImageSettings

SIDE = 32
MAX_DIM = 64  # A thumbnail holds little more.
MIN_STEPS = 100
MAX_STEPS = 1000


class Thumbnails(NamedTuple):
    pixels: np.ndarray  # (images, SIDE, SIDE, 3), in the order of the rows.
    per_row: np.ndarray  # How many images each row has.


class _Network(nn.Module):
    """Each convolution halves the side, from 32 to 4, and each of the decoder's doubles it."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 16, kernel_size=4, stride=2, padding=1),
            nn.GELU(),
            nn.Conv2d(16, 32, kernel_size=4, stride=2, padding=1),
            nn.GELU(),
            nn.Conv2d(32, 32, kernel_size=4, stride=2, padding=1),
            nn.GELU(),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, dim),
        )
        self.decoder = nn.Sequential(
            nn.Linear(dim, 32 * 4 * 4),
            nn.Unflatten(1, (32, 4, 4)),
            nn.ConvTranspose2d(32, 32, kernel_size=4, stride=2, padding=1),
            nn.GELU(),
            nn.ConvTranspose2d(32, 16, kernel_size=4, stride=2, padding=1),
            nn.GELU(),
            nn.ConvTranspose2d(16, 3, kernel_size=4, stride=2, padding=1),
        )


class PixelEncoder(Encoder[ImageSettings, Thumbnails]):
    def read(self, rows: pa.Table) -> Thumbnails:
        _, paths, per_row = files_by_row(rows)
        pixels = np.empty((len(paths), SIDE, SIDE, 3), np.uint8)
        with (
            ThreadPoolExecutor(self.runtime.threads) as pool,
            self.runtime.progress("Reading images", len(paths), "images") as bar,
        ):
            for index, thumbnail in enumerate(pool.map(_thumbnail, paths)):
                pixels[index] = thumbnail
                bar.update()
        return Thumbnails(pixels, per_row)

    def fit(self, inputs: Thumbnails) -> State:
        device = self.runtime.torch_device()
        images = torch.from_numpy(inputs.pixels)
        dim = min(self.settings.dim, MAX_DIM)
        steps = int(np.clip(len(images) // 2, MIN_STEPS, MAX_STEPS))
        with seeded(self.seed):
            network = _Network(dim).to(device)

            def loss(rows: torch.Tensor) -> torch.Tensor:
                pixels = _scaled(images[rows], device)
                return nn.functional.mse_loss(network.decoder(network.encoder(pixels)), pixels)

            weights = train(network, loss, len(images), self.runtime, steps=steps, batch=64, rate=3e-3)
        return {"dim": dim, **weights}

    def transform(self, state: State, inputs: Thumbnails) -> np.ndarray:
        device = self.runtime.torch_device()
        images = torch.from_numpy(inputs.pixels)
        network = restore(lambda: _Network(state["dim"]), state, device)
        codes = in_batches(lambda rows: network.encoder(_scaled(images[rows], device)), len(images), 1024)
        return mean_of_runs(codes, inputs.per_row)


def _thumbnail(path: Path) -> np.ndarray:
    return np.asarray(open_rgb(path, at_least=2 * SIDE).resize((SIDE, SIDE), Image.Resampling.BOX))


def _scaled(images: torch.Tensor, device: torch.device) -> torch.Tensor:
    """(images, 3, SIDE, SIDE), from -1 to 1."""
    return images.to(device).permute(0, 3, 1, 2) / 127.5 - 1

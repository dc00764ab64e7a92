"""Images through a pretrained vision model, then the autoencoder."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from aghe.cache import Cache
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.backbone import cached_vectors, load, load_network, mean_by_row, mixed_precision
from aghe.encode.hub import identify, model_folder
from aghe.errors import AgheError
from aghe.files import digest_of
from aghe.images.decode import open_rgb
from aghe.images.locate import files_by_row
from aghe.linalg import unit_rows
from aghe.recipe.settings import ImageSettings
from aghe.runtime import Runtime

DINO_PATCHES = 150  # 140 by 210 pixels for a poster.
SHAPES = (2 / 3, 1, 3 / 2)


@dataclass
class ImageEncoder(Autoencoder):
    settings: ImageSettings

    def read(self, rows: pa.Table) -> np.ndarray:
        settings, runtime = self.settings, self.runtime
        model = identify(settings.encoder, settings.revision, runtime.offline)
        digests, paths, sizes = files_by_row(rows)
        cache = Cache(f"vectors/image-{digest_of([model.revision, settings.patches, settings.precision])}")

        def encode(batches: list[list[Path]]) -> Iterator[np.ndarray]:
            return ImageBackbone(model_folder(model, runtime.offline), settings, runtime).stream(batches)

        batch = 256 if runtime.torch_device().type == "cuda" else 32
        vectors = cached_vectors(dict(zip(digests, paths, strict=True)), cache, encode, runtime, "images", batch)
        return unit_rows(mean_by_row(np.stack([vectors[digest] for digest in digests]), sizes))


class ImageBackbone:
    """With `patches`, an image is scaled whole to about that many; otherwise the model's own processor prepares it."""

    def __init__(self, folder: Path, settings: ImageSettings, runtime: Runtime) -> None:
        self.settings, self.threads, self.device = settings, runtime.threads, runtime.torch_device()
        network, self.has_pooler = load_network(folder)
        paired = hasattr(network, "get_image_features")
        if paired:
            network.text_model = None
        elif network.main_input_name != "pixel_values":
            raise AgheError(f'image.encoder = "{settings.encoder}" is not an image model.')
        network.to(self.device)
        self.forward = network.get_image_features if paired else network
        self.processor = load("AutoImageProcessor", folder)
        config = getattr(network.config, "vision_config", network.config)
        any_size = config.model_type.startswith("dinov")
        self.patches = settings.patches or (DINO_PATCHES if any_size else None)
        self.patch_size = getattr(config, "patch_size", None)
        if self.patches and not self.patch_size:
            raise AgheError(f'image.patches is set, but "{settings.encoder}" does not cut images into patches.')
        self.options = {"interpolate_pos_encoding": True} if self.patches and not any_size else {}

    def stream(self, batches: list[list[Path]]) -> Iterator[np.ndarray]:
        """Decodes the next batch while the model works on this one."""
        with ThreadPoolExecutor(self.threads) as pool:
            coming = pool.map(self._pixels, batches[0])
            for following in [*batches[1:], []]:
                images, coming = list(coming), pool.map(self._pixels, following)
                vectors: dict[int, np.ndarray] = {}
                for shape in dict.fromkeys(image.shape for image in images):
                    alike = [index for index, image in enumerate(images) if image.shape == shape]
                    vectors.update(zip(alike, self._encode(torch.stack([images[i] for i in alike])), strict=True))
                yield unit_rows(np.stack([vectors[index] for index in range(len(images))]))

    def _pixels(self, path: Path) -> torch.Tensor:
        image = open_rgb(path)
        if not self.patches:
            return self.processor(images=image, return_tensors="pt")["pixel_values"][0]
        ratio = min(SHAPES, key=lambda shape: abs(math.log(shape * image.height / image.width)))
        size = [round(math.sqrt(self.patches * ratio**power)) * int(self.patch_size or 0) for power in (1, -1)]
        return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BICUBIC))).permute(2, 0, 1)

    def _encode(self, pixels: torch.Tensor) -> np.ndarray:
        pixels = pixels.to(self.device)
        if self.patches:
            mean, std = (
                torch.tensor(values, device=self.device).view(-1, 1, 1)
                for values in (self.processor.image_mean, self.processor.image_std)
            )
            pixels = (pixels / 255 - mean) / std
        with torch.inference_mode(), mixed_precision(self.device, self.settings.precision):
            output = self.forward(pixel_values=pixels, **self.options)
        # A classification checkpoint of ViT leaves the pooling layer with random weights.
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).float().cpu().numpy()

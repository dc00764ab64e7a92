"""Images through a pretrained vision model, then the autoencoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from aghe.compute.linalg import unit_rows
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.backbone import Backbone, cached_vectors, load, mean_by_row
from aghe.encode.hub import identify
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.io.files import digest_of
from aghe.io.images.decode import open_rgb
from aghe.io.images.locate import files_by_row
from aghe.recipe.settings import ImageSettings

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
        vectors = cached_vectors(dict(zip(digests, paths, strict=True)), ImageBackbone, model, settings, cache, runtime)
        return unit_rows(mean_by_row(np.stack([vectors[digest] for digest in digests]), sizes))


class ImageBackbone(Backbone):
    """With `patches`, an image is scaled whole to about that many; otherwise the model's own processor prepares it."""

    unit, batch_sizes = "images", (4, 64)

    def __init__(self, folder: Path, settings: ImageSettings, device: torch.device) -> None:
        super().__init__(folder, settings, device)
        network = self.network
        paired = hasattr(network, "get_image_features")
        if paired:
            network.text_model = None
        elif network.main_input_name != "pixel_values":
            raise AgheError(f'image.encoder = "{settings.encoder}" is not an image model.')
        self.place()
        self.forward = network.get_image_features if paired else network
        self.processor = load("AutoImageProcessor", folder)
        config = getattr(network.config, "vision_config", network.config)
        any_size = config.model_type.startswith("dinov")
        self.patches = settings.patches or (DINO_PATCHES if any_size else None)
        self.patch_size = getattr(config, "patch_size", None)
        if self.patches and not self.patch_size:
            raise AgheError(f'image.patches is set, but "{settings.encoder}" does not cut images into patches.')
        self.options = {"interpolate_pos_encoding": True} if self.patches and not any_size else {}

    def encode(self, files: Sequence[Path | bytes]) -> np.ndarray:
        images, vectors = list(map(self._pixels, files)), dict[int, np.ndarray]()
        for shape in dict.fromkeys(image.shape for image in images):
            alike = [index for index, image in enumerate(images) if image.shape == shape]
            vectors.update(zip(alike, self._encode(torch.stack([images[index] for index in alike])), strict=True))
        return unit_rows(np.stack([vectors[index] for index in range(len(images))]))

    def _pixels(self, file: Path | bytes) -> torch.Tensor:
        image = open_rgb(file)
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
        with torch.inference_mode(), self.precision():
            output = self.forward(pixel_values=pixels.to(self.dtype), **self.options)
        # A classification checkpoint of ViT leaves the pooling layer with random weights.
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).float().cpu().numpy()

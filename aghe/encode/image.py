"""Images through a pretrained vision model, then the autoencoder."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from aghe.compute.linalg import mean_of_runs, unit_rows
from aghe.encode.backbone import Backbone, load
from aghe.encode.hub import Model
from aghe.encode.pretrained import PretrainedEncoder
from aghe.errors import AgheError
from aghe.io.files import digest_of
from aghe.io.images.decode import open_rgb
from aghe.io.images.locate import files_by_row
from aghe.recipe.settings import ImageSettings

DINO_PATCHES = 150  # 140 by 210 pixels for a poster.
ASPECT_RATIOS = (2 / 3, 1, 3 / 2)  # Few, so that images can share a pass.


class ImageBackbone(Backbone):
    """With `patches`, an image is scaled whole to about that many; otherwise the model's own processor prepares it."""

    unit = "images"
    batch_size = 4
    gpu_batch_size = 64

    def __init__(self, folder: Path, settings: ImageSettings, device: torch.device) -> None:
        super().__init__(folder, settings, device)
        if hasattr(self.network, "get_image_features"):
            self.network.text_model = None
            self.forward = self.network.get_image_features
        elif self.network.main_input_name == "pixel_values":
            self.forward = self.network
        else:
            raise AgheError(f'image.encoder = "{settings.encoder}" is not an image model.')
        self.place()
        self.processor = load("AutoImageProcessor", folder)

        config = getattr(self.network.config, "vision_config", self.network.config)
        takes_any_size = config.model_type.startswith("dinov")
        self.patches = settings.patches or (DINO_PATCHES if takes_any_size else 0)
        self.patch_size = getattr(config, "patch_size", 0)
        if self.patches and not self.patch_size:
            raise AgheError(f'image.patches is set, but "{settings.encoder}" does not cut images into patches.')
        self.options = {"interpolate_pos_encoding": True} if self.patches and not takes_any_size else {}

    def prepare(self, batch: Sequence[Path | bytes]) -> list[torch.Tensor]:
        """Each file's pixels, (3, height, width)."""
        return [self._pixels(open_rgb(file)) for file in batch]

    def encode(self, prepared: Sequence[torch.Tensor]) -> np.ndarray:
        by_shape: dict[torch.Size, list[int]] = {}
        for index, pixels in enumerate(prepared):
            by_shape.setdefault(pixels.shape, []).append(index)
        passes = [self._pass(torch.stack([prepared[index] for index in alike])) for alike in by_shape.values()]
        order = np.concatenate(list(by_shape.values()))
        return unit_rows(np.concatenate(passes)[np.argsort(order)])

    def _pixels(self, image: Image.Image) -> torch.Tensor:
        if not self.patches:
            return self.processor(images=image, return_tensors="pt")["pixel_values"][0]
        ratio = min(ASPECT_RATIOS, key=lambda ratio: abs(math.log(ratio * image.height / image.width)))
        width = round(math.sqrt(self.patches * ratio)) * self.patch_size
        height = round(math.sqrt(self.patches / ratio)) * self.patch_size
        resized = image.resize((width, height), Image.Resampling.BICUBIC)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1)

    def _pass(self, pixels: torch.Tensor) -> np.ndarray:
        """From (images, 3, height, width) to (images, width of the model)."""
        pixels = pixels.to(self.device)
        if self.patches:
            pixels = self._normalised(pixels)
        with self.inference():
            output = self.forward(pixel_values=pixels.to(self.dtype), **self.options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is None or not self.has_pooler:
            pooled = output.last_hidden_state[:, 0]
        return pooled.flatten(1).float().cpu().numpy()

    def _normalised(self, pixels: torch.Tensor) -> torch.Tensor:
        mean = torch.tensor(self.processor.image_mean, device=self.device).view(-1, 1, 1)
        spread = torch.tensor(self.processor.image_std, device=self.device).view(-1, 1, 1)
        return (pixels / 255 - mean) / spread


class ImageEncoder(PretrainedEncoder[ImageSettings]):
    backbone_class = ImageBackbone

    def cache_name(self, model: Model) -> str:
        return f"vectors/image-{digest_of([model.revision, self.settings.patches, self.settings.precision])}"

    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, width): the mean direction of each row's images."""
        digests, paths, per_row = files_by_row(rows)
        vectors = self.backbone_vectors(dict(zip(digests, paths, strict=True)), digests)
        return unit_rows(mean_of_runs(vectors, per_row))

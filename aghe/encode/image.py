"""Images through a pretrained vision model, then the autoencoder."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from PIL import Image

from aghe.compute.linalg import mean_of_runs, unit_rows
from aghe.encode.backbone import Backbone, parameter_names
from aghe.encode.loading import load, load_checkpoint
from aghe.encode.pretrained import PretrainedEncoder
from aghe.errors import AgheError
from aghe.io.images.decode import open_rgb
from aghe.io.images.locate import files_by_row
from aghe.recipe.settings import ImageSettings

DINO_PATCHES = 150  # 140 by 210 pixels for a poster.
ASPECT_RATIOS = (2 / 3, 1, 3 / 2)  # Few, so that images can share a pass.

Inputs = dict[str, torch.Tensor]  # The network's, by name. Most take only "pixel_values".


class ImageBackbone(Backbone):
    """With `patches`, an image is scaled whole to about that many; otherwise the model's own processor prepares it."""

    unit = "images"
    batch_size = 4
    gpu_batch_size = 64

    def load(self, folder: Path, settings: ImageSettings) -> None:
        checkpoint = load_checkpoint(folder)
        network = checkpoint.network
        if hasattr(network, "get_image_features"):
            network.text_model = None
            self.forward = network.get_image_features
        elif network.main_input_name == "pixel_values":
            self.forward = network.forward
        else:
            raise AgheError(f'image.encoder = "{settings.encoder}" is not an image model.')
        checkpoint.check_whole(network)
        self.place(network)
        self.has_pooler = checkpoint.has_pooler
        self.input_names = parameter_names(self.forward) | {"pixel_values"}
        self.config = getattr(network.config, "vision_config", network.config)
        self.processor = load("AutoImageProcessor", folder)
        self._choose_scaling(settings.patches)

    def _choose_scaling(self, patches: int | None) -> None:
        """Sets `patches` where aghe scales the images, and to 0 where the processor does."""
        self.patches = 0
        self.options = {}
        if hasattr(self.processor, "max_num_patches"):  # NaFlex keeps an image whole by itself.
            self.processor.max_num_patches = patches or self.processor.max_num_patches
        elif self.config.model_type.startswith("dinov"):
            self.patches = patches or DINO_PATCHES
        elif patches:
            if not getattr(self.config, "patch_size", None):
                raise AgheError(f'image.patches is set, but "{self.name}" does not cut images into patches.')
            self.patches = patches
            self.options = {"interpolate_pos_encoding": True}

    def trial_input(self) -> bytes:
        file = io.BytesIO()
        Image.linear_gradient("L").save(file, "PNG")
        return file.getvalue()

    def prepare(self, batch: Sequence[Path | bytes]) -> list[Inputs]:
        return [self._inputs(open_rgb(file)) for file in batch]

    def encode(self, prepared: Sequence[Inputs]) -> np.ndarray:
        by_shape: dict[torch.Size, list[int]] = {}
        for index, inputs in enumerate(prepared):
            by_shape.setdefault(inputs["pixel_values"].shape, []).append(index)
        passes = [self._pass([prepared[index] for index in alike]) for alike in by_shape.values()]
        order = np.concatenate(list(by_shape.values()))
        return unit_rows(np.concatenate(passes)[np.argsort(order)])

    def _inputs(self, image: Image.Image) -> Inputs:
        if not self.patches:
            processed = self.processor(images=image, return_tensors="pt")
            return {name: batch[0] for name, batch in processed.items() if name in self.input_names}
        ratio = min(ASPECT_RATIOS, key=lambda ratio: abs(math.log(ratio * image.height / image.width)))
        width = round(math.sqrt(self.patches * ratio)) * self.config.patch_size
        height = round(math.sqrt(self.patches / ratio)) * self.config.patch_size
        resized = image.resize((width, height), Image.Resampling.BICUBIC)
        return {"pixel_values": torch.from_numpy(np.array(resized)).permute(2, 0, 1)}

    def _pass(self, images: list[Inputs]) -> np.ndarray:
        """(images, width), for images of one shape."""
        inputs = {name: torch.stack([image[name] for image in images]).to(self.device) for name in images[0]}
        pixels = self._normalised(inputs["pixel_values"]) if self.patches else inputs["pixel_values"]
        inputs["pixel_values"] = pixels.to(self.dtype)
        if self.config.model_type == "vit_mae":
            inputs["noise"] = self._patch_numbers(pixels)
        with self.inference():
            output = self.forward(**inputs, **self.options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is None or not self.has_pooler:
            pooled = output.last_hidden_state[:, 0]
        return pooled.flatten(1).float().cpu().numpy()

    def _normalised(self, pixels: torch.Tensor) -> torch.Tensor:
        mean = torch.tensor(self.processor.image_mean, device=self.device).view(-1, 1, 1)
        spread = torch.tensor(self.processor.image_std, device=self.device).view(-1, 1, 1)
        return (pixels / 255 - mean) / spread

    def _patch_numbers(self, pixels: torch.Tensor) -> torch.Tensor:
        """(images, patches). ViT-MAE sorts the patches by this, where it would shuffle them."""
        images, _, height, width = pixels.shape
        patches = (height // self.config.patch_size) * (width // self.config.patch_size)
        return torch.arange(patches, device=self.device).expand(images, -1)


class ImageEncoder(PretrainedEncoder[ImageSettings]):
    backbone_class = ImageBackbone
    cache_kind = "image"

    def deciding_settings(self) -> list[object]:
        return [self.settings.patches, self.settings.precision]

    def read(self, rows: pa.Table) -> np.ndarray:
        """(rows, width): the mean direction of each row's images."""
        digests, paths, per_row = files_by_row(rows)
        vectors = self.backbone_vectors(dict(zip(digests, paths, strict=True)), digests)
        return unit_rows(mean_of_runs(vectors, per_row))

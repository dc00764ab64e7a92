"""A frozen pretrained network, on its device and in its precision."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from aghe.compute.gpu import shrinking
from aghe.compute.training import cpu_has_bfloat16, mixed_precision, seeded
from aghe.compute.worker import Worker
from aghe.errors import AgheError
from aghe.recipe.settings import EncoderSettings


class Backbone(Worker[np.ndarray]):
    """Turns a batch of texts or images into vectors, (batch, width)."""

    unit: ClassVar[str]  # What it reads, in the plural.
    batch_size: ClassVar[int]
    gpu_batch_size: ClassVar[int]

    def __init__(self, folder: Path, settings: EncoderSettings, device: torch.device) -> None:
        self.device = device
        self.on_gpu = device.type != "cpu"
        self.precision = settings.precision
        # On a CPU with bfloat16 instructions the weights are cast once, which beats casting at each layer.
        casts = not self.on_gpu and self.precision == "auto" and cpu_has_bfloat16()
        self.dtype = torch.bfloat16 if casts else torch.float32
        network, report = load("AutoModel", folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True)
        self.network = network.eval()
        # A classification checkpoint of ViT leaves the pooling layer with random weights.
        self.has_pooler = not any("pooler" in key for key in report["missing_keys"])

    @abstractmethod
    def encode(self, prepared: Sequence[Any]) -> np.ndarray:
        """The vectors of some of the inputs that `prepare` returned."""

    def run(self, prepared: Sequence[Any]) -> np.ndarray:
        return shrinking(self.encode, prepared)

    def place(self) -> None:
        """Move the network to the device, once its unused parts are dropped."""
        self.network.to(self.device, self.dtype)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients, and 16-bit products on CUDA."""
        precision = self.precision if self.device.type == "cuda" else "float32"
        with torch.inference_mode(), mixed_precision(self.device, precision):
            yield


def load(auto_class: str, folder: Path, **options: Any) -> Any:
    """Call `from_pretrained` of one of transformers' Auto classes, quietly, and with no code from the folder."""
    import transformers

    from_pretrained = getattr(transformers, auto_class).from_pretrained
    try:
        with _quiet_transformers(), seeded(0):
            return from_pretrained(str(folder), trust_remote_code=False, local_files_only=True, **options)
    except (OSError, ValueError, ImportError, KeyError) as error:
        raise AgheError(f"The model in {folder} cannot be loaded: {str(error).strip():.300}") from None


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()

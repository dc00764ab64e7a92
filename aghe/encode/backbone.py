"""A frozen pretrained network, on its device and in its precision."""

import inspect
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from safetensors import SafetensorError

from aghe.compute.gpu import shrinking
from aghe.compute.training import cpu_has_bfloat16, mixed_precision, seeded
from aghe.compute.worker import Worker
from aghe.errors import AgheError
from aghe.recipe.settings import EncoderSettings

# What a backbone computes has a version. Cached vectors are kept apart by it, and a fitted state goes on being fed by
# the version that fitted it. Version 2 applies all of a sentence-transformers model's modules, gives each window of a
# long text the prefix, and keeps rotary frequencies in float32. Raise the features stage's version with it.
VERSION = 2
MAX_TRIAL_DIFFERENCE = 0.01  # Between two unit vectors of one input. Rounding stays far below it.

_gpu_turn = threading.Lock()  # A loaded backbone outlives a call, so calls from several threads may share one.


class Backbone(Worker[np.ndarray]):
    """Turns a batch of texts or images into unit vectors, (batch, width).

    Args:
        folder: The model's files.
        settings: The recipe's table for the modality.
        device: Where to run the network.
        version: What to compute. See `VERSION`.
    """

    unit: ClassVar[str]  # What it reads, in the plural.
    batch_size: ClassVar[int]
    gpu_batch_size: ClassVar[int]

    def __init__(self, folder: Path, settings: EncoderSettings, device: torch.device, version: int = VERSION) -> None:
        self.name = settings.encoder
        self.version = version
        self.device = device
        self.on_gpu = device.type != "cpu"
        self.precision = settings.precision
        # On a CPU with bfloat16 instructions the weights are cast once, which beats casting at each layer.
        casts = not self.on_gpu and self.precision == "auto" and cpu_has_bfloat16()
        self.dtype = torch.bfloat16 if casts else torch.float32
        with self._failures_explained(), seeded(0):
            self.load(folder, settings)
            self._check_repeatable()

    @abstractmethod
    def load(self, folder: Path, settings: Any) -> None:
        """Load the network and `place` it, and load whatever prepares its inputs."""

    @abstractmethod
    def trial_input(self) -> Any:
        """A small input on which to try the network."""

    @abstractmethod
    def encode(self, prepared: Sequence[Any]) -> np.ndarray:
        """The vectors of some of the inputs that `prepare` returned."""

    def run(self, prepared: Sequence[Any]) -> np.ndarray:
        with self._failures_explained(), _gpu_turn if self.on_gpu else nullcontext():
            return shrinking(self.encode, prepared)

    def place(self, network: torch.nn.Module) -> None:
        """Move `network` to the device, in the type that it will run in."""
        frequencies = {name: buffer for name, buffer in network.named_buffers() if "inv_freq" in name}
        try:
            network.to(self.device, self.dtype)
        except torch.OutOfMemoryError:
            raise AgheError(f'"{self.name}" does not fit in the GPU\'s free memory. Use --device cpu.') from None
        if self.version == 1:
            return
        # A position of several hundred would magnify the rounding of a rotary frequency into a wrong angle.
        for name, buffer in frequencies.items():
            module, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(module), attribute, buffer.to(self.device))

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients, and 16-bit products on CUDA."""
        precision = self.precision if self.device.type == "cuda" else "float32"
        with torch.inference_mode(), mixed_precision(self.device, precision):
            yield

    def _check_repeatable(self) -> None:
        first, second = self([self.trial_input()] * 2)
        if np.abs(first - second).max() > MAX_TRIAL_DIFFERENCE:
            raise AgheError(f'"{self.name}" draws random numbers, so one input would get different vectors.')

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        """transformers has hundreds of architectures, and one that wants other inputs may fail in any way."""
        try:
            yield
        except (
            AttributeError,
            ImportError,
            LookupError,
            RuntimeError,
            SafetensorError,
            TypeError,
            ValueError,
        ) as error:
            cause = f"{type(error).__name__}: {str(error).strip():.300}"
            raise AgheError(f'The model "{self.name}" cannot encode {self.unit}. It raised {cause}') from error


def parameter_names(function: Callable[..., Any]) -> set[str]:
    """The inputs that `function`, such as a network's `forward`, takes by name."""
    return set(inspect.signature(function).parameters)

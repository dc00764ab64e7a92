"""Running a frozen pretrained model over many inputs, once for each distinct one."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aghe.compute.gpu import shrinking
from aghe.compute.runtime import Runtime
from aghe.encode.hub import Model, model_folder
from aghe.encode.training import cpu_has_bfloat16, mixed_precision
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.recipe.settings import EncoderSettings

SAVE_EVERY = 1.0  # Seconds.


class Backbone:
    """Turns a batch of texts or images into vectors. Several threads may call it at once."""

    unit: str
    batch_sizes: tuple[int, int]  # On a CPU, and on a GPU.

    def __init__(self, folder: Path, settings: Any, device: torch.device) -> None:
        self.settings, self.device = settings, device
        network, report = load("AutoModel", folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True)
        self.network, self.has_pooler = network.eval(), not any("pooler" in key for key in report["missing_keys"])

    def place(self) -> None:
        """On a CPU with bfloat16 instructions the weights are cast once, which beats casting at each layer."""
        casts = self.device.type == "cpu" and self.settings.precision == "auto" and cpu_has_bfloat16()
        self.dtype = torch.bfloat16 if casts else torch.float32
        self.network.to(self.device, self.dtype)

    def precision(self) -> AbstractContextManager[Any]:
        return mixed_precision(self.device, self.settings.precision if self.device.type == "cuda" else "float32")

    def encode(self, batch: Sequence[Any]) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, batch: Sequence[Any]) -> np.ndarray:
        return shrinking(self.encode, batch)


def cached_vectors(
    items: Mapping[str, Any],
    kind: type[Backbone],
    model: Model,
    settings: EncoderSettings,
    cache: Cache,
    runtime: Runtime,
) -> dict[str, np.ndarray]:
    """A vector for each digest. They are stored as they come, so an interrupted run resumes."""
    found = cache.get(list(items))
    if lacking := [digest for digest in items if digest not in found]:
        size = kind.batch_sizes[runtime.torch_device().type != "cpu" and not runtime.ray]
        batches = [lacking[start : start + size] for start in range(0, len(lacking), size)]
        encoded = _encoded([[items[digest] for digest in batch] for batch in batches], kind, model, settings, runtime)
        title = f"Encoding {kind.unit}" + (f" ({len(found):,} more are cached)" if found else "")
        unsaved: dict[str, bytes] = {}
        with runtime.progress(title, len(lacking), kind.unit, after=0) as bar, closing(encoded):
            try:
                saved_at = time.monotonic()
                for number, vectors in encoded:
                    if not np.isfinite(vectors).all():
                        raise AgheError(f'The model gave NaN for some {kind.unit}. Set precision = "float32" for it.')
                    new = dict(zip(batches[number], map(bytes, vectors.astype("<f4")), strict=True))
                    found |= new
                    unsaved |= new
                    bar.update(len(new))
                    if time.monotonic() - saved_at > SAVE_EVERY:
                        cache.put(unsaved)
                        unsaved, saved_at = {}, time.monotonic()
            finally:
                cache.put(unsaved)
    return {digest: np.frombuffer(value, "<f4") for digest, value in found.items()}


def _encoded(
    batches: list[list[Any]], kind: type[Backbone], model: Model, settings: EncoderSettings, runtime: Runtime
) -> Generator[tuple[int, np.ndarray], None, None]:
    """Each batch's number and vectors."""
    folder = model_folder(model, runtime.offline)
    if runtime.ray:
        from aghe.compute.cluster import on_cluster

        yield from on_cluster(batches, kind, folder, model.revision, settings, runtime)
        return
    backbone = kind(folder, settings, runtime.torch_device())
    # A batch for each thread keeps every core busy through decoding and the small layers, and feeds a GPU.
    torch.set_num_threads(1)
    try:
        yield from enumerate(runtime.map(backbone, batches))
    finally:
        torch.set_num_threads(runtime.threads)


def mean_by_row(vectors: np.ndarray, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """The mean of each run of vectors. No run is empty."""
    counts = np.asarray(sizes)
    return np.add.reduceat(vectors, np.cumsum(counts) - counts) / counts[:, None].astype(np.float32)


def load(kind: str, folder: Path, **options: Any) -> Any:
    """Call `from_pretrained` of one of transformers' Auto classes, quietly, and with no code from the folder."""
    import transformers
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        auto = getattr(transformers, kind)
        return auto.from_pretrained(str(folder), trust_remote_code=False, local_files_only=True, **options)
    except (OSError, ValueError, ImportError, KeyError) as error:
        raise AgheError(f"The model in {folder} cannot be loaded: {str(error).strip():.300}") from None
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()

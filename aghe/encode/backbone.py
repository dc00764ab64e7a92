"""Running a frozen pretrained model over many inputs, once for each distinct one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from aghe.cache import Cache
from aghe.errors import AgheError
from aghe.runtime import Runtime

Item = TypeVar("Item")


def cached_vectors(
    items: Mapping[str, Item],
    cache: Cache,
    encode: Callable[[list[list[Item]]], Iterator[np.ndarray]],
    runtime: Runtime,
    unit: str,
    batch: int,
) -> dict[str, np.ndarray]:
    """A vector for each digest. Each batch is stored as it ends, so an interrupted run resumes."""
    found = cache.get(list(items))
    lacking = [digest for digest in items if digest not in found]
    if lacking:
        batches = [lacking[start : start + batch] for start in range(0, len(lacking), batch)]
        encoded = encode([[items[digest] for digest in digests] for digests in batches])
        title = f"Encoding {unit}" + (f" ({len(found):,} more are cached)" if found else "")
        with runtime.progress(title, len(lacking), unit, after=0) as bar:
            for digests, vectors in zip(batches, encoded, strict=True):
                if not np.isfinite(vectors).all():
                    raise AgheError(f'The model gave NaN for some {unit}. Set precision = "float32" for it.')
                new = {digest: row.tobytes() for digest, row in zip(digests, vectors.astype("<f4"), strict=True)}
                cache.put(new)
                found |= new
                bar.update(len(digests))
    return {digest: np.frombuffer(value, "<f4") for digest, value in found.items()}


def mean_by_row(vectors: np.ndarray, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """The mean of each run of vectors. No run is empty."""
    counts = np.asarray(sizes)
    return np.add.reduceat(vectors, np.cumsum(counts) - counts) / counts[:, None].astype(np.float32)


def mixed_precision(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """16-bit products wherever the hardware has them: on CUDA, and on CPUs with bfloat16 instructions."""
    if device.type == "cuda":
        kind = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        return torch.autocast("cuda", kind, enabled=precision == "auto")
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.autocast("cpu", torch.bfloat16, enabled=native and precision == "auto")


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


def load_network(folder: Path) -> tuple[Any, bool]:
    """The frozen model, and whether its checkpoint has weights for its pooling layer."""
    network, report = load("AutoModel", folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True)
    return network.eval(), not any("pooler" in key for key in report["missing_keys"])

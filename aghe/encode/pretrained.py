"""Encoders that run a backbone, once for each distinct input, and then the autoencoder."""

import tempfile
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from aghe.compute.devices import choose_device
from aghe.compute.parallel import map_batches
from aghe.compute.runtime import Runtime
from aghe.compute.threads import limit_torch
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.backbone import Backbone
from aghe.encode.encoder import Encoder
from aghe.encode.hub import Model, identify, model_files, model_folder
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.io.state import State
from aghe.recipe.settings import EncoderSettings

SAVE_EVERY = 1.0  # Seconds.
STORED_TYPE = "<f4"

Settings = TypeVar("Settings", bound=EncoderSettings)


class PretrainedEncoder(Encoder[Settings, np.ndarray]):
    """A subclass's `read` hands its inputs to `backbone_vectors`."""

    backbone_class: ClassVar[type[Backbone]]

    @abstractmethod
    def cache_name(self, model: Model) -> str:
        """A name that changes with whatever decides the vectors of `model`."""

    def fit(self, inputs: np.ndarray) -> State:
        return Autoencoder(self.settings, self.seed, self.runtime).fit(inputs)

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        return Autoencoder(self.settings, self.seed, self.runtime).transform(state, inputs)

    def backbone_vectors(self, inputs: Mapping[str, Any], digests: Sequence[str]) -> np.ndarray:
        """(digests, width): the vector of the text or file that `inputs` has for each of `digests`.

        Those that the user's cache lacks are computed in the order of `inputs`.
        """
        model = identify(self.settings.encoder, self.settings.revision, self.runtime.offline)
        cache = Cache(self.cache_name(model))
        vectors = cache.get(list(inputs))
        uncached = {digest: item for digest, item in inputs.items() if digest not in vectors}
        if uncached:
            vectors |= self._compute_and_cache(model, uncached, cache, already_cached=len(vectors))
        return np.stack([np.frombuffer(vectors[digest], STORED_TYPE) for digest in digests])

    def _compute_and_cache(
        self, model: Model, inputs: Mapping[str, Any], cache: Cache, already_cached: int
    ) -> dict[str, bytes]:
        """The vectors are stored as they come, so an interrupted run resumes."""
        unit = self.backbone_class.unit
        title = f"Encoding {unit} ({already_cached:,} more are cached)" if already_cached else f"Encoding {unit}"
        digests = iter(inputs)
        computed: dict[str, bytes] = {}
        with (
            self.runtime.progress(title, len(inputs), unit, after=0) as bar,
            closing(self._batches_of_vectors(model, list(inputs.values()))) as batches,
            closing(_BufferedWriter(cache)) as writer,
        ):
            for vectors in batches:
                if not np.isfinite(vectors).all():
                    raise AgheError(f'The model gave NaN for some {unit}. Set precision = "float32" for it.')
                entries = {next(digests): vector.tobytes() for vector in vectors.astype(STORED_TYPE)}
                computed |= entries
                writer.put(entries)
                bar.update(len(entries))
        return computed

    def _batches_of_vectors(self, model: Model, inputs: list[Any]) -> Generator[np.ndarray, None, None]:
        backbone_class = self.backbone_class
        sizes = (backbone_class.batch_size, backbone_class.gpu_batch_size)
        folder = model_folder(model, self.runtime.offline)
        if self.runtime.ray:
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in model_files(folder)}
            make_backbone = partial(_backbone_from_files, backbone_class, files, self.settings)
            yield from map_batches(make_backbone, _FileContents(inputs), self.runtime, *sizes)
        else:
            with _one_torch_thread(self.runtime):
                make_backbone = partial(_backbone_from_folder, backbone_class, folder, self.settings)
                yield from map_batches(make_backbone, inputs, self.runtime, *sizes)


@contextmanager
def _one_torch_thread(runtime: Runtime) -> Iterator[None]:
    """A batch for each thread keeps every core busy through decoding and the small layers."""
    limit_torch(1)
    try:
        yield
    finally:
        limit_torch(runtime.threads)


def _backbone_from_folder(
    backbone_class: type[Backbone], folder: Path, settings: EncoderSettings, runtime: Runtime
) -> Backbone:
    return backbone_class(folder, settings, choose_device(runtime.device))


def _backbone_from_files(
    backbone_class: type[Backbone], files: Mapping[str, bytes], settings: EncoderSettings, runtime: Runtime
) -> Backbone:
    """For a cluster's worker, which is sent the model's files."""
    # Its process is killed when the work ends, so the folder must go now. Mapped weights outlive their file.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return backbone_class(Path(folder), settings, runtime.torch_device())


@dataclass(frozen=True)
class _FileContents:
    """Inputs for a cluster: a file is read when its batch is sent."""

    inputs: list[Any]

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, span: slice) -> list[Any]:
        return [item.read_bytes() if isinstance(item, Path) else item for item in self.inputs[span]]


class _BufferedWriter:
    """Writes to a cache every `SAVE_EVERY` seconds, since a transaction for each batch would be slow."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._unsaved: dict[str, bytes] = {}
        self._saved_at = time.monotonic()

    def put(self, entries: Mapping[str, bytes]) -> None:
        self._unsaved |= entries
        if time.monotonic() - self._saved_at > SAVE_EVERY:
            self._save()

    def close(self) -> None:
        self._save()

    def _save(self) -> None:
        self._cache.put(self._unsaved)
        self._unsaved = {}
        self._saved_at = time.monotonic()

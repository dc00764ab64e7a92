"""Encoders that run a backbone, once for each distinct input, and then the autoencoder."""

import tempfile
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch

from aghe.compute.devices import choose_device
from aghe.compute.parallel import map_batches
from aghe.compute.runtime import Runtime
from aghe.compute.threads import limit_torch
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.backbone import VERSION, Backbone
from aghe.encode.encoder import Encoder
from aghe.encode.hub import Model, identify, model_files, model_folder
from aghe.errors import AgheError
from aghe.io.cache import Cache
from aghe.io.files import digest_of
from aghe.io.state import State
from aghe.recipe.settings import EncoderSettings

SAVE_EVERY = 1.0  # Seconds.
KEPT_LOADED = 4  # Backbones.
STORED_TYPE = "<f4"

Settings = TypeVar("Settings", bound=EncoderSettings)


@dataclass
class PretrainedEncoder(Encoder[Settings, np.ndarray]):
    """A subclass's `read` hands its inputs to `backbone_vectors`.

    Attributes:
        version: What the backbone computes. See `backbone.VERSION`.
        caches: Whether new vectors enter the user's cache.
    """

    backbone_class: ClassVar[type[Backbone]]
    cache_kind: ClassVar[str]

    version: int = VERSION
    caches: bool = True

    @abstractmethod
    def deciding_settings(self) -> list[object]:
        """The settings that decide the backbone's vectors, and so name their cache."""

    def as_fitted(self, state: State) -> Self:
        version = state.get("backbone_version", 1)  # The first version left no mark.
        if version > VERSION:
            raise AgheError("These features were fitted by a newer aghe. Upgrade it, or run `aghe embed --fresh`.")
        return replace(self, version=version)

    def for_queries(self) -> Self:
        return replace(self, caches=False)

    def fit(self, inputs: np.ndarray) -> State:
        state = Autoencoder(self.settings, self.seed, self.runtime).fit(inputs)
        return state | {"backbone_version": self.version}

    def transform(self, state: State, inputs: np.ndarray) -> np.ndarray:
        return Autoencoder(self.settings, self.seed, self.runtime).transform(state, inputs)

    def backbone_vectors(self, inputs: Mapping[str, Any], digests: Sequence[str]) -> np.ndarray:
        """(digests, width): the vector of the text or file that `inputs` has for each of `digests`.

        Those that the user's cache lacks are computed in the order of `inputs`.
        """
        model = identify(self.settings.encoder, self.settings.revision, self.runtime.offline)
        cache = self._cache(model)
        vectors = cache.get(list(inputs))
        uncached = {digest: item for digest, item in inputs.items() if digest not in vectors}
        if uncached:
            vectors |= self._compute_and_cache(model, uncached, cache, already_cached=len(vectors))
        return np.stack([np.frombuffer(vectors[digest], STORED_TYPE) for digest in digests])

    def _cache(self, model: Model) -> Cache:
        suffix = "" if self.version == 1 else f"-v{self.version}"
        return Cache(f"vectors/{self.cache_kind}-{digest_of([model.revision, *self.deciding_settings()])}{suffix}")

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
                if self.caches:
                    writer.put(entries)
                bar.update(len(entries))
        return computed

    def _batches_of_vectors(self, model: Model, inputs: list[Any]) -> Generator[np.ndarray, None, None]:
        choice = BackboneChoice(self.backbone_class, model, self.settings, self.version)
        sizes = (self.backbone_class.batch_size, self.backbone_class.gpu_batch_size)
        if self.runtime.ray:
            make_backbone = partial(choice.load_from, choice.files(self.runtime.offline))
            yield from map_batches(make_backbone, _FileContents(inputs), self.runtime, *sizes)
        else:
            with _one_torch_thread(self.runtime):
                yield from map_batches(choice.loaded, inputs, self.runtime, *sizes)


@dataclass(frozen=True)
class BackboneChoice:
    """All that it takes to load a backbone, here or on a cluster's worker."""

    backbone_class: type[Backbone]
    model: Model
    settings: EncoderSettings
    version: int = VERSION

    def loaded(self, runtime: Runtime) -> Backbone:
        """The backbone on the device of `runtime`. It stays loaded for later calls."""
        return _load_once(self, choose_device(runtime.local_device), runtime.offline, Path.cwd())

    def files(self, offline: bool) -> dict[str, bytes]:
        """The contents of the model's files, by their paths in its folder. Unless `offline` they may be downloaded."""
        folder = model_folder(self.model, offline)
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in model_files(folder)}

    def load_from(self, files: Mapping[str, bytes], runtime: Runtime) -> Backbone:
        """The backbone on the device of `runtime`, from what `files` returned on another machine."""
        # A worker's process is killed when the work ends, so the folder must go now. Mapped weights outlive their file.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return self.backbone_class(Path(folder), self.settings, runtime.torch_device(), self.version)


@lru_cache(KEPT_LOADED)
def _load_once(choice: BackboneChoice, device: torch.device, offline: bool, working_folder: Path) -> Backbone:
    """`working_folder` is part of the key, since a model's name may be a relative path."""
    return choice.backbone_class(model_folder(choice.model, offline), choice.settings, device, choice.version)


@contextmanager
def _one_torch_thread(runtime: Runtime) -> Iterator[None]:
    """A batch for each thread keeps every core busy through decoding and the small layers."""
    limit_torch(1)
    try:
        yield
    finally:
        limit_torch(runtime.threads)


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

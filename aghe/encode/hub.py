"""Finding a pretrained model: in a local folder, in Hugging Face's cache, or on the hub."""

import logging
from dataclasses import dataclass
from pathlib import Path

from aghe.errors import AgheError
from aghe.io.cache import file_digests
from aghe.io.files import digest_of, read_json

# No pickled weights and no code.
FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "*/model.safetensors"]
PAIRED_TYPES = ("chinese_clip", "clip", "metaclip_2", "siglip", "siglip2")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    name: str  # A folder, or a name on the hub.
    revision: str  # A commit, or a digest of a local folder's files.


def identify(name: str, revision: str | None, offline: bool) -> Model:
    """The exact model that a name stands for. A cached copy is used without asking the hub for a newer one.

    Args:
        name: A folder, or a name on the hub.
        revision: A branch, tag or commit on the hub. None is the main branch.
        offline: Refuse a model that is not on this machine, where it would be downloaded.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        return Model(name, digest_of(file_digests(model_files(folder))))
    snapshot = _cached(name, revision) or _download(name, revision, offline)
    return Model(name, snapshot.name)


def model_folder(model: Model, offline: bool) -> Path:
    """Where the files of `model` are, downloading those that are not here unless `offline`."""
    folder = Path(model.name).expanduser()
    if not folder.is_dir():
        # Online, this also completes a copy that was interrupted, or that another library fetched in part.
        folder = _download(model.name, model.revision, offline)
    if not (folder / "config.json").is_file() or not _has_weights(folder):
        raise AgheError(f"{folder} needs a config.json and safetensors weights, as save_pretrained writes them.")
    return folder


def has_text_tower(name: str, revision: str | None) -> bool:
    """Whether the image model of that `name` and `revision` is on this machine, and can embed texts beside pictures."""
    local = Path(name).expanduser()
    folder = local if local.is_dir() else _cached(name, revision)
    if folder is None or not (folder / "config.json").is_file():
        return False
    return read_json(folder / "config.json").get("model_type") in PAIRED_TYPES


def model_files(folder: Path) -> list[Path]:
    """The files under `folder` that a model is loaded from."""
    return sorted({path for pattern in FILES for path in folder.rglob(pattern)})


def _has_weights(folder: Path) -> bool:
    return any(folder.glob("*.safetensors"))


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        raise AgheError(f'"{name}" is neither a folder nor a Hugging Face model name.') from None
    if isinstance(config, str) and _has_weights(Path(config).parent):
        return Path(config).parent
    return None


def _download(name: str, revision: str | None, offline: bool) -> Path:
    """The model's snapshot in Hugging Face's cache. Where the hub cannot be asked, the one that is there will do."""
    cause = "aghe is offline"
    if not offline:
        if not _cached(name, revision):
            log.info("Downloading %s from Hugging Face.", name)
        try:
            return _snapshot(name, revision)
        # The hub's client passes on errors of its HTTP library, which it has swapped before.
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            cause = f"it could not be downloaded ({first_line:.200})"
    if cached := _cached(name, revision):
        return cached
    raise AgheError(
        f'The model "{name}" is not on this machine, and {cause}. Bring it with `hf download {name}`, here or, '
        "with --local-dir, on another machine, and give that folder as the encoder. "
        "Or use no model: --set text.encoder=tfidf --set image.encoder=pixels."
    )


def _snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with disable_progress_bars():
        return Path(snapshot_download(name, revision=revision, allow_patterns=FILES))

"""From each node's image references to files that can be encoded, and the reason for each that cannot."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.compute.runtime import Runtime
from aghe.graph.graph import Content, Nodes
from aghe.io.cache import Cache, file_digests
from aghe.io.images.references import URL_START, ImageFolders, is_url
from aghe.recipe.settings import ImageSourceSettings

OUTSIDE = "outside the data folder (see image_sources.allow_folders)"
CHECK_BATCH = 512

File = tuple[str, str]  # Digest and path.
Found = list[File] | str  # The files of a reference, or why it has none.


@dataclass(frozen=True)
class Located:
    """`content` has each node's lists of digests and paths; `problems` the references that failed, by cause."""

    content: Content
    problems: dict[str, list[str]]


def references_of(nodes: Nodes) -> list[str]:
    """The distinct paths and URLs of the nodes' images."""
    return pc.list_flatten(nodes.content["image"].columns["reference"]).unique().to_pylist()


def has_any_url(nodes: Nodes) -> bool:
    references = pc.list_flatten(nodes.content["image"].columns["reference"])
    return bool(pc.any(pc.match_substring_regex(references, URL_START.pattern)).as_py())


def find_files(references: Sequence[str], folders: ImageFolders, settings: ImageSourceSettings) -> dict[str, Found]:
    """The files in `folders` of each reference that is no URL, or why it has none."""
    found = {reference: _readable(reference, folders, settings) for reference in references if not is_url(reference)}
    paths = [path for own in found.values() if not isinstance(own, str) for path in own]
    digest_of = dict(zip(paths, file_digests(paths), strict=True))
    return {
        reference: own if isinstance(own, str) else [(digest_of[path], str(path)) for path in own]
        for reference, own in found.items()
    }


def _readable(reference: str, folders: ImageFolders, settings: ImageSourceSettings) -> list[Path] | str:
    paths = folders.files(reference)
    if paths is None:
        return OUTSIDE
    if not paths:
        return "not found"
    if max(path.stat().st_size for path in paths) > settings.max_megabytes * 1e6:
        return "larger than image_sources.max_megabytes"
    if not all(os.access(path, os.R_OK) for path in paths):
        return "not permitted to be read"
    return paths


def usable_images(nodes: Nodes, found: Mapping[str, Found], settings: ImageSourceSettings, runtime: Runtime) -> Located:
    """Each node's images, less placeholders and what cannot be decoded.

    Args:
        nodes: Nodes with "image" content.
        found: What `find_files` and `fetch_images` gave for all their references.
        settings: Says how many nodes make a picture a placeholder.
        runtime: The threads that decode, and the progress bar.
    """
    rows = [references or [] for references in nodes.content["image"].columns["reference"].to_pylist()]
    files = {reference: own for reference, own in found.items() if not isinstance(own, str)}
    digests = [{digest for reference in row for digest, _ in files.get(reference, ())} for row in rows]
    faults = dict.fromkeys(_placeholders(nodes, digests, settings.placeholder_count), "a placeholder")
    faults |= _decoding_faults({digest: path for own in files.values() for digest, path in own}, runtime)

    problems: defaultdict[str, list[str]] = defaultdict(list)
    kept: list[dict[str, str]] = [{} for _ in rows]  # For each node, paths by digest.
    for row, paths in zip(rows, kept, strict=True):
        for reference in row:
            outcome = found[reference]
            if isinstance(outcome, str):
                problems[outcome].append(reference)
                continue
            for digest, path in outcome:
                if digest in faults:
                    problems[faults[digest]].append(reference)
                else:
                    paths[digest] = path

    texts = pa.large_list(pa.string())
    columns = {
        "digest": pa.array([list(paths) for paths in kept], texts),
        "path": pa.array([list(paths.values()) for paths in kept], texts),
    }
    return Located(Content("image", pa.table(columns)), dict(problems))


def files_by_row(rows: pa.Table) -> tuple[list[str], list[Path], np.ndarray]:
    """The digests and paths of all rows' images, and how many each row has."""
    digests, paths = (pc.list_flatten(rows[name]).to_pylist() for name in ("digest", "path"))
    return digests, list(map(Path, paths)), pc.list_value_length(rows["digest"]).to_numpy()


def _decoding_faults(paths: Mapping[str, str], runtime: Runtime) -> dict[str, str]:
    """Why each bad file cannot be decoded, by digest. A file is tried once, ever."""
    cache = Cache("image-faults-2")
    known = cache.get(list(paths))
    untried = [digest for digest in paths if digest not in known and Path(paths[digest]).exists()]
    if untried:
        quietly = warnings.catch_warnings(action="ignore")  # Pillow warns of what is then named as a fault.
        progress = runtime.progress("Checking images", len(untried), "images")
        with quietly, ThreadPoolExecutor(runtime.threads) as pool, progress as bar:
            for start in range(0, len(untried), CHECK_BATCH):
                batch = untried[start : start + CHECK_BATCH]
                causes = pool.map(_decoding_fault, [paths[digest] for digest in batch])
                tried = dict(zip(batch, causes, strict=True))
                cache.put(tried)
                known |= tried
                bar.update(len(batch))
    return {digest: cause.decode() for digest, cause in known.items() if cause}


def _decoding_fault(path: str) -> bytes:
    from aghe.io.images.decode import UnreadableImage, open_rgb

    try:
        open_rgb(Path(path), at_least=8)
    except UnreadableImage as error:
        return error.cause.encode()
    return b""


def _placeholders(nodes: Nodes, digests: Sequence[set[str]], threshold: int) -> list[str]:
    """Pictures under many unrelated nodes. Sizes and colours of one product share a group, or a name's first words."""
    uses = Counter(digest for own in digests for digest in own)
    owners: dict[str, list[int]] = {digest: [] for digest, count in uses.items() if count >= threshold}
    for row, own in enumerate(digests):
        for digest in own & owners.keys():
            owners[digest].append(row)

    def unrelated(rows: list[int]) -> int:
        beginnings = {tuple(name.casefold().split()[:2]) for name in nodes.names.take(rows).to_pylist()}
        return min(len(beginnings), len(set(nodes.items()[rows])))

    return [digest for digest, rows in owners.items() if unrelated(rows) >= threshold]

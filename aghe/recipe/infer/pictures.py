"""The templates that find a table's images."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from aghe.io.images.references import NUMBERED, ImageFolders, is_image_name, is_url
from aghe.recipe.infer import words
from aghe.recipe.infer.paths import path_from
from aghe.recipe.infer.profile import Profile

TRIED_ROWS = 300


def column_templates(columns: list[Profile], folders: list[Path], home: Path) -> tuple[dict[str, str], dict[str, str]]:
    """A template for each image column to use, and a reason for each to leave out."""
    templates, left_out = {}, {}
    for column in columns:
        if is_url(column.items[0]):
            templates[column.name] = f"{{{column.name}}}"
            continue
        hits = {
            f"{_prefix(folder, home)}{{{column.name}}}": _found(f"{folder}/", column.items, "") for folder in folders
        }
        if max(hits.values()):
            templates[column.name] = max(hits, key=lambda template: hits[template])
        else:
            left_out[column.name] = f'no such files as "{column.items[0]}" were found; give their folder with --images'
    remote = [column.name for column in columns if is_url(column.items[0])]
    if len(remote) < len(templates):
        redundant = dict.fromkeys(remote, "the images are on disk")
    elif any(words.hints(name, words.SMALL_IMAGE | words.LARGE_IMAGE) for name in remote):
        size = {name: words.hints(name, words.LARGE_IMAGE) - words.hints(name, words.SMALL_IMAGE) for name in remote}
        redundant = {name: "the same images in another size" for name in remote if size[name] < max(size.values())}
    else:
        redundant = {}
    return {name: template for name, template in templates.items() if name not in redundant}, left_out | redundant


def folder_template(profiles: Mapping[str, Profile], images: Path, home: Path) -> tuple[float, str] | None:
    """The template under which most rows find a file in the folder, after the share that do."""
    best = max(_guesses(profiles, images), key=lambda guess: guess[0], default=None)
    return (best[0], _prefix(images, home) + best[1]) if best and best[0] else None


def _guesses(profiles: Mapping[str, Profile], images: Path) -> Iterator[tuple[float, str]]:
    entries = sorted(images.iterdir())
    stems = [entry.stem for entry in entries if is_image_name(entry.name)]
    # Files are often an id with the same letters before or after it, as in img_17.jpg or 17-front.jpg.
    before = re.sub(r"\d.*", "", _shared_start(stems))
    after = re.sub(r"\d.*", "", _shared_start([stem[::-1] for stem in stems]))[::-1]
    endings = ["", *(["*"] if any(map(NUMBERED.fullmatch, stems)) else [])]
    subfolders = {entry.name for entry in entries if entry.is_dir()}
    classes = [name for name, profile in profiles.items() if subfolders and subfolders.issuperset(profile.counts)]
    for name, profile in profiles.items():
        if profile.variety < 0.8 or profile.kind not in ("code", "phrase", "number", "image") or profile.holds_lists:
            continue
        # Any column of small numbers matches some file, so an id wins a near tie.
        trust = profile.fill * (0.5 if profile.kind == "number" else 1)
        for prefix, suffix in dict.fromkeys([("", ""), (before, ""), ("", after), (before, after)]):
            for ending in endings:
                share = _found(f"{images}/{prefix}", profile.filled, suffix + ending)
                yield trust * share, f"{prefix}{{{name}}}{suffix}{ending}"
        for other in classes:
            paths = [f"{folder}/{cell}" for folder, cell in zip(profiles[other].cells, profile.cells, strict=True)]
            yield trust * _found(f"{images}/", paths, ""), f"{{{other}}}/{{{name}}}"


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _found(prefix: str, cells: list[str], suffix: str) -> float:
    """Files found for each cell tried, where a second file for a cell counts a little."""
    folder, sample = Path(prefix.rpartition("/")[0]), cells[:: max(1, len(cells) // TRIED_ROWS)]
    finder = ImageFolders(folder, [], [])
    counts = [len(finder.files(prefix + cell + suffix) or []) for cell in sample]
    return sum(min(count, 1.001) for count in counts) / len(sample)


def _prefix(folder: Path, home: Path) -> str:
    relative = path_from(home, folder)
    return "" if relative == "." else f"{relative}/"

"""The templates that find a table's images."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from aghe.errors import AgheError
from aghe.io.images.references import ANY_DEPTH, NUMBERED, ImageFolders, is_image_name, is_url
from aghe.recipe.infer import words
from aghe.recipe.infer.attributes import Attributes
from aghe.recipe.infer.paths import path_from
from aghe.recipe.infer.profile import Profile

TRIED_ROWS = 300


def add_image_columns(attributes: Attributes, images: Path | None) -> None:
    """Use the entity's columns of image paths or URLs. `images` is the folder that the user gave, if any."""
    entity, home = attributes.entity, attributes.schema.home
    columns = [profile for profile in attributes.open() if profile.kind == "image"]
    given = [images, images.parent, images / ANY_DEPTH] if images else []
    folders = [*given, entity.source.folder, entity.source.folder / "images", home]
    for column in columns:
        reason: str | None
        is_remote = is_url(column.items[0])
        template = f"{{{column.name}}}" if is_remote else _local_template(column, folders, home)
        if template is None:
            reason = f'no such files as "{column.items[0]}" were found; give their folder with --images'
            attributes.leave_out(column.name, reason)
        elif is_remote and (reason := _why_redundant(column, columns, folders, home)):
            attributes.leave_out(column.name, reason)
        else:
            entity.set(image=[*entity.spec.image, template], image_split=column.split or entity.spec.image_split)
            attributes.use(column.name, "image")


def add_image_folder(described: list[Attributes], images: Path, home: Path) -> None:
    """Find the column that names the files in the folder, unless a column of paths has led to files already."""
    if any(_has_local_images(attributes) for attributes in described):
        return
    guesses = [
        (round(share, 1), bool(attributes.entity.spec.text), share, template, attributes)
        for attributes in described
        for share, template in _guesses(attributes.profiles, images)
        if share
    ]
    if not guesses:
        example = next((path.name for path in sorted(images.iterdir()) if not path.name.startswith(".")), "nothing")
        raise AgheError(f"No column matches the names of the images in {images} (it holds {example}). Name them by id.")
    *_, template, attributes = max(guesses, key=lambda guess: guess[:3])
    for remote in attributes.entity.spec.image:
        attributes.leave_out(remote.strip("{}"), "the images are on disk")
    attributes.entity.set(image=[_prefix(images, home) + template], image_split=None)
    for column in re.findall(r"\{([^{}]+)\}", template):
        role = attributes.entity.columns[column].used.get(column)
        attributes.use(column, f"{role}; names its images" if role else "names the images")


def outside_folders(templates: list[str]) -> list[str]:
    """The folders of these templates that the recipe must allow, as they are not within its own."""
    folders = {template.partition("{")[0].rpartition("/")[0].removesuffix(f"/{ANY_DEPTH}") for template in templates}
    return sorted(folder for folder in folders if folder.startswith("..") or Path(folder).anchor)


def _has_local_images(attributes: Attributes) -> bool:
    columns = [re.findall(r"\{([^{}]+)\}", template)[0] for template in attributes.entity.spec.image]
    return any(not is_url(attributes.profiles[column].items[0]) for column in columns)


def _local_template(column: Profile, folders: list[Path], home: Path) -> str | None:
    shares = {folder: _found(_finder(folder), f"{folder}/", column.items, "") for folder in folders}
    best = max(shares, key=lambda folder: shares[folder])
    return f"{_prefix(best, home)}{{{column.name}}}" if shares[best] else None


def _why_redundant(column: Profile, columns: list[Profile], folders: list[Path], home: Path) -> str | None:
    def size(profile: Profile) -> int:
        return words.hints(profile.name, words.LARGE_IMAGE) - words.hints(profile.name, words.SMALL_IMAGE)

    remote = [other for other in columns if is_url(other.items[0])]
    if any(_local_template(other, folders, home) for other in columns if other not in remote):
        return "the images are on disk"
    return "the same images in another size" if size(column) < max(map(size, remote)) else None


def _guesses(profiles: Mapping[str, Profile], images: Path) -> Iterator[tuple[float, str]]:
    """Templates below the folder, each after the share of rows that find a file with it. Plain ones come first."""
    finder = _finder(images)
    subfolders = {entry.name for entry in images.iterdir() if entry.is_dir()}
    classes = [name for name, profile in profiles.items() if subfolders and subfolders.issuperset(profile.counts)]
    affixes = _affixes([path.stem for path in images.rglob("*") if is_image_name(path.name)])
    for name, profile in profiles.items():
        if profile.variety < 0.8 or profile.kind not in ("code", "phrase", "number", "image") or profile.holds_lists:
            continue
        # Any column of small numbers matches some file, so an id wins a near tie.
        trust = profile.fill * (0.5 if profile.kind == "number" else 1)
        for other in classes:
            paths = [f"{folder}/{cell}" for folder, cell in zip(profiles[other].cells, profile.cells, strict=True)]
            yield trust * _found(finder, f"{images}/", paths, ""), f"{{{other}}}/{{{name}}}"
        for depth in ["", f"{ANY_DEPTH}/"] if subfolders else [""]:
            for before, after in affixes:
                share = _found(finder, f"{images}/{depth}{before}", profile.filled, after)
                yield trust * share, f"{depth}{before}{{{name}}}{after}"


def _affixes(stems: list[str]) -> list[tuple[str, str]]:
    """Files are often an id with the same letters before or after it, as in img_17.jpg or 17-front.jpg."""
    before = re.sub(r"\d.*", "", _shared_start(stems))
    after = re.sub(r"\d.*", "", _shared_start([stem[::-1] for stem in stems]))[::-1]
    zeros = ["0"] if stems and all(stem.startswith("0") for stem in stems) else []
    endings = ["", "*"] if any(map(NUMBERED.fullmatch, stems)) else [""]
    pairs = [(start, end + ending) for start in ("", before, *zeros) for end in ("", after) for ending in endings]
    return list(dict.fromkeys(pairs))


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _finder(folder: Path) -> ImageFolders:
    return ImageFolders(folder.parent if folder.name == ANY_DEPTH else folder, [], [])


def _found(finder: ImageFolders, prefix: str, cells: list[str], suffix: str) -> float:
    """Files found for each cell tried, where a second file for a cell counts a little."""
    sample = cells[:: max(1, len(cells) // TRIED_ROWS)]
    counts = [len(finder.files(prefix + cell + suffix) or []) for cell in sample]
    return sum(min(count, 1.001) for count in counts) / len(sample)


def _prefix(folder: Path, home: Path) -> str:
    relative = path_from(home, folder)
    return "" if relative == "." else f"{relative}/"

"""What an image reference points at: a URL, or files in the folders that may be read."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from aghe.errors import AgheError
from aghe.io.files import digest_of, file_version

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
NUMBERED = re.compile(r"(.+?)(?:[_\- ]\d{1,2}| \(\d{1,2}\))")
URL_START = re.compile(r"^[A-Za-z][A-Za-z0-9+.-]+://")
ANY_DEPTH = "**"  # As a last folder, it stands for the folder before it and all below that.
_ALL_IMAGES = "/"  # A key of a listing that no file can be called.


def is_url(reference: str) -> bool:
    return bool(URL_START.match(reference))


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".")


class ImageFolders:
    """The data folder, and whatever else the recipe allows. Paths come from data, so no other is read.

    Args:
        data: The folder that relative paths start at.
        allowed: More folders, as in `image_sources.allow_folders`.
        templates: The recipe's image templates. One that leads outside these folders is refused.
    """

    def __init__(self, data: Path, allowed: Sequence[str], templates: Sequence[str]) -> None:
        data = data.resolve()
        self._data = str(data)
        named = [Path(os.path.normpath(data / Path(folder).expanduser())) for folder in ("", *allowed)]
        self._roots = [folder.resolve() for folder in named]
        for template in templates:
            if is_url(template):
                continue
            folder = Path(os.path.normpath(data / template.partition("{")[0].rpartition("/")[0]))
            if not any(folder.is_relative_to(root) for root in (*named, *self._roots)):
                raise AgheError(
                    f'The images "{template}" lie outside the data folder, {data}. '
                    f'To read them, set image_sources.allow_folders = ["{folder.as_posix()}"].'
                )
            # The recipe's own folder may be a link to another disk.
            self._roots.append(folder.resolve())
        self._listings: dict[str, dict[str, list[Path]] | None] = {}
        self.stamps: dict[str, str] = {}  # Of the folders that were listed, as they were then.

    def files(self, reference: str) -> list[Path] | None:
        """None where the reference leads outside.

        The file of that name; else the one with another extension; else the images in a folder of that name.
        A final `*` adds numbered files, such as name_1.jpg and name_2.jpg.
        """
        if "\0" in reference:
            return []
        # Strings, as making a Path for each of a million references would take seconds.
        joined = os.path.join(self._data, reference.replace("\\", "/"))  # noqa: PTH118
        folder, name = os.path.split(os.path.normpath(joined))
        listing = self._listing(folder)
        if listing is None:
            return None
        stem = name.rpartition(".")[0] if is_image_name(name) else name
        found = listing.get(name) or listing.get(f"{stem}.*", [])[:1]
        if not found and f"{name}/" in listing:
            found = (self._listing(f"{folder}/{name}") or {}).get(_ALL_IMAGES, [])
        return found if all(self._allows(path) for path in found if path.is_symlink()) else None

    def _allows(self, path: Path) -> bool:
        return any(Path(os.path.realpath(path)).is_relative_to(root) for root in self._roots)

    def stamp(self, folder: str) -> str:
        """Changes whenever the files that are found in `folder`, or what is in them, may have."""
        return _stamp(self._allowed_entries(folder))

    def _listing(self, folder: str) -> dict[str, list[Path]] | None:
        if folder not in self._listings:
            entries = self._allowed_entries(folder)
            self.stamps[folder] = _stamp(entries)
            self._listings[folder] = None if entries is None else _by_name(entries)
        return self._listings[folder]

    def _allowed_entries(self, folder: str) -> list[os.DirEntry[str]] | None:
        if not self._allows(Path(folder)):
            return None
        try:
            return _entries(folder)
        except OSError:
            return []


def _by_name(entries: list[os.DirEntry[str]]) -> dict[str, list[Path]]:
    """A folder's files under every name that may ask for them."""
    listing: dict[str, list[Path]] = {}
    for entry in entries:
        name = unicodedata.normalize("NFC", entry.name)
        if entry.is_dir():
            listing[f"{name}/"] = []
        elif entry.is_file():
            path = Path(entry.path)
            for key in _names_for(name):
                listing.setdefault(key, []).append(path)
    return listing


def _stamp(entries: list[os.DirEntry[str]] | None) -> str:
    return "outside" if entries is None else digest_of(list(map(_entry_stamp, entries)))


def _entry_stamp(entry: os.DirEntry[str]) -> str:
    path = os.path.realpath(entry) if entry.is_symlink() else ""
    try:
        version = file_version(entry.stat()) if entry.is_file() else entry.is_dir()
    except OSError:  # It went since the folder was listed.
        version = False
    return f"{entry.path}|{path}|{version}"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """Links to folders are not followed below `ANY_DEPTH`, since they may lead outside."""
    parent, name = os.path.split(folder)
    folders = sorted(path for path, _, _ in os.walk(parent)) if name == ANY_DEPTH else [folder]
    return [entry for path in folders for entry in sorted(os.scandir(path), key=lambda entry: entry.name)]


def _names_for(file: str) -> list[str]:
    if not is_image_name(file):
        return [file]
    stem = file.rpartition(".")[0]
    names = [file, _ALL_IMAGES, f"{stem}.*", f"{stem}*"]
    numbered = NUMBERED.fullmatch(stem)
    if numbered:
        names.append(f"{numbered[1]}*")
    return names

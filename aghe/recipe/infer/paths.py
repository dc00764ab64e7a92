"""How a recipe names its files: by paths that can move with it, and patterns that find tomorrow's files too."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from aghe.io.tables.load import table_files

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
)
# What changes from one part of a table to the next: a date, a counter, or the rest of a name that Spark made up.
_STAMP = re.compile(rf"(?<=^part-)[\w-]+|(?:(?:\d+|(?<![a-z])(?:{_MONTH})(?![a-z]))[-_.: TZ]*)+(?<![-_.: ])", re.I)


def path_from(home: Path, path: Path) -> str:
    """Relative to `home` where the two share a folder, so that they can move together."""
    path = path.parent.resolve() / path.name
    return Path(os.path.relpath(path, home) if path.parts[:2] == home.parts[:2] else path).as_posix()


def without_stamps(name: str) -> str:
    """What the names of a table's parts have in common: "orders_2024-01-31" gives "orders_"."""
    return _STAMP.sub("", name)


def folder_patterns(files: Sequence[Path], folder: Path, home: Path) -> list[str]:
    """Patterns that match these parts of one table and parts yet to come, but no other file in their folder.

    Args:
        files: The table's parts, all below `folder`.
        folder: The folder that the user named.
        home: The recipe's folder, where the patterns start.
    """
    start = path_from(home, folder.resolve())
    prefix = "" if start == "." else f"{glob.escape(start)}/"
    parts = {file.resolve() for file in files}
    patterns = []
    covered: set[Path] = set()
    for file in files:
        if file.resolve() in covered:
            continue
        options = [prefix + option for option in _widest_first(file.relative_to(folder), is_home=not prefix)]
        fitting = (option for option in options if _matches(option, home) <= parts)
        patterns.append(next(fitting, path_from(home, file)))
        covered |= _matches(patterns[-1], home)
    return patterns


def _widest_first(file: Path, is_home: bool) -> Iterator[str]:
    """Users write files of their own beside the recipe, so there only a dated name is widened."""
    suffix = "".join(file.suffixes[-2:]) if file.suffix == ".gz" else file.suffix
    stem = file.name.removesuffix(suffix)
    folders = "".join(f"{_starred(part, '*')}/" for part in file.parts[:-1])
    if folders or not is_home:
        yield f"{folders}*{suffix}"
        yield f"{folders}{_starred(stem, '*').rstrip('*_- ')}*{suffix}"
    if all(stamp[0].isdigit() for stamp in _STAMP.findall(stem)):
        yield f"{folders}{_starred(stem, '[0-9]*')}{suffix}"
    yield f"{folders}{_starred(stem, '*')}{suffix}"


def _starred(name: str, wildcard: str) -> str:
    return wildcard.join(map(glob.escape, _STAMP.split(name)))


def _matches(pattern: str, home: Path) -> set[Path]:
    return {file.resolve() for file in table_files(pattern, home)}

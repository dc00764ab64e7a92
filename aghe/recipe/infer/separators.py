"""Whether a column's cells are lists written as text, and what stands between their items."""

import re
from collections import Counter
from statistics import mean

from aghe.io.images.references import is_image_name, is_url
from aghe.recipe.infer import words

MARKS = ("|", ";", ",", " / ")
CODE = re.compile(r"(?=.*\d)[\w\-:./#]{2,64}|[0-9a-fA-F-]{16,64}")
MAX_SPACED_VOCABULARY = 50


def find_separator(name: str, cells: list[str]) -> str | None:
    """The separator that cuts the filled `cells` of the column `name` into short items that come again."""
    for mark in MARKS:
        if _separates(mark, name, cells):
            return mark
    return " " if _spaces_separate(name, cells) else None


def is_image(item: str) -> bool:
    return is_image_name(item.partition("?")[0].rpartition("/")[2])


def _separates(mark: str, name: str, cells: list[str]) -> bool:
    if not any(mark in cell for cell in cells):
        return False
    rows = [[item.strip() for item in cell.split(mark) if item.strip()] for cell in cells]
    items = [item for row in rows for item in row]
    sizes = Counter(map(len, rows))
    share_with_several = 1 - sizes[1] / len(rows)
    if not items or share_with_several < 0.03:
        return False
    # URLs and file names may hold commas themselves.
    if is_url(items[0]):
        return all(map(is_url, items))
    if is_image(cells[0]):
        return all(map(is_image, items))

    hinted = words.hints(name, words.LIST)
    # Always two parts round a comma is "Smith, John" or "Austin, TX".
    is_pair = mark == "," and sizes[2] > 0.9 * len(rows) and not words.hints(name, words.LIST - words.CREDIT)
    is_name = words.is_a(name, words.NAME) and not hinted and not words.is_plural(name)
    is_prose = mean(len(item.split()) for item in items) > 3.5 or words.is_a(name, words.PROSE)
    if is_pair or is_name or is_prose:
        return False
    items_recur = len(set(items)) / len(items) < 0.97 * len(set(cells)) / len(cells)
    return hinted or mark == "|" or (items_recur and share_with_several > 0.1 and not _are_titles(rows))


def _are_titles(rows: list[list[str]]) -> bool:
    """Titles such as "Ladle, The (1988)" each begin in their own way, and most have no second part."""
    beginnings = {row[0] for row in rows if row}
    return len(beginnings) > 0.9 * len(rows) and sum(len(row) > 1 for row in rows) < len(rows) / 2


def _spaces_separate(name: str, cells: list[str]) -> bool:
    """Spaces stand in all prose, so the items must be codes, or a few words that also stand alone."""
    rows = [cell.split(" ") for cell in cells]
    items = [item for row in rows for item in row]
    if sum(len(row) > 1 for row in rows) < 0.1 * len(rows) or not items:
        return False
    if words.is_a(name, words.NAME | words.PROSE):
        return False
    if name.endswith("_seq"):
        return True
    sample = items[:: max(1, len(items) // 2000)]
    if sum(item.isdigit() or bool(CODE.fullmatch(item)) for item in sample) > 0.98 * len(sample):
        # The parts of a postcode or a telephone number are as many in each cell, and unlike each other or all digits.
        are_alike = len({re.sub(r"\d+", "9", item) for item in sample}) == 1 and not sample[0].isdigit()
        return are_alike or len(set(map(len, rows))) > 2
    vocabulary = set(items)
    alone = {row[0] for row in rows if len(row) == 1}
    combinations = {cell for cell in cells if " " in cell}
    return 2 < len(vocabulary) <= MAX_SPACED_VOCABULARY and min(len(alone), len(combinations)) >= 0.6 * len(vocabulary)

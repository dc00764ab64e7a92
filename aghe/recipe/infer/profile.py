"""What kind of thing a column holds, judged from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import Literal

import numpy as np
import pyarrow as pa

from aghe.errors import AgheError
from aghe.graph.graph import is_list
from aghe.io.images.references import is_url
from aghe.io.tables.dates import parse_dates
from aghe.io.tables.numbers import NOT_A_VALUE, possible_marks
from aghe.io.tables.table import Table
from aghe.io.tables.text import MISSING_WORDS, as_text, regroup, strip_markup, written_lists
from aghe.recipe.infer import words
from aghe.recipe.infer.separators import CODE, find_separator, is_image

Kind = Literal["empty", "image", "url", "vector", "date", "number", "code", "list", "prose", "phrase"]

MOST = 0.9
TESTED_CELLS = 1000
SECONDS_1990_TO_2040 = (6.3e8, 2.2e9)
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+?[1-9]\d")
_VECTOR = re.compile(r"[\[(]?\s*(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[\s,;]+|(?=[\])]|$))){4,}[\])]?")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")


@dataclass
class Profile:
    """The column `name` of `table`, which is a sample of rows."""

    table: Table
    name: str

    @cached_property
    def cells(self) -> list[str | None]:
        """Each row's text without markup, or None."""
        column = self.table.column(self.name).cells
        lists = written_lists(column)
        missing = [*self.table.missing_words, *self.table.spec.missing]
        return strip_markup(as_text(column if lists is None else lists, missing)).to_pylist()

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.filled)

    @property
    def fill(self) -> float:
        """The share of rows that have a value."""
        return len(self.filled) / len(self.cells)

    @property
    def variety(self) -> float:
        """Distinct values over filled rows: 1 where none repeats."""
        return len(self.counts) / max(1, len(self.filled))

    @cached_property
    def holds_lists(self) -> bool:
        """Whether the cells are real lists, or lists as JSON or Python writes them."""
        column = self.table.column(self.name).cells
        return is_list(column) or written_lists(column) is not None

    @cached_property
    def split(self) -> str | None:
        """The separator, where the cells are lists written as plain text."""
        if self.holds_lists or self._is_date or self._is_vector:
            return None
        separator = find_separator(self.name, self.filled)
        is_decimal_mark = separator == "," and self._is_numeric and not self.named_like_an_id
        return None if is_decimal_mark else separator

    @cached_property
    def lists(self) -> list[list[str]]:
        rows, items = self.table.items(self.name, self.split, MISSING_WORDS)
        return regroup(rows, items, len(self.table)).to_pylist()

    @cached_property
    def items(self) -> list[str]:
        """The items of all list cells, or else the filled cells."""
        return self.table.items(self.name, self.split, MISSING_WORDS)[1].to_pylist()

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values of the cells that are numbers. Empty where the column cannot be read so."""
        try:
            values = self.table.numbers(self.name)
        except AgheError:
            return np.zeros(0)
        return values[~np.isnan(values)]

    @cached_property
    def whole_numbers(self) -> bool:
        return self.share(lambda item: bool(re.fullmatch(r"\d+(\.0+)?", item))) > 0.98

    @property
    def named_like_an_id(self) -> bool:
        return words.hints(self.name, words.ID) and not words.hints(self.name, {"count", "num", "total"})

    @property
    def holds_emails(self) -> bool:
        return self.share(lambda item: bool(_EMAIL.fullmatch(item))) > MOST

    @property
    def is_private(self) -> bool:
        return words.hints(self.name, words.PRIVATE) or self.holds_emails

    @cached_property
    def is_one_phrase(self) -> bool:
        """Such as "629 in Magazines", where only the number differs."""
        phrases = Counter(re.sub(r"\d[\d,.]*", "", cell) for cell in self.filled)
        return len(self.filled) > 5 and max(phrases.values()) > MOST * len(self.filled)

    @cached_property
    def word_count(self) -> float:
        """The mean number of words in an item. Scripts without spaces count four characters as a word."""
        return mean(max(len(item.split()), 0 if item.isascii() else len(item) / 4) for item in self._tested or [""])

    @cached_property
    def kind(self) -> Kind:
        if not self.filled:
            return "empty"
        are_urls = self.share(is_url) > MOST
        if self.share(is_image) > 0.5 or (are_urls and words.hints(self.name, words.IMAGE)):
            return "image"
        if are_urls:
            return "url"
        if self._is_vector:
            return "vector"
        if self._is_date:
            return "date"
        if self.holds_lists or self.split:
            return "list" if self.word_count <= 4.5 else "prose"
        if self._is_numeric and (kind := self._numeric_kind()):
            return kind
        has_many = len(self.counts) > min(10, len(self.filled) / 2)
        if self.share(lambda item: bool(CODE.fullmatch(item))) > MOST and (has_many or self.named_like_an_id):
            return "code"
        return "prose" if self.word_count > 6 or words.is_a(self.name, words.PROSE) else "phrase"

    @cached_property
    def flaw(self) -> str | None:
        """Why the column cannot describe anything, if it cannot."""
        raw = Counter(self.table.text(self.name).drop_null().to_pylist())
        if not raw:
            return "empty"
        if len(raw) == 1 and len(self.cells) > 1:
            return "the same in every row"
        commonest = max(raw.values()) / raw.total()
        if commonest > self._tolerated_sameness(len(raw)):
            return f"the same in {int(100 * commonest)}% of the rows"
        if not self.filled:
            return "only markup or missing values"
        if self.fill < 0.02:
            return "filled in under 2% of the rows"
        if self.is_rounded_id:
            return "an id that a spreadsheet has rounded"
        return self._reading_error

    @property
    def is_readable(self) -> bool:
        """False where a column of numbers or dates has too many cells that are none."""
        return self._reading_error is None

    @cached_property
    def is_rounded_id(self) -> bool:
        """Whether a spreadsheet has turned long ids into 9.78E+12. Unlike amounts, they are all of one size."""
        exponents = {cell[-2:] for cell in self._tested if _ROUNDED_ID.fullmatch(cell)}
        is_rounded = self.share(lambda item: bool(_ROUNDED_ID.fullmatch(item))) > 0.3
        is_amount = words.hints(self.name, words.MEASURE) or len(exponents) > 1
        return is_rounded and (self.named_like_an_id or not is_amount)

    def share(self, test: Callable[[str], bool]) -> float:
        """The share of cells, or of their items, that pass the test."""
        return sum(map(test, self._tested)) / max(1, len(self._tested))

    @cached_property
    def _tested(self) -> list[str]:
        cells = self.items if self.holds_lists or self.split else self.filled
        return _spread(cells)

    @cached_property
    def _is_numeric(self) -> bool:
        cells = _spread(self.filled)
        readable = sum(bool(possible_marks(cell)) for cell in cells)
        stray = sum(cell.casefold() not in NOT_A_VALUE for cell in cells) - readable
        return not self.holds_lists and readable > 0 and stray <= max((1 - MOST) * len(cells), readable >= 4)

    @cached_property
    def _is_vector(self) -> bool:
        """As many numbers in every cell, and not whole ones, which would be ids."""
        cells = self.filled[:50]
        if not cells or not all("." in cell and _VECTOR.fullmatch(cell) for cell in cells):
            return False
        return len({len(re.findall(r"[^\s,;\[\]()]+", cell)) for cell in cells}) == 1 and not self._is_numeric

    @cached_property
    def _is_date(self) -> bool:
        if pa.types.is_temporal(self.table.column(self.name).cells.type):
            return True
        cells = list(self.counts)[:200]
        if not cells or self.holds_lists or self._is_numeric or mean(map(len, cells)) > 40:
            return False
        is_date = ~np.isnan(parse_dates(cells, day_first=True)) | ~np.isnan(parse_dates(cells, day_first=False))
        return bool(is_date.mean() > MOST)

    def _numeric_kind(self) -> Kind | None:
        is_padded = any(re.fullmatch(r"0\d+", cell) for cell in self._tested)
        if self.named_like_an_id or (is_padded and not words.hints(self.name, words.MEASURE)):
            return "code"
        # "7 Samurai" and "u12" read as a number with a unit or a currency.
        has_letters = self.share(lambda item: any(map(str.isalpha, item))) > 0.5
        if has_letters and words.is_a(self.name, words.NAME | words.USER | words.ITEM):
            return None
        return "date" if self._are_moments() else "number"

    def _are_moments(self) -> bool:
        """Timestamps are known by their size. Day numbers and 20240131 need a name that says so too."""
        if not len(self.numbers):
            return False
        least, most = self.numbers.min(), self.numbers.max()
        if words.hints(self.name, words.TIME) and not words.hints(self.name, words.DURATION | {"since"}):
            is_day_number = least >= 15_000 and most <= 60_000
            return bool(least > 1e8 or is_day_number or (least >= 1900_01_01 and most <= 2100_12_31))
        if words.hints(self.name, words.MEASURE | words.USER | words.ITEM | words.CODE):
            return False
        earliest, latest = SECONDS_1990_TO_2040
        return any(earliest * unit < least and most < latest * unit for unit in (1, 1e3, 1e6, 1e9))

    def _tolerated_sameness(self, distinct: int) -> float:
        """A rare flag or a mostly English catalogue is information; a broken title under most rows is not."""
        is_title = words.is_a(self.name, {"title", "headline"}) or words.words(self.name) == ["name"]
        if is_title and distinct > 2:
            return 0.5
        return 0.995 if distinct <= 60 else MOST

    @cached_property
    def _reading_error(self) -> str | None:
        try:
            if self.kind == "date":
                self.table.seconds(self.name)
            elif self.kind == "number":
                self.table.numbers(self.name)
        except AgheError as error:
            return str(error)
        return None


def _spread(cells: list[str]) -> list[str]:
    return cells[:: max(1, len(cells) // TESTED_CELLS)]

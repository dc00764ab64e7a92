"""What kind of thing a column holds, judged from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import Literal

import pyarrow as pa

from aghe.errors import AgheError
from aghe.graph.graph import is_list
from aghe.io.images.references import is_image_name, is_url
from aghe.io.tables.dates import parse_dates
from aghe.io.tables.numbers import NOT_A_VALUE, possible_marks
from aghe.io.tables.table import Table
from aghe.io.tables.text import MISSING_WORDS, as_text, regroup, strip_markup, written_lists
from aghe.recipe.infer import words

Kind = Literal["useless", "image", "url", "vector", "date", "number", "code", "list", "prose", "phrase"]

NEAR_CONSTANT = 0.9
MOST = 0.9
_CODE = re.compile(r"(?=.*\d)[\w\-:./#]{2,64}|[0-9a-fA-F-]{16,64}")
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+?\d\d")


@dataclass
class Profile:
    table: Table
    name: str

    @cached_property
    def cells(self) -> list[str | None]:
        """Each row's text without markup, or None."""
        column = self.table.column(self.name).cells
        lists = written_lists(column)
        return strip_markup(as_text(column if lists is None else lists, MISSING_WORDS)).to_pylist()

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.filled)

    @property
    def fill(self) -> float:
        return len(self.filled) / len(self.cells)

    @property
    def variety(self) -> float:
        return len(self.counts) / max(1, len(self.filled))

    @cached_property
    def holds_lists(self) -> bool:
        column = self.table.column(self.name).cells
        return is_list(column) or written_lists(column) is not None

    @cached_property
    def split(self) -> str | None:
        """The separator of a list written as text: it cuts short items that come again in other rows."""
        for separator in () if self.holds_lists else ("|", ";", ",", " / "):
            rows = [[item.strip() for item in cell.split(separator) if item.strip()] for cell in self.filled]
            items, sizes = [item for row in rows for item in row], Counter(map(len, rows))
            if not items or 1 - sizes[1] / len(rows) < 0.03:
                continue
            hinted = words.hints(self.name, words.LIST)
            if is_url(items[0]) or _is_image(self.filled[0]):
                # URLs and file names may hold commas themselves.
                if all(map(is_url if is_url(items[0]) else _is_image, items)):
                    return separator
                continue
            # Always two parts round a comma is "Smith, John" or "Austin, TX".
            is_pair = (
                separator == ","
                and sizes[2] > MOST * len(rows)
                and not words.hints(self.name, words.LIST - words.ENTITY)
            )
            short = mean(len(item.split()) for item in items) <= 3.5 and not words.is_a(self.name, words.PROSE)
            recurs = len(set(items)) / len(items) < 0.97 * self.variety and (1 - sizes[1] / len(rows) > 0.1)
            is_name = words.is_a(self.name, words.NAME) and not hinted and not words.is_plural(self.name)
            if short and not is_pair and not is_name and (hinted or recurs or separator == "|"):
                return separator
        return None

    @cached_property
    def lists(self) -> list[list[str]]:
        rows, items = self.table.items(self.name, self.split, MISSING_WORDS)
        return regroup(rows, items, len(self.table)).to_pylist()

    @cached_property
    def items(self) -> list[str]:
        return [item for row in self.lists for item in row]

    @cached_property
    def whole_numbers(self) -> bool:
        return self._share(lambda item: bool(re.fullmatch(r"\d+(\.0)?", item))) > 0.98

    @cached_property
    def rounded(self) -> bool:
        """Whether a spreadsheet has turned long ids into 9.78E+12."""
        return self._share(lambda item: bool(_ROUNDED.fullmatch(item))) > 0.3

    @property
    def named_like_an_id(self) -> bool:
        return words.hints(self.name, words.ID) and not words.hints(self.name, {"count", "num", "total"})

    @cached_property
    def verdict(self) -> tuple[Kind, str]:
        """The kind and, for a useless column, the reason."""
        if reason := self._why_useless():
            return "useless", reason
        if self._share(_is_image) > 0.5 or (self._share(is_url) > MOST and words.hints(self.name, words.IMAGE)):
            return "image", ""
        if self._share(is_url) > MOST:
            return "url", ""
        numeric = self._share(lambda item: bool(possible_marks(item)) or item.casefold() in NOT_A_VALUE) > MOST
        if (
            self.holds_lists
            and numeric
            and len(sizes := {len(row) for row in self.lists if row}) == 1
            and min(sizes) > 3
        ):
            return ("list" if self.whole_numbers else "vector"), ""
        try:
            return self._scalar_kind(numeric) or self._text_kind(), ""
        except AgheError as error:
            return "useless", str(error)

    @property
    def kind(self) -> Kind:
        return self.verdict[0]

    def _why_useless(self) -> str | None:
        raw = Counter(self.table.text(self.name).drop_null().to_pylist())
        if not raw:
            return "empty"
        top = max(raw.values()) / raw.total()
        if len(raw) == 1 and len(self.cells) > 1:
            return "the same in every row"
        # A rare flag or a mostly English catalogue is information; a broken title under most rows is not.
        is_title = words.is_a(self.name, {"title", "headline"}) or words.words(self.name) == ["name"]
        if top > (0.5 if is_title and len(raw) > 2 else 0.995 if len(raw) <= 60 else NEAR_CONSTANT):
            return f"the same in {int(100 * top)}% of the rows"
        if not self.filled:
            return "only markup or missing values"
        if self.fill < 0.02:
            return "filled in under 2% of the rows"
        return None

    def _scalar_kind(self, numeric: bool) -> Kind | None:
        if self.holds_lists:
            return None
        sample = list(self.counts)[:300]
        if pa.types.is_temporal(self.table.column(self.name).cells.type) or (
            not numeric and mean(map(len, sample)) < 40 and mean(_is_date(sample)) > MOST
        ):
            self.table.seconds(self.name)
            return "date"
        if not numeric or self.split == "|":
            return None
        padded = any(re.fullmatch(r"0\d+", cell) for cell in sample)
        if self.rounded and (self.named_like_an_id or self.variety > 0.5):
            raise AgheError("an id that a spreadsheet has rounded")
        if self.named_like_an_id or padded:
            return "list" if self.split else "code"
        if words.is_a(self.name, words.NAME) and not self.whole_numbers and self._share(_has_letters) > 0.5:
            return None
        values = self.table.numbers(self.name)
        epoch = self.whole_numbers and float(values[values == values].min()) > 1e8
        return "date" if epoch and words.hints(self.name, words.TIME) else "number"

    def _text_kind(self) -> Kind:
        length = mean(
            len(item.split()) if item.isascii() else max(len(item.split()), len(item) / 4) for item in self.items
        )
        if (self.holds_lists or self.split) and length <= 4.5:
            return "list"
        if self._share(lambda item: bool(_CODE.fullmatch(item))) > MOST and len(self.counts) > min(
            30, len(self.filled) / 2
        ):
            return "code"
        return "prose" if length > 6 or words.is_a(self.name, words.PROSE) else "phrase"

    def _share(self, test: Callable[[str], bool]) -> float:
        sample = (
            self.items[:: max(1, len(self.items) // 2000)]
            if self.holds_lists
            else self.filled[:: max(1, len(self.filled) // 2000)]
        )
        return sum(map(test, sample)) / max(1, len(sample))


def _is_image(item: str) -> bool:
    return is_image_name(item.partition("?")[0].rpartition("/")[2])


def _has_letters(item: str) -> bool:
    return any(character.isalpha() for character in item)


def _is_date(cells: list[str]) -> list[bool]:
    readings = zip(parse_dates(cells, day_first=True), parse_dates(cells, day_first=False), strict=True)
    return [bool(one == one or other == other) for one, other in readings]

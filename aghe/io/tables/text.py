"""Cells as text: tidying, lists and markup."""

import ast
import html
import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.graph.graph import is_list

TEXT = pa.large_string()
MISSING = ["", "\\N", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# These can be real titles and ids, so they mean "missing" only where a cell picks from a set of values.
MISSING_WORDS = ["N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>"]
STRAY_SHARE = 0.02  # Up to this share of a feature column may be unreadable, and is then counted as missing.

_INVISIBLE = "\0\u200b\ufeff"
_TAG_NAMES = (
    "a|abbr|article|b|big|blockquote|body|br|center|code|dd|del|div|dl|dt|em|figure|font|h[1-6]|head|hr|html|i|"
    "iframe|img|input|label|li|link|meta|ol|p|pre|s|section|small|span|strong|sub|sup|table|tbody|td|th|thead|tr|u|ul"
)
_MARKUP = re.compile(
    r"<(script|style)\b.*?(?:</\1\s*>|$)|<!--.*?(?:-->|$)"
    rf"|</?(?:{_TAG_NAMES})(?:\s+[\w:-]+\s*=[^<>]*(?:>|$)|\s*/?>)|\x1b\[[\d;]*m",
    re.IGNORECASE | re.DOTALL,
)
_LIST_OF_TEXTS = r"""^\[\s*[{'"]"""
_ENTITY = re.compile(r"&#?\w+;")
_MARKDOWN = re.compile(r"\*\*([^*\n]+)\*\*|!?\[([^\[\]\n]*)\]\(https?://[^()\s]*\)")


def tidy(cell: str) -> str:
    """The cell with accents composed, and nothing blank or invisible at its ends."""
    return unicodedata.normalize("NFC", cell).strip().strip(_INVISIBLE).strip()


def column_key(name: str) -> str:
    """What spellings of one column's title have in common."""
    return tidy(name).casefold()


def value_key(value: str) -> str:
    """What spellings of one class or category have in common."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".") or value


def flags(mask: pa.Array) -> np.ndarray:
    """An Arrow mask as a NumPy one. Null is false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def map_distinct(values: pa.Array, function: Callable[[str], Any], kind: pa.DataType = TEXT) -> pa.Array:
    """Call `function` once for each distinct value. Nulls stay null."""
    encoded = values.dictionary_encode()
    return pa.array([function(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def map_where(values: pa.Array, pattern: str, function: Callable[[str], str | None]) -> pa.Array:
    """Call `function` only on the cells that match, since Python is slow and most cells need nothing."""
    mask = pc.match_substring_regex(values, pattern).fill_null(False)
    if not mask.true_count:
        return values
    return pc.replace_with_mask(values, mask, map_distinct(values.filter(mask), function))


def blank_out(values: pa.Array, markers: Sequence[str]) -> pa.Array:
    """The values, null where they are one of `markers`."""
    mask = pc.is_in(values, value_set=pa.array(markers, TEXT))
    return pc.if_else(mask, pa.scalar(None, TEXT), values) if mask.true_count else values


def cell_to_text(cell: Any) -> str | None:
    """A typed cell as it would stand in a CSV file: 7.0 is "7"."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        if np.isnan(cell):
            return None
        return str(int(cell)) if cell.is_integer() else str(cell)
    if isinstance(cell, dict):
        return cell_to_text(cell["name"]) if "name" in cell else json.dumps(cell, default=str, ensure_ascii=False)
    return str(cell).removesuffix(" 00:00:00")


def as_text(column: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Tidy text, null where a cell is missing. A list cell becomes its items joined by commas."""
    if is_list(column):
        rows, items = explode(column, None, missing)
        return blank_out(pc.binary_join(regroup(rows, items, len(column)), pa.scalar(", ", TEXT)), [""])
    if pa.types.is_integer(column.type) or column.type in (pa.string(), TEXT, pa.null()):
        values = pc.utf8_trim_whitespace(column.cast(TEXT))
    else:
        values = pa.array([cell_to_text(cell) for cell in column.to_pylist()], TEXT)
    return blank_out(map_where(values, r"[^\x01-\x7f]", tidy), [*MISSING, *missing])


def explode(column: pa.Array, split: str | None, missing: Sequence[str] = ()) -> tuple[np.ndarray, pa.Array]:
    """Every item of every cell, with its row. Lists may be real, written out as ["a", "b"], or `split`."""
    rows = np.arange(len(column))
    if not is_list(column):
        column = written_lists(column) or column
    if split and not is_list(column):
        column = pc.split_pattern(as_text(column, missing), split)
    while is_list(column):
        rows = np.repeat(rows, pc.list_value_length(column).fill_null(0).to_numpy())
        column = column.flatten()
    items = as_text(column, missing)
    return rows[flags(items.is_valid())], items.drop_null()


def regroup(rows: np.ndarray, items: pa.Array, length: int) -> pa.Array:
    """The inverse of `explode`: a list for each of `length` rows."""
    offsets = np.concatenate([[0], np.bincount(rows, minlength=length).cumsum()])
    return pa.LargeListArray.from_arrays(offsets, items.take(np.argsort(rows, kind="stable")))


def written_lists(column: pa.Array) -> pa.Array | None:
    """The column as lists, if its cells are lists as JSON or Python writes them.

    A cell that was cut short, or a rare one that is no list, becomes null.
    """
    if column.type != TEXT or not pc.any(pc.starts_with(column, "[")).as_py():
        return None
    cells = as_text(column)
    filled = len(cells) - cells.null_count
    if filled - pc.starts_with(cells, "[").true_count > STRAY_SHARE * filled:
        return None
    lists = map_distinct(cells, _parse_list, pa.large_list(TEXT))
    broken = cells.filter(lists.is_null()).drop_null()
    cut = pc.match_substring_regex(broken, _LIST_OF_TEXTS).true_count
    return lists if len(broken) - cut <= STRAY_SHARE * filled and len(broken) <= filled / 2 else None


def _parse_list(cell: str) -> list[str | None] | None:
    is_json = cell.startswith(('["', '[{"')) and "\\'" not in cell
    try:
        with warnings.catch_warnings(action="ignore"):
            items = json.loads(cell) if is_json else ast.literal_eval(cell)
        return [cell_to_text(item) for item in items] if isinstance(items, list) else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def strip_markup(values: pa.Array) -> pa.Array:
    """The text of cells that hold HTML, Markdown or a terminal's colours."""

    def strip(text: str) -> str | None:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP.sub(" ", text))
        return " ".join(_MARKDOWN.sub(r"\1\2", _MARKUP.sub(" ", text)).split()) or None

    return map_where(values, r"[<&\x1b]|\*\*|\]\(http", strip)

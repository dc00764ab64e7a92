"""JSON, JSON Lines, and lines of Python literals."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from aghe.errors import AgheError
from aghe.io.tables.limits import MAX_CELL_CHARACTERS, MAX_NESTING
from aghe.io.tables.sheet import Sheet, mixed_column, stack

BATCH_ROWS = 100_000  # So many records are held as Python objects at a time.
_SPACE = re.compile(r"\s*")
_PYTHON_DICT = re.compile(r"\s*\{u?'")
_ONE_OBJECT_A_LINE = re.compile(r"\s*\{[^\n]{2,}+\n\s*\{")
# Whole numbers stay as they are written, since an id may be too long for 64 bits.
_DECODER = json.JSONDecoder(parse_int=str, strict=False)


@dataclass(frozen=True)
class _BadLine:
    cause: str


def read_records(text: str, file: str) -> Sheet:
    """A row for each record. An object within a record gives columns such as `details.colour`."""
    bad_rows: dict[int, str] = {}
    values: Iterator[object]
    if _PYTHON_DICT.match(text):
        values = map(_python_literal, filter(str.strip, text.split("\n")))
    else:
        values = _json_values(text, file)
    records = _checked(values, file, bad_rows)
    sheets = []
    while rows := [dict(_flatten(record)) for record in islice(records, BATCH_ROWS)]:
        names = list(dict.fromkeys(name for row in rows for name in row))
        sheets.append(Sheet(names, [mixed_column(row.get(name) for row in rows) for name in names]))
    if not sheets or not sheets[0].names:
        number, fault = next(iter(bad_rows.items()), (0, ""))
        raise AgheError(f"{file}, row {number}{fault}." if fault else f"{file} is empty.")
    return replace(stack(sheets), bad_rows=bad_rows)


def _python_literal(line: str) -> object:
    """A record as Python prints it, which is how some research data sets were saved. No code is run."""
    if len(line) > MAX_CELL_CHARACTERS:
        return _BadLine(f"longer than {MAX_CELL_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(line.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _BadLine("neither JSON nor a plain Python literal")


def _json_values(text: str, file: str) -> Iterator[object]:
    """The values of JSON Lines, of one array, or of the one array in an object."""
    position = beginning = _skip_space(text, 0)
    while position < len(text):
        is_first = position == beginning
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if not _ONE_OBJECT_A_LINE.match(text):
                raise AgheError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}).") from None
            value = _BadLine(f"not valid JSON ({error.msg})")
            position = text.find("\n", position) + 1 or len(text)
        except RecursionError:
            raise AgheError(f"{file} is nested more than {MAX_NESTING} levels deep.") from None
        position = _skip_space(text, position)
        if is_first and position == len(text):
            value = _unwrapped(value)
        yield from value if isinstance(value, list) else [value]


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _unwrapped(value: object) -> object:
    """The records of an API's answer, such as `{"count": 3, "data": [...]}`. Any other value stays as it is."""
    if not isinstance(value, dict):
        return value
    tables = [part for part in value.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
    return tables[0] if len(tables) == 1 else value


def _checked(records: Iterator[object], file: str, bad_rows: dict[int, str]) -> Iterator[dict[str, Any]]:
    """What is no record becomes an empty one, and goes into `bad_rows`."""
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            expected = f"expected an object with named fields, not {record!r:.40}"
            bad_rows[number] = f": {record.cause if isinstance(record, _BadLine) else expected}"
            yield {}
            continue
        if _deeper_than(record, MAX_NESTING):
            raise AgheError(f"{file}, row {number} is nested more than {MAX_NESTING} levels deep.")
        yield record


def _deeper_than(value: dict[str, Any] | list[Any], levels: int) -> bool:
    members = value.values() if isinstance(value, dict) else value
    inner = (member for member in members if isinstance(member, dict | list))
    return any(levels <= 1 or _deeper_than(member, levels - 1) for member in inner)


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{str(name).strip()}.")
        else:
            yield prefix + str(name).strip(), value

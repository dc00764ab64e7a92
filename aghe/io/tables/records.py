"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from aghe.errors import AgheError
from aghe.io.tables.limits import MAX_NESTING
from aghe.io.tables.sheet import Sheet, mixed_column, stack

BATCH_ROWS = 100_000  # So many records are held as Python objects at a time.
_SPACE = re.compile(r"\s*")


def read_records(text: str, file: str) -> Sheet:
    """A row for each record. An object within a record gives columns such as `details.colour`."""
    records = _checked(_records(text, file), file)
    sheets = []
    while rows := [dict(_flatten(record)) for record in islice(records, BATCH_ROWS)]:
        names = list(dict.fromkeys(name for row in rows for name in row))
        sheets.append(Sheet(names, [mixed_column(row.get(name) for row in rows) for name in names]))
    if not sheets or not sheets[0].names:
        raise AgheError(f"{file} is empty.")
    return stack(sheets)


def _records(text: str, file: str) -> Iterator[object]:
    """The values of JSON Lines, of one array, or of the one array in an object."""
    # Whole numbers stay as they are written, since an id may be too long for 64 bits.
    decoder = json.JSONDecoder(parse_int=str, strict=False)
    position = beginning = _skip_space(text, 0)
    while position < len(text):
        is_first = position == beginning
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise AgheError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}).") from None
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


def _checked(records: Iterator[object], file: str) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise AgheError(f"{file}, row {number}: expected an object with named fields, not {record!r:.40}.")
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
            yield from _flatten(value, f"{prefix}{name.strip()}.")
        else:
            yield prefix + name.strip(), value

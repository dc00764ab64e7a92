"""Dates as people write them, as seconds since 1970."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

SPREADSHEET_1970 = 25_569
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/. ])\s*(\d{1,2})[-/., ]\s*(\d{4}|\d{2})(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}(?:$|[-/.年]\s*\d)")
_MONTH_NAME = re.compile(r"(?=.*\d\d).*?(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)


def evident_day_first(cells: Iterable[str]) -> set[bool]:
    """What the cells prove about their order. 31/01/2024 proves day first, and so do points."""
    proofs = set()
    for found in filter(None, map(_DAY_AND_MONTH.match, cells)):
        first, second = int(found[1]), int(found[3])
        if second > 12:
            proofs.add(False)
        elif first > 12 or found[2] == ".":
            proofs.add(True)
    return proofs


def is_ambiguous(cell: str) -> bool:
    """Whether the date depends on which of day and month comes first."""
    found = _DAY_AND_MONTH.match(cell)
    return bool(found and int(found[1]) != int(found[3]))


def timestamps_as_seconds(cells: pa.Array) -> np.ndarray | None:
    """The fast path, for typed times and ISO 8601 text. None for any other column."""
    for zone in (getattr(cells.type, "tz", None), "UTC"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            microseconds = cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
            return microseconds.to_numpy(zero_copy_only=False) / 1e6
    return None


def parse_dates(cells: list[str], day_first: bool) -> np.ndarray:
    """(cells,) Seconds, NaN where a cell is no date. A time without a zone is taken as UTC."""
    import pandas as pd

    spelled = [_unambiguous(cell, day_first) for cell in cells]
    with warnings.catch_warnings(action="ignore"):
        stamps = pd.to_datetime(np.array(spelled, object), format="mixed", utc=True, errors="coerce")
    moments = stamps.tz_localize(None).to_numpy().astype("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _unambiguous(cell: str, day_first: bool) -> str | None:
    """The date with its year first or its month by name, or None if it is no date."""
    cell = unicodedata.normalize("NFKC", cell)
    found = _DAY_AND_MONTH.match(cell)
    if found:
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        if int(month) > 12:
            return None
        return f"{_full_year(found[4])}-{month:0>2}-{day:0>2}{cell[found.end() :]}"
    if _YEAR_FIRST.match(cell):
        return re.sub("[年月]", "-", cell).replace("日", "")
    return cell if len(cell) < 50 and _MONTH_NAME.match(cell) else None


def _full_year(year: str) -> str:
    if len(year) == 4:
        return year
    return f"19{year}" if year >= "69" else f"20{year}"


def numbers_as_seconds(values: np.ndarray) -> np.ndarray:
    """Read 20240131 and a spreadsheet's day number as dates, and milliseconds or less since 1970 as seconds."""
    least = np.fmin.reduce(values, initial=np.nan)
    most = np.fmax.reduce(values, initial=np.nan)
    if least >= 1900_01_01 and most <= 2100_12_31:
        distinct, places = np.unique(values, return_inverse=True)
        spelled = [f"{day // 10000:.0f}-{day // 100 % 100:02.0f}-{day % 100:02.0f}" for day in distinct]
        days = parse_dates(spelled, day_first=False)
        if np.isnan(days).sum() == np.isnan(distinct).sum():
            return days[places]
    if least >= 15_000 and most <= 60_000:
        return (values - SPREADSHEET_1970) * 86_400
    largest = max(abs(least), abs(most))
    while largest > 1e11:
        values = values / 1000
        largest /= 1000
    return values

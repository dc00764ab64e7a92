"""Numbers as people write them: "1,234", "1.234,5", "$5", "142 min"."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOT_A_VALUE = {"na", "n/a", "n.a.", "nan", "null", "none", "nat", "-", "--", "\u2013", "\u2014", "?", ".", "unknown"}
MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9, "thousand": 1e3, "million": 1e6, "billion": 1e9}
# Alone, "5m" may be metres or minutes. Beside "300k", or as "$5m", it is not.
SHORT_MULTIPLES = {"m": 1e6, "mn": 1e6, "mil": 1e6, "Mio": 1e6, "Mio.": 1e6, "b": 1e9}

_NUMBER = re.compile(
    r"(?P<sign>[-+(]?)\s*(?P<currency>[A-Z]{0,2}[$€£¥₹₩₽]|[A-Z]{3}\s|Rs\.?)?\s*(?P<inner_sign>-?)"
    r"(?P<digits>\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?|\d[\d.,]*|[.,]\d+)(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>[^\d\s()-][^\d()]{0,11}?)?(?P<after>[-)]?)"
)
_DURATION = re.compile(r"(\d+)\s*h(?:ours?|rs?)?\s*(\d+)\s*m(?:in\w*)?\.?")
_READINGS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{2,3}})*[{other}]\d{{3}})(?:[{mark}]\d*)?")
    for mark, other in ((".", ","), (",", "."))
}


class Quantity(NamedTuple):
    value: float
    unit: str  # Empty for a bare number. A currency counts as a unit.
    multiplied: bool = False  # Whether it was written with "k" or the like.


def _match(cell: str) -> re.Match[str] | None:
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").lstrip("'")
    if duration := _DURATION.fullmatch(cell):
        cell = f"{int(duration[1]) * 60 + int(duration[2])} min"
    return _NUMBER.fullmatch(cell) if len(cell) < 80 else None


def possible_marks(cell: str) -> set[str]:
    """The decimal marks under which the cell is a number."""
    found = _match(cell)
    digits = re.sub(r"[ '\u2019]", "", found["digits"]) if found else None
    marks = {mark for mark, reading in _READINGS.items() if digits and reading.fullmatch(digits)}
    if found and found["exponent"]:  # 7.235E+01 has no thousands.
        return {mark for mark in marks if set(found["digits"]) & {".", ","} <= {mark}}
    return marks


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the telling cells use. "1,234" tells nothing; "12,5" does."""
    telling = [marks.pop() for cell in cells if len(marks := possible_marks(cell)) == 1]
    return max(".,", key=telling.count) if telling else None


def parse_numbers(cells: Sequence[str], mark: str) -> list[Quantity | None]:
    """As `parse_number`, for the distinct cells of one column, which show what "m" means."""
    quantities = [parse_number(cell, mark) for cell in cells]
    if any(quantity.multiplied for quantity in quantities if quantity):
        return [parse_number(cell, mark, among_multiples=True) for cell in cells]
    return quantities


def clash_of_units(quantities: Sequence[Quantity | None]) -> tuple[int, int] | None:
    """The positions of two quantities in different units, if there are any. "300k" clashes with "5 kg" too."""
    position_of: dict[str, int] = {}
    for position, quantity in enumerate(quantities):
        if quantity and (quantity.unit or quantity.multiplied):
            position_of[quantity.unit] = position
    if len(position_of) == 2 and "" in position_of and re.fullmatch(r"[a-z]{0,2}[$€£¥₹₩₽]", max(position_of)):
        return None  # "$5" beside "3k"
    positions = list(position_of.values())
    return (positions[0], positions[1]) if len(positions) > 1 else None


def parse_number(cell: str, mark: str, among_multiples: bool = False) -> Quantity | None:
    """The cell's value and unit, or None if it is no number under the decimal mark `mark`."""
    found = _match(cell)
    if not found or mark not in possible_marks(cell):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(mark, ".")
    value = float(digits + (found["exponent"] or ""))
    unit = (found["unit"] or "").strip()
    multiple = MULTIPLES.get(unit)
    if among_multiples or found["currency"]:
        multiple = SHORT_MULTIPLES.get(unit, multiple)
    if multiple:
        value *= multiple
        unit = ""
    in_brackets = found["sign"] + found["after"] == "()"  # As accountants write a loss.
    if in_brackets or "-" in (found["sign"], found["inner_sign"], found["after"]):
        value = -value
    return Quantity(value, _unit_key(found["currency"] or "", unit), multiplied=bool(multiple))


def _unit_key(currency: str, unit: str) -> str:
    """What the spellings of one unit have in common."""
    key = (currency.strip() + unit).casefold().rstrip(".").removesuffix("s") or unit
    return "min" if key == "minute" else key

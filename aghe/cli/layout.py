"""Tables and paragraphs for a terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from aghe.report.tables import is_numeric

Report = Mapping[str, Any]


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header. Nothing is wrapped or cut, so that a row stays one line in a pipe."""
    aligned = [_aligned(column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def _aligned(column: Sequence[str]) -> list[str]:
    """The cells padded to one width: numbers to the right, and text to the left."""
    cells = [printable(cell) for cell in column]
    width = max(map(cell_len, cells))
    if is_numeric(cells[1:]):
        return [" " * (width - cell_len(cell)) + cell for cell in cells]
    return [cell + " " * (width - cell_len(cell)) for cell in cells]


def printable(text: str) -> str:
    """`text` with spaces for its control characters: users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def printable_lines(text: str) -> str:
    """As `printable`, for a `text` of several lines."""
    return "\n".join(map(printable, text.split("\n")))


def paragraphs(*parts: str | None) -> str:
    """The `parts` that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))

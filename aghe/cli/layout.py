"""Tables and paragraphs for a terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

Report = Mapping[str, Any]

_NUMERIC = re.compile(r"[\d,.± %+<-]*")


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header. Columns of numbers are set to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    lines = [""] * len(rows)
    for cells in zip(*rows, strict=True):
        width, right = max(map(cell_len, cells)), all(_NUMERIC.fullmatch(cell) for cell in cells[1:])
        for index, cell in enumerate(cells):
            padding = " " * (width - cell_len(cell))
            lines[index] += f"{padding}{cell}  " if right else f"{cell}{padding}  "
    return "\n".join(line.rstrip() for line in lines)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))

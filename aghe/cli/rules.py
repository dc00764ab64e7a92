"""The options that `recommend`, `similar` and `search` share."""

from pathlib import Path
from typing import Annotated

from aghe.cli.options import option
from aghe.errors import AgheError

Where = Annotated[
    str | None, option("--where", "CONDITION", "List only what meets it, such as 'price < 50 and brand != Acme'.")
]
Among = Annotated[Path | None, option("--among", "FILE", "The only candidates, one id a line.")]
MaxPer = Annotated[
    list[str] | None, option("--max-per", "COLUMN=N", "At most N with one value of the column in a list. Repeatable.")
]


def parse_max_per(assignments: list[str] | None) -> dict[str, int]:
    """The values of --max-per, as the Python API takes them."""
    limits = {}
    for assignment in assignments or []:
        column, _, limit = assignment.rpartition("=")
        if not column.strip() or not limit.strip().isdecimal():
            raise AgheError(f'--max-per takes COLUMN=N, such as brand=2, not "{assignment}".')
        limits[column.strip()] = int(limit)
    return limits

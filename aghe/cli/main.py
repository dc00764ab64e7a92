"""The entry point."""

import io
import sys

from aghe.cli import stages, uses
from aghe.cli.app import app

__all__ = ["app", "main", "stages", "uses"]  # Importing the last two registers their commands.


def main() -> None:
    # A name that the terminal's encoding lacks must not end a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="aghe")

"""The entry point."""

import io
import os
import sys

from aghe.cli import init, serve, stages, uses
from aghe.cli.app import app

__all__ = ["app", "init", "main", "serve", "stages", "uses"]  # Importing the modules registers their commands.


def main() -> None:
    # A name that the terminal's encoding lacks must not end a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # OpenMP's threads spin while they wait. Beside another busy program, long spins made a run six times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    app(prog_name="aghe")

"""A record of the files that aghe wrote, by which it tells them from the user's own."""

from collections.abc import Mapping
from pathlib import Path

from aghe.io.files import read_json, write_json


class Ledger:
    """A JSON file with SHA-256 digests under each name.

    A digest is entered before its file takes its place. So wherever a kill falls, what aghe left is in the ledger.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, list[str]]:
        """A lost or damaged ledger vouches for nothing."""
        try:
            return {name: list(digests) for name, digests in read_json(self.path).items()}
        except (FileNotFoundError, ValueError, AttributeError, TypeError):
            return {}

    def enter(self, digests: Mapping[str, str]) -> None:
        """Add each name's digest to those that it has."""
        entries = self.read()
        for name, digest in digests.items():
            entries[name] = sorted({*entries.get(name, []), digest})
        write_json(self.path, entries)

    def settle(self, name: str, digest: str) -> None:
        """Forget all that `name` has been, but `digest`."""
        write_json(self.path, self.read() | {name: [digest]})

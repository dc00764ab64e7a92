"""Limits on input, set above what catalogues really hold."""

from aghe.errors import AgheError

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_CELL_CHARACTERS = 10_000_000


def check_unpacked_size(size: int, file: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise AgheError(f"{file} unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} GB. Split it into parts.")

"""Limits on input, set above what catalogues really hold."""

from aghe.errors import AgheError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_COLUMNS = 50_000
MAX_SHEET_CELLS = 50_000_000
MAX_NESTING = 32
MAX_GZIP_RATIO = 1100  # Deflate cannot do better.


def check_unpacked_size(size: int, file: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise AgheError(f"{file} holds more than {MAX_UNPACKED_BYTES / 1e9:g} GB of data. Split it into parts.")

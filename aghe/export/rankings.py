"""A ranked list as a CSV or Parquet file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from aghe.errors import AgheError
from aghe.export.csv import write_csv
from aghe.export.ledger import Ledger
from aghe.export.parquet import write_parquet
from aghe.io.files import scratch_beside, sha256_of

COLUMNS = ("source", "target", "rank", "score", "reason")
ROW_GROUP = 200_000


def write_ranking(tables: Iterable[pa.Table], out: Path, ledger: Path) -> pa.Table:
    """Write a ranking whole or not at all. Of existing files, only one that aghe wrote is replaced.

    Args:
        tables: The ranking in pieces, each with source, target, rank, score and perhaps reason.
        out: A .csv, .tsv or .parquet file.
        ledger: The JSON file that keeps the digests of the rankings written. It must outlive every cache.

    Returns:
        The first piece.
    """
    if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise AgheError(f"--out takes a .csv, .tsv or .parquet file, not {out}.")
    written = Ledger(ledger)
    _check_replaceable(out, written)

    tables = iter(tables)
    first = next(tables)
    scratch = scratch_beside(out)
    try:
        _write(chain([first], tables), scratch, out.suffix.lower())
        _move_in(scratch, out, written)
    finally:
        scratch.unlink(missing_ok=True)
    return first


def _check_replaceable(out: Path, written: Ledger) -> None:
    """The content decides and not the path, so that a project can be moved together with its rankings."""
    if not out.exists():
        return
    if out.is_file():
        known = set(chain.from_iterable(written.read().values()))
        if out.stat().st_size == 0 or sha256_of(out) in known:
            return
    raise AgheError(
        f"{out} exists, and is not a ranking that aghe wrote from this workspace, or was changed since. "
        "Move it, or choose another --out."
    )


def _write(tables: Iterable[pa.Table], path: Path, suffix: str) -> None:
    pieces = (table.select([name for name in COLUMNS if name in table.column_names]) for table in tables)
    if suffix == ".parquet":
        write_parquet(_row_groups(pieces), path)
    else:
        write_csv(pieces, path, separator="\t" if suffix == ".tsv" else ",")


def _row_groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each piece would be a row group, and thousands of small ones are slow to read."""
    waiting: list[pa.Table] = []
    for piece in pieces:
        if len(waiting) * len(piece) >= ROW_GROUP:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(piece)
    yield pa.concat_tables(waiting)


def _move_in(scratch: Path, out: Path, written: Ledger) -> None:
    name = str(out.resolve())
    digest = sha256_of(scratch)
    written.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(written.path.with_suffix(".lock")):
        # Ranking may have taken long, so the file is looked at again.
        _check_replaceable(out, written)
        written.enter({name: digest})
        scratch.replace(out)
        written.settle(name, digest)

"""A folder of results. Each appears whole or not at all, and is checked against its checksums before it is used."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from aghe.io.cache import file_digests
from aghe.io.files import digest_of, read_json, scratch_beside, write_json
from aghe.io.result import Compute, Result

RECORD = "result.json"


@dataclass(frozen=True)
class ResultStore:
    folder: Path
    locks: Path

    def get(self, key: str) -> Result | None:
        """The result, or None where it is missing or damaged."""
        folder = self.folder / key
        try:
            record = read_json(folder / RECORD)
            checksum = _checksum(folder, record["files"], record["info"])
            return Result(folder, record["info"], checksum) if checksum == record["checksum"] else None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def get_or_compute(self, key: str, compute: Compute) -> Result:
        """Two commands that want one result compute it once."""
        if found := self.get(key):
            return found
        with self.lock(key):
            return self.get(key) or self._write(key, compute)

    def copy_in(self, key: str, folder: Path, info: Any) -> Result:
        """Store the files of another result's `folder` under `key`."""

        def copy(into: Path) -> Any:
            shutil.copytree(folder, into, ignore=shutil.ignore_patterns(RECORD), dirs_exist_ok=True)
            return info

        return self.get_or_compute(key, copy)

    def lock(self, key: str) -> FileLock:
        self.locks.mkdir(parents=True, exist_ok=True)
        return FileLock(self.locks / key)

    def _write(self, key: str, compute: Compute) -> Result:
        folder = self.folder / key
        scratch = scratch_beside(folder)
        scratch.mkdir()
        try:
            info = compute(scratch)
            files = sorted(path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file())
            checksum = _checksum(scratch, files, info)
            write_json(scratch / RECORD, {"info": info, "files": files, "checksum": checksum})
            shutil.rmtree(folder, ignore_errors=True)
            scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # Read back, so that the info is the same now as in any later command.
        return Result(folder, read_json(folder / RECORD)["info"], checksum)


def _checksum(folder: Path, files: list[str], info: Any) -> str:
    return digest_of([files, file_digests([folder / name for name in files]), info])

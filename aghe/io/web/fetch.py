"""Downloading the files that a recipe's [fetch] tables name."""

import hashlib
import io
import logging
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.files import replacing, sha256_of
from aghe.recipe.data import Download

MAX_BYTES = 2_000_000_000
MAX_UNZIPPED_BYTES = 5 * MAX_BYTES

log = logging.getLogger(__name__)


def fetch_files(downloads: Iterable[Download], folder: Path, runtime: Runtime) -> list[Path]:
    """Download what `folder` lacks, and return every file's path. A file that is there is never replaced."""
    paths = []
    for download in downloads:
        path = _inside(folder, download.path)
        if not path.exists():
            body = _download(download, runtime)
            if download.unzip:
                _unzip(body, download, folder)
            else:
                with replacing(path) as scratch:
                    scratch.write_bytes(body)
        elif download.sha256 and not download.unzip and sha256_of(path) != download.sha256:
            log.warning("%s differs from the published file, and is left as it is.", path)
        paths.append(path)
    return paths


def _download(download: Download, runtime: Runtime) -> bytes:
    advice = f"Download {download.url} yourself, and give its folder with --data."
    if runtime.offline:
        raise AgheError(f"{download.path} has not been fetched, and aghe is offline. {advice}")
    from aghe.io.web.client import Client, Failure

    client = Client(MAX_BYTES, timeout=1800, connections=1, public_only=False)
    bodies: list[bytes] = []

    async def get(url: str) -> None:
        bodies.append((await client.get(url)).body)

    log.info("Downloading %s", download.url)
    try:
        client.for_each([download.url], get)
    except Failure as failure:
        raise AgheError(f"{download.path} could not be fetched: {failure}. {advice}") from None
    found = hashlib.sha256(bodies[0]).hexdigest()
    if download.sha256 and found != download.sha256:
        raise AgheError(f"{download.url} has the checksum {found}, not {download.sha256}. Nothing was saved.")
    return bodies[0]


def _unzip(body: bytes, download: Download, folder: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = {member: _inside(folder, member.filename) for member in archive.infolist() if not member.is_dir()}
            if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
                raise AgheError(f"{download.url} unpacks to more than {MAX_UNZIPPED_BYTES / 1e9:g} GB.")
            if download.path not in archive.namelist():
                raise AgheError(f"{download.url} does not hold {download.path}.")
            # The named file marks the archive as fetched, so it comes last.
            for member in sorted(members, key=lambda member: member.filename == download.path):
                if not members[member].exists():
                    _extract(archive, member, members[member])
    except zipfile.BadZipFile as error:
        raise AgheError(f"{download.url} is not a whole zip archive: {error}.") from None


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    with replacing(path) as scratch, archive.open(member) as packed, scratch.open("wb") as file:
        shutil.copyfileobj(packed, file)


def _inside(folder: Path, name: str) -> Path:
    if Path(name).anchor or ".." in Path(name).parts:
        raise AgheError(f'"{name}" would be written outside {folder}, so nothing was fetched.')
    return folder / name

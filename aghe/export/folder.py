"""Putting an export into a folder that may hold the user's own files."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aghe.errors import AgheError, some
from aghe.io.cache import file_digests
from aghe.io.files import read_json, scratch_beside, write_json

MANIFEST = "manifest.json"


def publish(
    out: Path, export_format: str, key: str, manifest: dict[str, Any], write: Callable[[Path], None]
) -> list[Path]:
    """Replaces only files that are still as aghe wrote them, and only once all the new ones are written."""
    if out.is_file():
        raise AgheError(f"{out} is a file. --out takes a folder.")
    exports = _earlier_exports(out)
    written = {name: digest for export in exports.values() for name, digest in export["files"].items()}
    there = [
        name for name in written if (out / name).is_file() and ".." not in Path(name).parts and not Path(name).anchor
    ]
    untouched = {
        name
        for name, digest in zip(there, file_digests([out / name for name in there]), strict=True)
        if digest == written[name]
    }
    last = exports.get(export_format, {"key": None, "files": {}})
    if last["key"] == key and untouched.issuperset(last["files"]):
        return [out / name for name in (*last["files"], MANIFEST)]

    for left_by_a_kill in out.glob(f".{export_format}.*.partial"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)
    scratch = scratch_beside(out / export_format)
    scratch.mkdir()
    try:
        write(scratch)
        paths = sorted(path for path in scratch.rglob("*") if path.is_file())
        files = {
            path.relative_to(scratch).as_posix(): digest
            for path, digest in zip(paths, file_digests(paths), strict=True)
        }
        clashes = [name for name in files if (out / name).exists() and name not in untouched]
        # A file that is already what would be written is left from an interrupted export.
        if foreign := [n for n in clashes if not (out / n).is_file() or file_digests([out / n]) != [files[n]]]:
            raise _foreign(out, foreign)
        for name in files:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for name in files:
            (scratch / name).replace(out / name)
        for name in untouched.intersection(last["files"]).difference(files):
            (out / name).unlink()
        write_json(out / MANIFEST, manifest | {"exports": exports | {export_format: {"key": key, "files": files}}})
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return [out / name for name in (*files, MANIFEST)]


def _earlier_exports(out: Path) -> dict[str, Any]:
    if not (out / MANIFEST).exists():
        return {}
    with suppress(ValueError, KeyError, TypeError):
        manifest = read_json(out / MANIFEST)
        if manifest["aghe"]:
            return manifest["exports"]
    raise _foreign(out, [MANIFEST])


def _foreign(out: Path, names: list[str]) -> AgheError:
    return AgheError(
        f"{out} holds files that aghe did not write, or that were changed since: {some(names)}. "
        "Move them, or choose another --out."
    )

"""Putting an export into a folder that may hold the user's own files."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aghe.errors import AgheError, some
from aghe.export.ledger import Ledger
from aghe.export.manifest import MANIFEST, Written
from aghe.io.cache import file_digests
from aghe.io.files import read_json, scratch_beside, sha256_of, write_json

UNFINISHED = ".{format}.unfinished.json"  # The ledger of files moved in since the manifest was last written.


def publish(
    out: Path, export_format: str, key: str, manifest: Mapping[str, Any], write: Callable[[Path], None]
) -> list[Path]:
    """Replace only files that are still as aghe wrote them, and only once all the new ones are written.

    Args:
        out: The folder, which is made if need be.
        export_format: Its earlier files in `out` are replaced or removed. Those of other formats stay.
        key: Names the content. Nothing is written if the folder already has the export of this key.
        manifest: Saved as manifest.json, with the digests of the files.
        write: Writes the export into the empty folder that it is given.

    Returns:
        The export's files.
    """
    if out.is_file():
        raise AgheError(f"{out} is a file. --out takes a folder.")
    exports = _earlier_exports(out)
    _remove_scratch(out, export_format)
    last = exports.get(export_format, Written(key="", files={}))
    unfinished = Ledger(out / UNFINISHED.format(format=export_format))
    present = _own_files(out, exports)
    if last["key"] == key and last["files"].items() <= present.items() and not unfinished.path.exists():
        return [out / name for name in (*last["files"], MANIFEST)]

    scratch = scratch_beside(out / export_format)
    try:
        scratch.mkdir()
        write(scratch)
        files = _digests_under(scratch)
        # Writing may have taken long, so the folder is looked at again.
        present = _own_files(out, exports)
        _refuse_to_replace_others(out, files, present)
        unfinished.enter(files)
        _move_in(scratch, out, files)
        for name in {*last["files"], *unfinished.read()}:
            if name in present and name not in files:
                (out / name).unlink()
        exports[export_format] = Written(key=key, files=files)
        write_json(out / MANIFEST, {**manifest, "exports": exports})
        unfinished.path.unlink()
    except OSError as error:
        raise AgheError(f"The {export_format} export could not be written to {out}: {error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return [out / name for name in (*files, MANIFEST)]


def _earlier_exports(out: Path) -> dict[str, Written]:
    if not (out / MANIFEST).exists():
        return {}
    with suppress(ValueError, KeyError, TypeError):
        manifest = read_json(out / MANIFEST)
        if manifest["aghe"]:
            return manifest["exports"]
    raise _not_ours(out, [MANIFEST])


def _own_files(out: Path, exports: Mapping[str, Written]) -> dict[str, str]:
    """The digest of each file that is still as an export left it, whether or not that export finished."""
    recorded = defaultdict(set)
    for export in exports.values():
        for name, digest in export["files"].items():
            recorded[name].add(digest)
    for path in out.glob(UNFINISHED.format(format="*")):
        for name, digests in Ledger(path).read().items():
            recorded[name].update(digests)

    names = [name for name in recorded if _stays_inside(name) and (out / name).is_file()]
    found = zip(names, file_digests([out / name for name in names]), strict=True)
    return {name: digest for name, digest in found if digest in recorded[name]}


def _stays_inside(name: str) -> bool:
    return ".." not in Path(name).parts and not Path(name).anchor


def _remove_scratch(out: Path, export_format: str) -> None:
    """Remove the half-written files that a killed export left."""
    for folder in out.glob(f".{export_format}.*.partial"):
        shutil.rmtree(folder, ignore_errors=True)
    for name in (MANIFEST, UNFINISHED.format(format=export_format)):
        for file in out.glob(f".{name}.*.partial"):
            file.unlink()


def _digests_under(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256_of(path) for path in paths}


def _refuse_to_replace_others(out: Path, files: Mapping[str, str], own: Mapping[str, str]) -> None:
    """Nothing is lost by replacing a file that is aghe's own, or that is already what would be written."""
    others = []
    for name, digest in files.items():
        path = out / name
        if name in own or not path.exists():
            continue
        if not path.is_file() or sha256_of(path) != digest:
            others.append(name)
    if others:
        raise _not_ours(out, others)


def _move_in(scratch: Path, out: Path, names: Collection[str]) -> None:
    # Making a folder can fail, so all are made before any file is replaced.
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        (scratch / name).replace(out / name)


def _not_ours(out: Path, names: list[str]) -> AgheError:
    return AgheError(
        f"{out} holds files that aghe did not write, or that were changed since: {some(names)}. "
        "Move them, or choose another --out."
    )

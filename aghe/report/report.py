"""`aghe report`."""

import shutil
from pathlib import Path
from typing import Any

from aghe import __version__
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.errors import AgheError
from aghe.io.files import replacing
from aghe.io.result import Stage
from aghe.results import WorkspaceInfo

REPORT = Stage("report")
MARK = b'<meta name="generator" content="aghe '


def write_report(source: EmbeddedGraph, info: WorkspaceInfo, embedding: Embedding | None, out: Path) -> None:
    """Write the page of a workspace's `info` to `out`, with a map of the `embedding` if there is one."""
    if out.is_dir() or (out.exists() and not _is_report(out)):
        raise AgheError(f"{out} exists, and is not a report that aghe wrote. Choose another --out.")

    def compute(folder: Path) -> dict[str, Any]:
        from aghe.report.page import render

        atlas = _atlas(source, embedding) if embedding else None
        (folder / "report.html").write_text(render(info, atlas), encoding="utf-8")
        return {}

    shown = {key: value for key, value in info.items() if key not in ("bytes", "workspace")}
    vectors = embedding.result.key if embedding else None
    page = source.cached(REPORT, [__version__, shown, source.built.key, vectors], compute)
    with replacing(out) as scratch:
        shutil.copyfile(page.folder / "report.html", scratch)


def _atlas(source: EmbeddedGraph, embedding: Embedding) -> dict[str, Any] | None:
    from aghe.report.atlas import atlas

    node_type = source.main_types()[0]
    nodes = source.graph.nodes[node_type]
    paths = source.images(node_type).content.columns["path"].to_pylist() if "image" in nodes.content else None
    found = atlas(nodes, embedding.block(node_type), paths, source.runtime)
    return {**found, "type": node_type, "composition": embedding.composition} if found else None


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK in file.read(500)

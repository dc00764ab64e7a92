"""`aghe report`."""

import shutil
from pathlib import Path
from typing import Any

from aghe import __version__
from aghe.errors import AgheError
from aghe.io.files import replacing
from aghe.pipeline.context import Context
from aghe.pipeline.images import images_on_hand
from aghe.pipeline.summary import workspace_summary

MARK = b'<meta name="generator" content="aghe '


def write_report(context: Context, out: Path) -> Path:
    if out.is_dir() or (out.exists() and not _is_report(out)):
        raise AgheError(f"{out} exists, and is not a report that aghe wrote. Choose another --out.")
    with context.working() as job:
        info, embedding, node_type = workspace_summary(job), context.published(job), job.main_types()[0]

        def compute(folder: Path) -> dict[str, Any]:
            from aghe.report.atlas import atlas
            from aghe.report.page import render

            nodes, found = job.graph.nodes[node_type], None
            if embedding:
                paths = (
                    images_on_hand(job, node_type).content.columns["path"].to_pylist()
                    if "image" in nodes.content
                    else None
                )
                found = atlas(nodes, embedding.block(node_type), paths, job.runtime)
                found = found and found | {"type": node_type, "composition": embedding.composition}
            (folder / "report.html").write_text(render(info, found), encoding="utf-8")
            return {}

        shown = {key: value for key, value in info.items() if key not in ("bytes", "workspace")}
        result = job.workspace.result(
            job.workspace.key("report", [__version__, shown, job.built.key, embedding and embedding.result.key]),
            compute,
        )
    with replacing(out) as scratch:
        shutil.copyfile(result.folder / "report.html", scratch)
    return out


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK in file.read(500)

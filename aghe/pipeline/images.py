"""Each node type's images, as they are now."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from aghe.errors import counted, some
from aghe.io.files import read_json, write_json
from aghe.io.images.download import NOT_DOWNLOADED, fetch_images
from aghe.io.images.locate import Found, Located, find_files, references_of, usable_images
from aghe.io.images.references import ImageFolders, is_url
from aghe.pipeline.job import Job

log = logging.getLogger(__name__)


def images_on_hand(job: Job, node_type: str) -> Located:
    """What can be had without a download."""
    return _locate(job, node_type, may_download=False)


def images_to_encode(job: Job, node_type: str) -> Located:
    return job.once(("images", node_type), lambda: _locate(job, node_type, may_download=True))


def _locate(job: Job, node_type: str, may_download: bool) -> Located:
    nodes, settings, workspace = job.graph.nodes[node_type], job.recipe.image_sources, job.workspace
    references, surveys = references_of(nodes), workspace.state().get("images", {})
    last = workspace.stored(surveys[node_type]) if node_type in surveys else None
    earlier: dict[str, Found] = read_json(last.folder / "found.json") if last else {}
    found = find_files(
        references, ImageFolders(job.source.data, settings.allow_folders, job.recipe.nodes[node_type].image), settings
    )
    if not job.source.files_are_there(job.recipe):
        # The workspace has outlived its data folder, and its results must stay what they were.
        found = {reference: earlier.get(reference, files) for reference, files in found.items()}
    urls = list(filter(is_url, references))
    if not job.refresh_downloads:
        found |= {url: earlier[url] for url in urls if url in earlier}
    runtime = job.runtime if may_download else replace(job.runtime, offline=True)
    found |= fetch_images([url for url in urls if url not in found], settings, runtime)
    located = usable_images(nodes, found, settings, runtime)

    if may_download:

        def record(folder: Path) -> dict[str, Any]:
            write_json(folder / "found.json", found)
            write_json(folder / "problems.json", located.problems)
            return {}

        survey = workspace.result(workspace.key("images", [sorted(found.items()), located.problems]), record)
        workspace.remember(images=surveys | {node_type: survey.key})
        if job.refresh_downloads and located.problems:
            for text in problem_notes(located, job.runtime.offline):
                log.warning("%s: %s", node_type, text)
            log.info("These are masked as missing. All are named in %s", survey.folder / "problems.json")
    return located


def problem_notes(located: Located, offline: bool) -> list[str]:
    pending = f"{NOT_DOWNLOADED}, as aghe is offline" if offline else "still to be downloaded by embed"
    fates = {cause: f"left out, {cause}" for cause in located.problems} | {NOT_DOWNLOADED: pending}
    return [
        f"{counted(len(references), 'image')} {fates[cause]}: {some(references)}"
        for cause, references in located.problems.items()
    ]

"""Each node type's images, as they are now."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, counted, some
from aghe.graph.graph import Nodes
from aghe.io.files import digest_of, read_json, write_json
from aghe.io.images.download import NOT_DOWNLOADED, fetch_images
from aghe.io.images.locate import Found, Located, find_files, has_any_url, references_of, usable_images
from aghe.io.images.references import ImageFolders, is_url
from aghe.io.images.surveys import Survey, SurveyMemory, nodes_digest, saved_pictures
from aghe.io.result import Result
from aghe.recipe.recipe import Recipe

NOT_FOUND = "not found"

log = logging.getLogger(__name__)


@dataclass
class ImageFinder:
    """`earlier` has the surveys that the current space was placed with, by node type.

    With `refresh`, URLs are asked for again; otherwise they stand as they were found. With `as_stored`, files do too.
    The files of a folder that is gone stand as they were, or with `strict` are an error.
    """

    data: Path
    recipe: Recipe
    runtime: Runtime
    earlier: Mapping[str, Result] = field(default_factory=dict)
    refresh: bool = False
    as_stored: bool = False
    strict: bool = False
    surveys: dict[str, Survey] = field(default_factory=dict)  # Those that were made with downloads.

    def to_encode(self, node_type: str, nodes: Nodes) -> Survey:
        if node_type not in self.surveys:
            self.surveys[node_type] = self._survey(node_type, nodes, self.runtime)
        return self.surveys[node_type]

    def on_hand(self, node_type: str, nodes: Nodes) -> Survey:
        """What can be had without a download."""
        return self.surveys.get(node_type) or self._survey(node_type, nodes, replace(self.runtime, offline=True))

    def has_changed(self, node_type: str) -> bool:
        """Whether any reference leads to another picture than it did. A picture that only moved is the same."""
        return self.surveys[node_type].pictures != saved_pictures(self.earlier[node_type])

    def save(self, node_type: str, folder: Path) -> dict[str, Any]:
        """Write a survey as `earlier` reads it."""
        write_json(folder / "found.json", self.surveys[node_type].found)
        write_json(folder / "problems.json", self.surveys[node_type].located.problems)
        return {}

    def _earlier_found(self, node_type: str) -> dict[str, Found]:
        return read_json(self.earlier[node_type].folder / "found.json") if node_type in self.earlier else {}

    def _survey(self, node_type: str, nodes: Nodes, runtime: Runtime) -> Survey:
        settings = self.recipe.image_sources
        earlier = self.earlier.get(node_type)
        if self.as_stored and earlier:
            return self._as_stored(node_type, nodes, runtime)

        templates = self.recipe.nodes[node_type].image
        folders = ImageFolders(self.data, settings.allow_folders, templates)
        has_urls = has_any_url(nodes)
        # URLs stand as the space found them, so their survey depends on the space's.
        memory = self._memory(node_type, nodes, [templates, earlier.checksum if earlier and has_urls else None])
        survey = None if has_urls and self.refresh else memory.recall(folders.stamp)
        if survey and (earlier is None or survey.pictures == saved_pictures(earlier)):
            return survey

        references = references_of(nodes)
        had = self._earlier_found(node_type)
        found = find_files(references, folders, settings)
        kept = self._kept_of_lost_folder(had, found)
        urls = list(filter(is_url, references))
        asked = [url for url in urls if self.refresh or url not in had]
        found |= kept | {url: had[url] for url in urls if url in had}
        for url, files in fetch_images(asked, settings, runtime).items():
            # A picture that is in the space stays there, though its copy has left the cache and cannot be had now.
            if files != NOT_DOWNLOADED or url not in had:
                found[url] = files
        survey = Survey.of(found, usable_images(nodes, found, settings, runtime))
        if not kept and not asked:
            memory.keep(survey, folders.stamps)
        return survey

    def _as_stored(self, node_type: str, nodes: Nodes, runtime: Runtime) -> Survey:
        """The space's own survey. No folder is looked at."""
        memory = self._memory(f"{node_type}, as stored", nodes, self.earlier[node_type].checksum)
        if survey := memory.recall(str):
            return survey
        had = self._earlier_found(node_type)
        found = {reference: had.get(reference, NOT_FOUND) for reference in references_of(nodes)}
        survey = Survey.of(found, usable_images(nodes, found, self.recipe.image_sources, runtime))
        memory.keep(survey, {})
        return survey

    def _memory(self, name: str, nodes: Nodes, inputs: object) -> SurveyMemory:
        slot = digest_of([self.data.resolve(), self.recipe.name, name])
        return SurveyMemory(slot, digest_of([nodes_digest(nodes), self.recipe.image_sources.model_dump(), inputs]))

    def _kept_of_lost_folder(self, earlier: Mapping[str, Found], found: Mapping[str, Found]) -> dict[str, Found]:
        """Where a folder is gone, the files as they were."""
        lost_folder = self._lost_folder(earlier, found)
        if lost_folder is None:
            return {}
        if self.strict:
            raise AgheError(f"The images are no longer in {lost_folder}. Bring them back, and run this again.")
        log.warning("The images are no longer in %s, so using them as they were encoded.", lost_folder)
        return {reference: earlier[reference] for reference in found.keys() & earlier.keys()}

    def _lost_folder(self, earlier: Mapping[str, Found], found: Mapping[str, Found]) -> Path | None:
        """A folder whose images have all gone at once, as when a disk is not mounted.

        One picture that was deleted, even with a folder of its own, is an ordinary change.
        """
        had = [reference for reference in found if not isinstance(earlier.get(reference, NOT_FOUND), str)]
        if all(found[reference] != NOT_FOUND for reference in had):
            return None
        by_folder: dict[Path, list[str]] = {}
        for reference in had:
            by_folder.setdefault(self._home_of(reference), []).append(reference)
        for folder, references in by_folder.items():
            all_gone = all(found[reference] == NOT_FOUND for reference in references)
            if all_gone and (len(references) > 1 or not folder.is_dir()):
                return folder
        return None

    def _home_of(self, reference: str) -> Path:
        """The fixed folder of the template that a reference came from; or else the data folder."""
        templates = [template for node in self.recipe.nodes.values() for template in node.image]
        folders = [template.partition("{")[0].rpartition("/")[0] for template in templates]
        return self.data / max((folder for folder in folders if reference.startswith(folder)), key=len, default="")


def problem_notes(located: Located, offline: bool) -> list[str]:
    """A line for each cause that kept images out."""
    pending = f"{NOT_DOWNLOADED}, as aghe is offline" if offline else "still to be downloaded by embed"
    notes = []
    for cause, references in located.problems.items():
        fate = pending if cause == NOT_DOWNLOADED else f"left out, {cause}"
        notes.append(f"{counted(len(references), 'image')} {fate}: {some(references)}")
    return notes

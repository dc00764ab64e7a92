"""`aghe init`: a recipe from a look at the user's files."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aghe.build.build import build_graph
from aghe.errors import AgheError, nearest
from aghe.io.files import replacing
from aghe.io.images.references import is_url
from aghe.io.tables.prepare import Tables
from aghe.recipe.infer.destination import check_destination, recipe_name
from aghe.recipe.infer.items import ItemDraft
from aghe.recipe.infer.links import add_links
from aghe.recipe.infer.pictures import folder_template
from aghe.recipe.infer.plan import Entity, Plan
from aghe.recipe.infer.render import render
from aghe.recipe.infer.roles import assign_roles
from aghe.recipe.infer.sources import load_sources
from aghe.recipe.load import LOCAL_RECIPE, validate

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def init(
    files: Sequence[str | Path] | str | Path,
    *,
    images: str | Path | None = None,
    label: str | None = None,
    out: str | Path = LOCAL_RECIPE,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a recipe for the tables, check that it builds, and return what was decided for each column."""
    out, folder = Path(out), Path(images).absolute() if images else None
    paths = [Path(file).absolute() for file in ([files] if isinstance(files, str | Path) else files)]
    check_destination(out, overwrite)
    if folder and not folder.is_dir():
        raise AgheError(f"--images takes a folder, and {images} is none.")
    skipped: list[str] = []
    plan = Plan(out.absolute().parent.resolve())
    sources = load_sources(paths, plan.home, skipped)
    for source in sorted(assign_roles(plan, sources), key=lambda source: -len(source.table)):
        add_links(plan, source)

    drafts, labelled = [ItemDraft(plan, entity) for entity in plan.entities], _find_label(plan, label)
    for draft in drafts:
        draft.write(labelled.get(draft.entity), folder)
    if folder:
        _use_image_folder(plan, drafts, folder)
    _allow_image_folders(plan)
    _choose_text_encoder(plan, drafts)

    name = recipe_name(out, (plan.entities[0].source if drafts else sources[0]).name)
    keys = {"name": name, "tables": {s.name: s.entry for s in sources}, "nodes": plan.nodes, "edges": plan.edges}
    text = render(keys | plan.settings, sources)
    out.parent.mkdir(parents=True, exist_ok=True)
    graph = build_graph(Tables(validate(tomllib.loads(text)), plan.home))
    with replacing(out) as scratch:
        scratch.write_text(text, encoding="utf-8")
    tables = {
        source.name: {"rows": len(source.table), "used": source.used, "left_out": source.left_out} for source in sources
    }
    counts = {
        "nodes": {n: len(v) for n, v in graph.nodes.items()},
        "edges": {n: len(v) for n, v in graph.edges.items()},
    }
    return {"recipe": str(out), "tables": tables, "skipped": skipped, "labelled": bool(labelled), **counts}


def _find_label(plan: Plan, label: str | None) -> dict[Entity, str]:
    """The column named, or else one that is called "label"."""
    for entity in plan.entities:
        column = entity.source.table.find(label or "label")
        if column in entity.columns and column != entity.key:
            profile = entity.source.profiles[column]
            if label or 2 <= len(profile.counts) <= min(50, len(profile.filled) / 2):
                return {entity: column}
    if label:
        options = [name for entity in plan.entities for name in entity.columns if name != entity.key]
        raise AgheError(f'No table of items has a column "{label}" to use as the label. {nearest(label, options)}')
    return {}


def _use_image_folder(plan: Plan, drafts: list[ItemDraft], folder: Path) -> None:
    if any(
        not template.startswith("{") or _is_local(draft, template)
        for draft in drafts
        for template in draft.entry.get("image", [])
    ):
        return
    matches = [(found, draft) for draft in drafts if (found := folder_template(draft.profiles, folder, plan.home))]
    if not matches:
        example = next((path.name for path in sorted(folder.iterdir()) if not path.name.startswith(".")), "nothing")
        raise AgheError(f"No column matches the names of the images in {folder} (it holds {example}). Name them by id.")
    (_, template), draft = max(matches, key=lambda match: (round(match[0][0], 1), "text" in match[1].entry))
    for replaced in draft.entry.get("image", []):
        draft.leave(replaced.strip("{}"), "the images are on disk")
    plan.nodes[draft.entity.name]["image"] = [template]
    for column in re.findall(r"\{([^{}]+)\}", template):
        source = draft.entity.columns[column]
        source.left_out.pop(column, None)
        source.used[column] = (
            f"{source.used[column]}; names its images" if column in source.used else "names the images"
        )


def _is_local(draft: ItemDraft, template: str) -> bool:
    return not is_url(draft.profiles[template.strip("{}")].items[0])


def _allow_image_folders(plan: Plan) -> None:
    folders = [
        template.partition("{")[0].rpartition("/")[0]
        for node in plan.nodes.values()
        for template in node.get("image", [])
    ]
    if outside := sorted({folder for folder in folders if folder.startswith("..") or Path(folder).anchor}):
        plan.settings["image_sources"] = {"allow_folders": outside}


def _choose_text_encoder(plan: Plan, drafts: list[ItemDraft]) -> None:
    cells = [
        cell for draft in drafts for column in draft.entry.get("text", []) for cell in draft.profiles[column].filled
    ]
    foreign = sum(len(re.findall(r"[^\W\x00-\u024f\u1e00-\u1eff]", cell)) > len(cell) / 4 for cell in cells)
    if foreign > 0.2 * len(cells):
        plan.settings["text"] = {"encoder": MULTILINGUAL}

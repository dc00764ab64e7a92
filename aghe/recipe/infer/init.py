"""`aghe init`: a recipe, inferred from the user's files.

The steps, a module each: `reading` and `reshaping` give tables; `keys` and `references` say how they point at each
other; `joins` and `entities` sort them into things and links; `links` and `attributes` give each column a role;
`report` builds the recipe to check it, and `writing` turns it into TOML.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from aghe.build.build import build_graph
from aghe.build.feedback.judge import UnknownWords
from aghe.errors import AgheError, nearest
from aghe.graph.graph import Graph
from aghe.io.files import replacing
from aghe.io.tables.prepare import Tables
from aghe.recipe.data import TableSpec
from aghe.recipe.infer.attributes import MAX_CATEGORIES, Attributes
from aghe.recipe.infer.destination import check_destination, recipe_name
from aghe.recipe.infer.doubts import unknown_words, with_option
from aghe.recipe.infer.entities import add_entities
from aghe.recipe.infer.images import add_image_columns, add_image_folder, outside_folders
from aghe.recipe.infer.joins import join_tables
from aghe.recipe.infer.language import is_foreign
from aghe.recipe.infer.links import Linker
from aghe.recipe.infer.reading import read_sources
from aghe.recipe.infer.recommending import recommend_settings
from aghe.recipe.infer.report import InitReport, check_log, table_reports
from aghe.recipe.infer.reshaping import reshape
from aghe.recipe.infer.schema import Entity, Schema
from aghe.recipe.infer.sides import Sides, StatedColumns, find_column
from aghe.recipe.infer.source import Source
from aghe.recipe.infer.writing import recipe_text
from aghe.recipe.load import LOCAL_RECIPE, validate
from aghe.recipe.quality import Quality
from aghe.recipe.recipe import Recipe
from aghe.recipe.settings import ImageSourceSettings, TextSettings

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
READ_AGAIN_UP_TO = 1_000_000  # Rows. Reading a table anew checks its entry too, but takes time.


def init(
    files: Sequence[str | Path] | str | Path,
    *,
    images: str | Path | None = None,
    label: str | None = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    day_first: bool | None = None,
    skip_bad_rows: bool = False,
    quality: str = "default",
    out: str | Path = LOCAL_RECIPE,
    overwrite: bool = False,
) -> InitReport:
    """Write a recipe for the tables, check that it builds, and return what was decided.

    Args:
        files: Tables, folders of them, or glob patterns.
        images: A folder of the items' images, which may lie in subfolders.
        label: The column of classes to score against.
        user: The log's column of users, as COLUMN or TABLE.COLUMN. Like the next three, it is inferred if not given.
        item: Its column of items.
        time: Its column of times, or "none".
        weight: Its column of ratings, counts or durations, or "none".
        encoding: Of the text files, such as "cp1251".
        separator: Between the cells of the text files. A tab may be written as a backslash and a t.
        day_first: Whether 03/04/2024 is in April, where no date in the files shows it.
        skip_bad_rows: Leave out rows with too many or too few cells, and name them, instead of refusing the file.
        quality: "best" takes larger text and image models, which are several times slower.
        out: The recipe to write.
        overwrite: Replace `out` if it is a recipe. It keeps its name, and so its workspace.
    """
    if quality not in get_args(Quality):
        raise AgheError(f'--quality is "default" or "best", not "{quality}".')
    out = Path(out)
    check_destination(out, overwrite)
    image_folder = Path(images).absolute() if images else None
    if image_folder and not image_folder.is_dir():
        raise AgheError(f"--images takes a folder, and {images} is none.")
    paths = [Path(file).absolute() for file in ([files] if isinstance(files, str | Path) else files)]
    home = out.absolute().parent.resolve()
    separator = separator.replace("\\t", "\t") if separator else None
    stated = TableSpec(
        encoding=encoding, separator=separator, day_first=day_first, bad_rows="skip" if skip_bad_rows else "refuse"
    )

    skipped: list[str] = []
    sources = read_sources(paths, home, stated, skipped)
    schema = _infer_structure(sources, home, StatedColumns(user, item, time, weight))
    described = _describe_entities(schema, label, image_folder)
    subject = schema.entities[0].source if schema.entities else sources[0]
    recipe = _recipe(recipe_name(out, subject.name), schema, sources, described)
    recipe = recipe.model_copy(update={"quality": quality})

    out.parent.mkdir(parents=True, exist_ok=True)
    recipe, graph, build_notes = _build(recipe, sources, schema)
    has_log = schema.logs and schema.logs[0].relation in graph.edges
    recommend = check_log(schema, schema.logs[0], graph) if has_log else None
    with replacing(out) as scratch:
        scratch.write_text(recipe_text(recipe, sources, schema.doubts), encoding="utf-8")
    return {
        "recipe": str(out),
        "tables": table_reports(sources),
        "skipped": skipped,
        "labelled": any(entity.spec.label for entity in schema.entities),
        "nodes": {name: len(nodes) for name, nodes in graph.nodes.items()},
        "edges": {name: len(edges) for name, edges in graph.edges.items()},
        "recommend": recommend,
        "notes": [*schema.notes, *build_notes],
        "unsure": schema.doubts,
    }


def _infer_structure(sources: list[Source], home: Path, columns: StatedColumns) -> Schema:
    """The node types, and the relations that tables of links give."""
    notes = [note for source in sources if (note := reshape(source))]
    for name in columns.measures:
        find_column("--time" if name == columns.time else "--weight", name, sources)
    schema = Schema(home, list(sources), columns, Sides.from_stated(columns, sources), notes=notes)
    join_tables(schema)
    linker = Linker(schema)
    for source, ends in add_entities(schema):
        linker.add(source, ends)
    return schema


def _describe_entities(schema: Schema, label: str | None, images: Path | None) -> list[Attributes]:
    labels = _find_label(schema, label)
    described = [Attributes(schema, entity) for entity in schema.entities]
    for attributes in described:
        attributes.add_identity(labels.get(attributes.entity))
        add_image_columns(attributes, images)
        attributes.add_content()
    if images:
        add_image_folder(described, images, schema.home)
    return described


def _find_label(schema: Schema, label: str | None) -> dict[Entity, str]:
    """The column named, or else one that is called "label"."""
    for entity in schema.entities:
        column = entity.source.table.find(label or "label")
        if column and column in entity.columns and column != entity.key:
            profile = entity.source.profile(column)
            if label or 2 <= len(profile.counts) <= min(MAX_CATEGORIES, len(profile.filled) / 2):
                return {entity: column}
    if label:
        options = [name for entity in schema.entities for name in entity.columns if name != entity.key]
        raise AgheError(f'No table of items has a column "{label}" to use as the label. {nearest(label, options)}')
    return {}


def _recipe(name: str, schema: Schema, sources: list[Source], described: list[Attributes]) -> Recipe:
    recommend = recommend_settings(schema)
    templates = [template for entity in schema.entities for template in entity.spec.image]
    return Recipe(
        name=name,
        tables={source.name: source.spec for source in sources},
        nodes={entity.name: entity.spec for entity in schema.entities},
        edges=schema.edges,
        recommend=recommend,
        text=TextSettings(encoder=MULTILINGUAL) if is_foreign(_texts(described)) else TextSettings(),
        image_sources=ImageSourceSettings(allow_folders=outside_folders(templates)),
    )


def _build(recipe: Recipe, sources: list[Source], schema: Schema) -> tuple[Recipe, Graph, list[str]]:
    """The recipe as it will be written, its graph, and the notes of building it."""
    written = validate(tomllib.loads(recipe_text(recipe, sources, [])))
    large = {source.name: source.as_read for source in sources if len(source.as_read) > READ_AGAIN_UP_TO}
    tables = Tables(written, schema.home, loaded=large)
    try:
        graph = build_graph(tables)
    except UnknownWords as error:
        schema.doubts.append(unknown_words(error.relation, error.guess))
        edge = recipe.edges[error.relation].model_copy(update={"feedback": error.feedback})
        return _build(recipe.model_copy(update={"edges": recipe.edges | {error.relation: edge}}), sources, schema)
    except AgheError as error:
        raise AgheError(with_option(str(error))) from None
    return recipe, graph, [f"{note['about']}: {note['text']}" for note in tables.notes.entries]


def _texts(described: list[Attributes]) -> list[str]:
    """A sample of the cells that the text model will read."""
    return [
        cell
        for attributes in described
        for column in attributes.entity.spec.text.get("text", [])
        for cell in attributes.profiles[column].filled
    ]

"""Refusing a recipe whose label would also reach the embeddings."""

from collections.abc import Iterator

from aghe.errors import AgheError
from aghe.io.tables.prepare import Tables
from aghe.io.tables.table import Origin, Table
from aghe.io.tables.usage import ColumnUse, feature_columns, template_columns
from aghe.recipe.data import NodeSpec


def refuse_label_leaks(tables: Tables) -> None:
    """Follows derived columns, joins and a file read under two names back to the label's own column."""
    for name, node in tables.recipe.nodes.items():
        table = tables.get(node.table)
        if table is None or node.label is None:
            continue
        title = node.label.column
        for use in (*feature_columns(tables.recipe), *_images_by_label(name, node, title, table)):
            if _comes_from_label(use, name, title, table, tables):
                through = "" if use.column == title else f', through "{use.column}"'
                raise AgheError(
                    f'The label\'s column "{title}" also feeds {use.key}{through}. Scores would then '
                    "see their own answers. Use it as the label or as an input, not both."
                )


def label_origins(tables: Tables) -> set[Origin]:
    """The file columns that any label is read or cut from."""
    origins: set[Origin] = set()
    for node in tables.recipe.nodes.values():
        table = tables.get(node.table)
        if table is not None and node.label is not None:
            origins |= table.column(node.label.column).origins
    return origins


def _images_by_label(node_type: str, node: NodeSpec, label: str, table: Table) -> Iterator[ColumnUse]:
    """A folder for each class is harmless; one picture for each class is the label itself."""
    for template in node.image:
        if {table.find(column) for column in template_columns(template)} == {table.find(label)}:
            yield ColumnUse(f"nodes.{node_type}.image", node.table, label)


def _comes_from_label(use: ColumnUse, node_type: str, label: str, node_table: Table, tables: Tables) -> bool:
    table = tables.get(use.table)
    if table is None:
        return False
    column = table.column(use.column)
    # A label may be cut from the id, as in "cats/001". The id only says which node is meant.
    id_title = tables.recipe.nodes[node_type].id
    if use.id_type == node_type and id_title and column.origins == node_table.column(id_title).origins:
        return False
    return bool(node_table.column(label).origins & (column.origins | column.keys))

"""Which columns of its tables a recipe uses, and for what."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from aghe.errors import AgheError
from aghe.io.tables.text import column_key
from aghe.recipe.data import NodeSpec
from aghe.recipe.recipe import Recipe


class ColumnUse(NamedTuple):
    """A column that feeds a feature or an edge."""

    key: str  # Where the recipe names it, such as "edges.directed_by.target".
    table: str
    column: str
    id_type: str | None = None  # The node type, where the cells are ids.


def used_columns(recipe: Recipe, table: str) -> Iterator[tuple[str, str]]:
    """Each column of `table` that the recipe names, as (the key that names it, the column)."""
    spec = recipe.tables[table]
    for title, derived in spec.derive.items():
        yield f"tables.{table}.derive.{title}", derived.column
    yield from ((f"tables.{table}.join", join.on) for join in spec.join)
    yield from ((f"tables.{table}.keep", rule.column) for rule in spec.keep)
    for name, other in recipe.tables.items():
        for join in other.join:
            if join.table == table:
                yield from ((f"tables.{name}.join", column) for column in (join.to or join.on, *join.columns))
    for name, node in recipe.nodes.items():
        if node.table == table:
            yield from ((f"nodes.{name}.{role}", column) for role, column in _node_roles(node) if column)
    yield from ((use.key, use.column) for use in feature_columns(recipe) if use.table == table)


def _node_roles(node: NodeSpec) -> Iterator[tuple[str, str | None]]:
    yield from (("id", node.id), ("name", node.name), ("group", node.group), ("given_split", node.given_split))
    if node.label:
        yield "label", node.label.column
    for template in node.image:
        yield from (("image", column) for column in template_columns(template))


def feature_columns(recipe: Recipe) -> Iterator[ColumnUse]:
    """Every column, of any table, that feeds a feature or an edge."""
    for name, node in recipe.nodes.items():
        columns = [*node.content_columns(), *(vector.column for vector in node.vectors if vector.column)]
        yield from (ColumnUse(f"nodes.{name}", node.table, column) for column in columns)
        if node.subgraph and node.subgraph.table:
            key = f"nodes.{name}.subgraph"
            yield ColumnUse(key, node.subgraph.table, str(node.subgraph.owner), id_type=name)
            yield ColumnUse(key, node.subgraph.table, str(node.subgraph.source))
            yield ColumnUse(key, node.subgraph.table, str(node.subgraph.target))
    for name, edge in recipe.edges.items():
        for side, end in (("source", edge.source), ("target", edge.target)):
            yield from (ColumnUse(f"edges.{name}.{side}", edge.table, column, end.type) for column in end.column)
        columns = [*edge.content_columns(), *filter(None, (edge.weight, edge.time)), *edge.feedback.columns()]
        yield from (ColumnUse(f"edges.{name}", edge.table, column) for column in columns)


def list_separators(recipe: Recipe, table: str) -> dict[str, str]:
    """What the recipe splits the list cells of `table` at, by the key of their column."""
    nodes = [node for node in recipe.nodes.values() if node.table == table]
    edges = [edge for edge in recipe.edges.values() if edge.table == table]
    splits = [(category.column, category.split) for spec in (*nodes, *edges) for category in spec.categories]
    splits += [(node.label.column, node.label.split) for node in nodes if node.label]
    splits += [(column, end.split) for edge in edges for end in (edge.source, edge.target) for column in end.column]
    for node in nodes:
        splits += [(column, node.image_split) for template in node.image for column in template_columns(template)]
    return {column_key(column): split for column, split in splits if split}


def template_parts(template: str) -> list[tuple[str, str | None]]:
    """An image template such as "posters/{id}.jpg", as pairs of fixed text and the column that follows it."""
    pieces = re.split(r"\{([^{}]+)\}", template)
    if len(pieces) == 1:
        raise AgheError(f'The image template "{template}" names no column. Write it as in "posters/{{id}}.jpg".')
    return list(zip(pieces[::2], [*pieces[1::2], None], strict=True))


def template_columns(template: str) -> list[str]:
    return [column for _, column in template_parts(template) if column]

"""Refusing a recipe whose label would also reach the embeddings."""

from aghe.errors import AgheError
from aghe.io.tables.prepare import Tables, feature_columns, template_parts


def refuse_label_leaks(tables: Tables) -> None:
    """Follows derived columns, joins and a file read under two names back to the label's own column."""
    recipe = tables.recipe
    for name, node in recipe.nodes.items():
        table = tables.get(node.table)
        if table is None or node.label is None:
            continue
        label = table.column(node.label.column)
        # A label may be cut from the id, as in "cats/001". The id only says which node is meant.
        own_id = table.column(node.id) if node.id else None
        uses = list(feature_columns(recipe))
        for template in node.image:
            # A folder for each class is harmless; one picture for each class is the label itself.
            columns = {table.find(column) for _, column in template_parts(template) if column}
            if columns == {table.find(node.label.column)}:
                uses.append((f"nodes.{name}.image", node.table, node.label.column, None))
        for key, owner, title, id_type in uses:
            if (used := tables.get(owner)) is None:
                continue
            column = used.column(title)
            names_the_node = id_type == name and own_id is not None and column.origins == own_id.origins
            if label.origins & (column.origins | column.keys) and not names_the_node:
                through = "" if title == node.label.column else f', through "{title}"'
                raise AgheError(
                    f'The label\'s column "{node.label.column}" also feeds {key}{through}. Scores would then '
                    "see their own answers. Use it as the label or as an input, not both."
                )

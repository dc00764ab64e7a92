"""A flat log repeats each item's title and price on every row. Those columns describe the item, not the link."""

from aghe.recipe.data import Filter
from aghe.recipe.infer import words
from aghe.recipe.infer.ends import FEW, IdColumn
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.schema import Entity, Log, Schema
from aghe.recipe.infer.sides import USER

USUAL_PRICE = 0.4  # Discounts vary a price. It is the item's own where this many repeats agree on it.


def adopt_columns(schema: Schema, end: IdColumn, node_type: str) -> None:
    """Give the columns that follow from the end to its node type, each with the value that is usual for the node."""
    source = end.source
    if source.profile(end.name).kind == "list":
        return
    columns = [name for name in source.undecided() if _describes(source.profile(name), end)]
    known = next((entity for entity in schema.entities if entity.name == node_type), None)
    if known:
        for name in columns:
            if source.follows_from(name, end.name) and len(source.profile(name).counts) > 2 * FEW:
                source.leave_out(name, f"describes each {node_type}, as {known.source.name} does")
    elif columns:
        for name in columns:
            source.use(name, f"describes each {node_type}")
        schema.add_entity(node_type, source, end.name, [end.name, *columns]).set(unknown="add", merge="usual")


def drop_unnamed_strays(log: Log, items: Entity) -> None:
    """Rows with neither a user nor a name are a stock system's notes. They would be items that nobody can know."""
    name = items.spec.name
    if items.source is not log.source or name is None:
        return
    source = log.source
    unnamed = ~source.values(name).filled_rows(len(source))
    has_user = source.values(log.user).filled_rows(len(source))
    if unnamed.any() and not (unnamed & has_user).any():
        source.keep(Filter(column=name), "with no name")


def _describes(profile: Profile, end: IdColumn) -> bool:
    source = end.source
    if profile.kind == "empty" or len(profile.counts) < 2:
        return False
    if source.follows_from(profile.name, end.name):
        return not words.identifies(profile.name, words.BASKET)
    if words.hints(profile.name, {"price", "preis", "prix", "precio"}) and end.side != USER:
        return source.agreement(profile.name, end.name) > USUAL_PRICE
    # Where hardly an id repeats, the values cannot show it, and names must do.
    if source.values(end.name).uniqueness < 0.97 or end.reference:
        return False
    shares_a_word = words.words(profile.name)[:1] == words.subject(end.name)[:1]
    return shares_a_word or (end.side != USER and words.hints(profile.name, {"title", "description", "brand"}))

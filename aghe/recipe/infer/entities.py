"""Which tables list things, and which link them."""

from aghe.recipe.infer import words
from aghe.recipe.infer.ends import FEW, Ends, IdColumn, find_ends
from aghe.recipe.infer.events import event_of
from aghe.recipe.infer.keys import candidate_keys, name_columns, own_key, variant_key
from aghe.recipe.infer.schema import Schema
from aghe.recipe.infer.sides import ITEM, USER, of_table
from aghe.recipe.infer.source import Source

NARROW = 4  # Columns. A table of measurements has more.


def add_entities(schema: Schema) -> list[tuple[Source, Ends]]:
    """Add a node type for each table of things, and return the other tables with their ends, largest first."""
    links = []
    for source in sorted(schema.tables, key=lambda source: (not name_columns(source), -len(source))):
        ends = find_ends(schema, source)
        is_stated = ends and any(end.is_stated and not _is_unique(end) for end in ends.both)
        if ends and (is_stated or not schema.is_referred_to(source)) and is_link_table(schema, source, ends):
            links.append((source, ends))
        else:
            key = _key(schema, source)
            schema.add_entity(_type_name(schema, source, key), source, key, source.columns)
    return sorted(links, key=lambda link: -len(link[0]))


def is_link_table(schema: Schema, source: Source, ends: Ends) -> bool:
    """Whether each row is an event or a link between the ends. A catalogue has repeating ids too, such as brands."""
    if all(end.is_stated for end in ends.both):
        return True
    has_names = any(_names_the_rows(source, name, ends) for name in name_columns(source))
    for user, other in (ends.both, ends.both[::-1]):
        if user.side == USER:
            return _ties_users_to_something(user, other, has_names)

    are_references = all(end.reference for end in ends.both)
    if has_names:
        # A review may have a title of its own, but it points at an item.
        targets = [end.reference.target for end in ends.both if end.reference and not end.is_grouping]
        return len(targets) == 2 and bool(source.dates) and ITEM in map(of_table, targets)
    are_ids = all(_is_plausible(end) and not end.is_grouping for end in ends.both)
    attributes = {name for end in ends.both for name in end.dependent_columns()}
    own_columns = [name for name in source.columns if name not in attributes]
    if own_key(source):
        points_at_items = any(end.reference and of_table(end.reference.target) == ITEM for end in ends.both)
        is_plain = len(own_columns) <= NARROW + 1 and all(end.has_codes for end in ends.both)
        # Rows that repeat an end's attributes are a flat log, whose own id only numbers them.
        is_log = bool(source.dates) or points_at_items or (is_plain and (bool(attributes) or not of_table(source)))
        return (are_references and not any(map(_is_unique, ends.both))) or (are_ids and is_log)
    if any(end.reference for end in ends.both) or all(end.is_certain or end.leads for end in ends.both):
        return True
    return all(map(_is_plausible, ends.both)) and (bool(source.dates) or len(own_columns) <= NARROW)


def _ties_users_to_something(user: IdColumn, other: IdColumn, has_names: bool) -> bool:
    source = user.source
    is_item = other.side == ITEM or bool(other.reference and not other.is_grouping)
    if _is_unique(user) and (not is_item or words.is_a(words.type_name(source.name), words.PERSON)):
        return False
    if _is_unique(other) and not other.reference:
        # Things that each have an owner, unless nothing describes them or the file is named for events.
        is_described = has_names or len(source.columns) > NARROW
        return not is_described or event_of(source.name) is not None
    if is_item or (other.is_certain and not other.is_grouping):
        return True
    return own_key(source) is None or not has_names


def _names_the_rows(source: Source, column: str, ends: Ends) -> bool:
    """Whether the column is the row's own name, and not that of an end."""
    is_of_an_end = any(column == end.name or source.follows_from(column, end.name) for end in ends.both)
    return not is_of_an_end or source.profile(column).variety > 0.95


def _is_plausible(end: IdColumn) -> bool:
    is_words = end.source.profile(end.name).kind in ("phrase", "prose")
    return end.is_certain or end.distinct > (2 * FEW if is_words else FEW)


def _is_unique(end: IdColumn) -> bool:
    values = end.source.values(end.name)
    return values.rows is None and values.uniqueness > 0.95


def _key(schema: Schema, source: Source) -> str | None:
    """The id that other tables use; or else the likeliest; or else a name that no two rows share."""
    shared_by_rows = variant_key(source)
    if shared_by_rows:
        return shared_by_rows
    referred = {found.key for found in schema.references if found.target is source and found.source is not source}
    keys = candidate_keys(source)
    own = own_key(source)
    for key in keys:
        is_name = source.profile(key).kind == "phrase"
        if key in referred and not (own and is_name):
            return key
    unique_names = [name for name in name_columns(source) if name in keys and source.values(name).uniqueness == 1]
    return own or next((name for name in unique_names if source.profile(name).fill == 1), None)


def _type_name(schema: Schema, source: Source, key: str | None) -> str:
    """movies.csv holds movies; export_2024.csv with a product_id holds products."""
    name = words.type_name(source.name)
    key_words = words.words(key or "")
    is_plural = any(words.is_plural(part) for part in source.name.split("_") if part not in words.FILLER)
    if len(key_words) == 2 and key_words[1] == "id" and (not is_plural or name.endswith(key_words[0])):
        name = key_words[0]
    elif "_" in name:
        last = name.rpartition("_")[2]
        name = last if words.is_plural(source.name) or last in words.USER | words.ITEM else "item"
    elif not is_plural and name not in words.ITEM and _names_the_data_set(schema, source, name):
        name = "item"
    renamed = {"name": "person", "row": "item"}
    return schema.new_type(renamed.get(name, name))


def _names_the_data_set(schema: Schema, source: Source, name: str) -> bool:
    """As "Home" does in meta_Home.json beside ratings_Home.csv."""
    others = [other for other in schema.tables if other is not source]
    return name != source.name and any(name in words.words(other.name) for other in others)

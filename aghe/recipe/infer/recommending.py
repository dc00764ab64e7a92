"""The recipe's [recommend] section: which log to recommend on, and what else counts."""

import re

from aghe.errors import AgheError
from aghe.recipe.infer import words
from aghe.recipe.infer.ends import FEW, Ends, find_ends
from aghe.recipe.infer.events import WEIGHTS, event_of
from aghe.recipe.infer.flat import drop_unnamed_strays
from aghe.recipe.infer.keys import name_columns
from aghe.recipe.infer.products import availability, drop_charges
from aghe.recipe.infer.schema import Log, Schema
from aghe.recipe.infer.sides import ITEM, USER
from aghe.recipe.settings import RecommendSettings


def recommend_settings(schema: Schema) -> RecommendSettings:
    """Also puts the log to recommend on first in `schema.logs`, and filters out what is no item."""
    schema.logs = sorted(schema.logs or _lists_of_users(schema), key=lambda log: _merit(schema, log), reverse=True)
    if not schema.logs:
        _explain_lack(schema)
        return RecommendSettings()
    main = schema.logs[0]
    siblings = [log for log in schema.logs if _types(schema, log) == _types(schema, main)]
    for other in schema.logs:
        if other not in siblings and len(other.source) > len(main.source) / 2 and not schema.sides.stated.get(ITEM):
            schema.doubts.append(
                f"{_types(schema, main)[1]} is recommended, from {main.source.name}. It may be "
                f"{_types(schema, other)[1]}: then give --item {other.source.name}.{other.item}."
            )

    events = {log.relation: event_of(log.source.name) for log in siblings}
    weights = {relation: WEIGHTS[event] for relation, event in events.items() if event and WEIGHTS[event]}
    items = next((entity for entity in schema.entities if entity.name == _types(schema, main)[1]), None)
    if items:
        drop_unnamed_strays(main, items)
        drop_charges(schema, main, items)
    available = availability(items) if items else None
    if available:
        schema.notes.append(f"Only items with {available} are recommended (recommend.available).")
    has_several = len(weights) > 1 and main.relation in weights
    return RecommendSettings(relation=main.relation, relations=weights if has_several else {}, available=available)


def _types(schema: Schema, log: Log) -> tuple[str, str]:
    edge = schema.edges[log.relation]
    return edge.source.type, edge.target.type


def _merit(schema: Schema, log: Log) -> tuple[int, bool, float, int]:
    """The log that was stated; or else that of the weightiest events, such as purchases; or else the largest."""
    is_stated = schema.sides.is_stated(log.source, log.item)
    event = event_of(log.source.name)
    is_sizeable = len(log.source) * 100 > max(len(other.source) for other in schema.logs or [log])
    return is_stated, is_sizeable, WEIGHTS[event or "like"], len(log.source)


def _lists_of_users(schema: Schema) -> list[Log]:
    """A table of users may list each one's items in a cell."""
    logs = []
    for relation, edge in schema.edges.items():
        users = next((entity for entity in schema.entities if entity.name == edge.source.type), None)
        if users and users.key and edge.table == users.source.name and words.hints(users.name, words.USER):
            column = edge.target.column[0]
            is_of_items = schema.referent(users.source, column) or words.hints(column, words.ITEM | {"history"})
            if users.source.profile(column).kind == "list" and is_of_items and edge.target.type != users.name:
                logs.append(Log(relation, users.source, users.key, column))
    return logs


def _explain_lack(schema: Schema) -> None:
    if schema.sides.stated:
        source, column = next(iter(schema.sides.stated.values()))
        raise AgheError(f'Nothing links "{column}" of {source.name} to users or items. Give both --user and --item.')
    for source in schema.tables:
        if len(source.columns) == 1 and re.search(r"\w\W+\w+\W+\w", source.columns[0]):
            schema.doubts.append(f"{source.name} is read as one column. If it has more, give --separator.")
        ends = find_ends(schema, source)
        if ends and _may_be_log(schema, ends):
            first, second = (end.name for end in ends.both)
            schema.doubts.append(
                f'{source.name} is not taken for a log of what users did. If "{first}" and "{second}" are users '
                "and items, name them with --user and --item."
            )


def _may_be_log(schema: Schema, ends: Ends) -> bool:
    """Whether neither the ends' names nor a name on every row rules it out."""
    source = ends.first.source
    if any(end.is_grouping for end in ends.both):
        return False
    if any(end.side == USER and end.distinct < len(source) for end in ends.both):
        return not schema.is_referred_to(source)
    is_ruled_out = any(words.hints(end.name, words.CREDIT | words.PEER) for end in ends.both)
    are_known = all(end.reference for end in ends.both)
    is_catalogue = bool(name_columns(source)) or schema.is_referred_to(source)
    return not (is_ruled_out or are_known or is_catalogue) and all(end.distinct > FEW for end in ends.both)

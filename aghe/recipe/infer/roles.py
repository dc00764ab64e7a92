"""Which tables describe items, which add columns to those, and which link them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from aghe.graph.graph import positions_in
from aghe.recipe.infer import words
from aghe.recipe.infer.plan import Entity, Plan, overlap
from aghe.recipe.infer.sources import Source


def assign_roles(plan: Plan, sources: list[Source]) -> list[Source]:
    """Add the entities to the plan, and return the tables of links."""
    keyed = [source for source in sources if source.key and not _records_events(source)]
    for source in sorted(keyed, key=lambda source: (not _name_columns(source), -len(source.table))):
        if not _joined(plan, source):
            add_entity(plan, source, source.key)

    links = []
    keyless = [source for source in sources if source not in keyed]
    for source in keyless:
        names = [name for name in _name_columns(source) if source.profiles[name].variety > 0.8]
        if (len(sources) == 1 and len(_references(source)) < 2) or (names and not _records_events(source)):
            # Other tables can point at rows by a name, if no two rows share it.
            unique = [name for name in names if len(source.distinct(name)) == len(source.table)]
            add_entity(plan, source, unique[0] if unique else None)
        else:
            links.append(source)
    for entity in list(plan.entities):
        source = entity.source
        targets = [
            name
            for name, profile in source.profiles.items()
            if name != entity.key and plan.referent(source, profile, but=entity)
        ]
        pointed_at = any(
            plan.referent(other, p) is entity
            for other in sources
            if other is not source
            for p in other.profiles.values()
        )
        if len(targets) >= 2 and not pointed_at and not _name_columns(source):
            plan.entities.remove(entity)
            links.append(source)
    return links


def _references(source: Source) -> list[str]:
    """Columns whose ids repeat."""
    return [
        name
        for name, profile in source.profiles.items()
        if name != source.key
        and not profile.split
        and profile.kind in ("code", "phrase", "number")
        and (
            profile.kind == "code"
            or words.hints(name, words.USER | words.PEER | {"item", "product"})
            or not source.table.has_header
        )
        and (profile.kind != "number" or (profile.whole_numbers and len(words.words(name)) == 1))
        and len(source.distinct(name)) < len(source.table)
    ]


def _records_events(source: Source) -> bool:
    """A review or an order may have an id and a title of its own, but it ties a user to something."""
    references = _references(source)
    by_user = [name for name in references if words.hints(name, words.USER)]
    return bool(by_user) and any(
        source.profiles[name].kind == "code" or source.key is None for name in references if name not in by_user
    )


def _name_columns(source: Source) -> list[str]:
    return [
        name
        for name, profile in source.profiles.items()
        if profile.kind in ("phrase", "prose") and profile.variety > 0.5 and not words.hints(name, words.USER)
        if words.is_a(name, words.NAME) or not source.table.has_header
    ]


def add_entity(plan: Plan, source: Source, key: str | None) -> None:
    """movies.csv holds movies; export_2024.csv with a product_id holds products."""
    stem, from_key = words.type_name(source.name), words.words(key or "")
    plural = words.is_plural(source.name)
    if len(from_key) == 2 and from_key[1] == "id" and (not plural or stem.endswith(from_key[0])):
        stem = from_key[0]
    elif "_" in stem:
        stem = stem.rpartition("_")[2] if plural else "item"
    name = words.unused("person" if stem == "name" else stem, [entity.name for entity in plan.entities])
    plan.entities.append(Entity(name, source, key, dict.fromkeys(source.table.columns, source)))


def _joined(plan: Plan, source: Source) -> bool:
    """Join a table that has one row for each of another's items."""
    key = str(source.key)
    ids = source.distinct(key)
    for entity in plan.entities:
        own = entity.source
        same = (
            plan.referent(source, source.profiles[key]) is entity
            and overlap(ids, own.distinct(str(entity.key))) > len(ids) / 2
        )
        # Two tables that each have a name and a plain "id" are two kinds of thing.
        if same and not (words.words(key) == ["id"] and source.profiles[key].whole_numbers and _name_columns(source)):
            join(entity, source, key)
            return True
    return False


def join(entity: Entity, source: Source, key: str) -> None:
    own = entity.source
    titles = [name for name in source.table.columns if name != key and not own.table.find(name)]
    source.used[key] = f"joins it to {own.name}"
    source.left_out |= {
        name: f"{own.name} has a column of that name" for name in source.undecided() if name not in titles
    }
    if not titles:
        return
    matches = positions_in(source.table.text(key), own.table.text(str(entity.key)))
    rows = pa.array(matches, mask=matches < 0)
    added = {
        name: replace(source.table.columns[name], cells=source.table.columns[name].cells.take(rows)) for name in titles
    }
    own.table = replace(own.table, columns={**own.table.columns, **added})
    own.profiles = own.profile_rows(np.arange(len(own.table)))
    entity.columns |= dict.fromkeys(titles, source)
    entry = {"table": source.name, "on": entity.key, **({} if key == entity.key else {"to": key}), "columns": titles}
    own.entry.setdefault("join", []).append(entry)

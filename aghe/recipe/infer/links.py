"""A table of links or interactions as a relation."""

from typing import Any

from aghe.errors import AgheError
from aghe.recipe.infer import words
from aghe.recipe.infer.plan import Entity, Plan, overlap
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.roles import add_entity, join
from aghe.recipe.infer.sources import Source

MAX_EDGE_TEXTS = 100_000
MAX_EDGE_FEATURE_ROWS = 1_000_000


def add_links(plan: Plan, source: Source) -> None:
    ends = _ends(plan, source)
    known = [(name, entity) for name, entity in ends.items() if entity]
    if len(ends) < 2:
        if known:
            join(known[0][1], source, known[0][0])
        else:
            add_entity(plan, source, None)
        return

    types = {name: entity.name if entity else _new_type(plan, source, name, ends) for name, entity in ends.items()}
    entry: dict[str, Any] = {"table": source.name}
    for side, (name, node_type) in zip(("source", "target"), types.items(), strict=True):
        split = source.profiles[name].split
        entry[side] = {"type": node_type, "column": name, **({"split": split} if split else {})}
        source.used[name] = f"{side} of each edge ({node_type})"
    _add_time_and_weight(source, entry)
    for name, node_type in types.items():
        if not ends[name] and len(set(types.values())) == 2:
            _adopt_columns(plan, source, name, node_type)
    _add_features(source, entry)
    relation = plan.add_relation(source.name, entry)

    by_user = words.hints(entry["source"]["type"], words.USER) and len(set(types.values())) == 2
    if by_user and "recommend" not in plan.settings:
        plan.settings["recommend"] = {"relation": relation}


def _ends(plan: Plan, source: Source) -> dict[str, Entity | None]:
    """The two columns that are the ends, the user's first, each with the entity that it points at, if any."""
    ranked: list[tuple[int, int, str, Entity | None]] = []
    profiles = list(source.profiles.values())[: None if source.table.has_header else 2]
    referents = {profile.name: plan.referent(source, profile) for profile in profiles}
    if not source.table.has_header and len(profiles) == 2 and len(set(referents.values())) == 1:
        # Users numbered from 1 also look like item ids. The column with more of them holds the items.
        referents[min(referents, key=lambda name: len(source.distinct(name)))] = None
    for position, profile in enumerate(profiles):
        name, entity = profile.name, referents[profile.name]
        if profile.kind not in ("code", "phrase", "number", "list") or (name == source.key and not entity):
            continue
        if profile.kind == "number" and not profile.whole_numbers:
            continue
        is_id = profile.kind == "code" or not source.table.has_header
        hinted = words.hints(name, words.USER | words.PEER | words.ENTITY | words.LIST | {"item", "product"})
        if profile.kind == "number" and not (entity or is_id or (hinted and len(words.words(name)) == 1)):
            continue
        is_user = words.hints(name, words.USER)
        rank = 0 if entity else 1 if is_user and is_id else 2 if is_id else 3 if hinted else 4
        ranked.append((rank, position, name, entity))
    chosen = sorted(ranked, key=lambda end: end[:2])
    # A user's name beside the user's id is not a second end.
    chosen = chosen[:1] + [end for end in chosen[1:] if end[3] or not _same_thing(source, end[2], chosen[0][2])]
    if (user := next((end for end in chosen[2:] if words.hints(end[2], words.USER)), None)) and not any(
        words.hints(end[2], words.USER) for end in chosen[:2]
    ):
        chosen[1] = user
    ordered = sorted(chosen[:2], key=lambda end: (not words.hints(end[2], words.USER), end[1]))
    return {name: entity for _, _, name, entity in ordered}


def _same_thing(source: Source, name: str, other: str) -> bool:
    return words.words(name)[:1] == words.words(other)[:1] and source.follows_from(name, other)


def _new_type(plan: Plan, source: Source, column: str, ends: dict[str, Entity | None]) -> str:
    first, second = ends
    other = second if column == first else first
    if not source.table.has_header:
        return plan.new_type("user" if column == first else "item")
    values, others = source.distinct(column), source.distinct(other)
    shared = overlap(values, others) / min(len(values), len(others))
    alike = words.type_name(first) == words.type_name(second) or any(words.hints(name, words.PEER) for name in ends)
    if shared > (0.3 if alike else 1 if source.profiles[column].whole_numbers else 0.5):
        if entity := ends[other]:
            return entity.name
        plain = [
            word for name in ends for word in words.type_name(name).split("_") if word not in words.PEER | {"item"}
        ]
        return plan.new_type(plain[0] if plain else "node")
    return plan.new_type(words.type_name(column))


def _add_time_and_weight(source: Source, entry: dict[str, Any]) -> None:
    def readable(profile: Profile, role: str) -> bool:
        try:
            values = (source.table.seconds if role == "time" else source.table.numbers)(profile.name, strict=True)
        except AgheError:
            return False
        return role == "time" or not (values < 0).any()

    def is_time(profile: Profile) -> bool:
        if profile.kind == "number" and not source.table.has_header:
            return bool((profile.table.numbers(profile.name) > 1e8).all())
        return profile.kind == "date" or (
            profile.kind == "number" and words.words(profile.name) in (["timestamp"], ["time"], ["ts"])
        )

    profiles = [source.profiles[name] for name in source.undecided()]
    times = sorted(filter(is_time, profiles), key=lambda profile: -profile.fill - profile.variety)
    numbers = [p for p in profiles if p.kind == "number" and p not in times and not words.hints(p.name, words.POSITION)]
    weights = [p for p in numbers if words.hints(p.name, words.WEIGHT) and p.fill > 0.5] or (
        numbers if len(numbers) == 1 else []
    )
    weights = [
        p
        for p in weights
        if not any(source.follows_from(p.name, entry[side]["column"]) for side in ("source", "target"))
    ]
    for role, options in (("weight", weights), ("time", times)):
        if found := next((profile for profile in options if readable(profile, role)), None):
            entry[role], source.used[found.name] = found.name, f"edge {role}"
    source.left_out |= {
        p.name: "a second time" if "time" in entry else "not all dates" for p in times if p.name not in source.used
    }


def _adopt_columns(plan: Plan, source: Source, key: str, node_type: str) -> None:
    """A flat export repeats each item's title and price on every row. Those columns describe the item."""
    if len(source.distinct(key)) > 0.7 * len(source.table) or any(entity.name == node_type for entity in plan.entities):
        return
    profiles = source.profiles
    columns = [
        name
        for name in source.undecided()
        if profiles[name].kind != "useless" and max(profiles[name].counts.values()) < 0.9 * len(profiles[name].filled)
        if source.follows_from(name, key)
    ]
    if columns:
        source.used |= dict.fromkeys(columns, f"describes each {node_type}")
        plan.entities.append(Entity(node_type, source, key, dict.fromkeys([key, *columns], source)))
        plan.nodes[node_type] = {"unknown": "add"}


def _add_features(source: Source, entry: dict[str, Any]) -> None:
    for name in source.undecided():
        profile, role = source.profiles[name], None
        if profile.kind == "useless":
            reason = profile.verdict[1]
        elif words.hints(name, words.PRIVATE):
            reason = "personal data"
        elif len(source.table) > MAX_EDGE_FEATURE_ROWS:
            reason = "too many rows for features on edges by default"
        elif profile.kind == "number":
            role, reason = (None, "a position") if words.hints(name, words.POSITION) else ("numbers", "")
        elif profile.kind in ("phrase", "list") and len(set(profile.items)) <= 50:
            role, reason = "categories", ""
        elif profile.kind in ("phrase", "prose", "list") and len(source.table) <= MAX_EDGE_TEXTS:
            role, reason = "text", ""
        else:
            reason = (
                "slow to encode on so many edges" if profile.kind in ("phrase", "prose") else "not a feature of an edge"
            )
        if role:
            entry.setdefault(role, []).append(
                {"column": name, "split": profile.split} if role == "categories" and profile.split else name
            )
            source.used[name] = f"edge {role}"
        else:
            source.left_out[name] = reason

"""A recipe in the making: its keys, and the node types that other tables can point at."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aghe.recipe.infer import words
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.sources import Source


@dataclass(eq=False)
class Entity:
    """A node type with a table. `columns` are the ones that describe it, each with the source that it came from."""

    name: str
    source: Source
    key: str | None
    columns: dict[str, Source]


@dataclass
class Plan:
    home: Path
    entities: list[Entity] = field(default_factory=list)
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    edges: dict[str, dict[str, Any]] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)

    def new_type(self, name: str) -> str:
        """A name for a type with no table. Columns of one name, in any table, mean one type."""
        return words.unused(name, [entity.name for entity in self.entities])

    def add_relation(self, name: str, entry: dict[str, Any]) -> str:
        name = words.unused(words.plain_name(name), self.edges)
        self.edges[name] = entry
        return name

    def referent(self, source: Source, profile: Profile, but: Entity | None = None) -> Entity | None:
        """The entity whose ids the column holds."""
        if profile.kind not in ("code", "list", "phrase", "number") or (
            profile.kind == "number" and not profile.whole_numbers
        ):
            return None
        evidence = {
            entity: _evidence(source, profile, entity) for entity in self.entities if entity.key and entity is not but
        }
        best = max(evidence, key=lambda entity: evidence[entity], default=None)
        return best if best and evidence[best] else None


def overlap(values: pa.Array, others: pa.Array) -> int:
    return pc.is_in(values, value_set=others).true_count


def _evidence(source: Source, profile: Profile, entity: Entity) -> float:
    key = str(entity.key)
    values, ids = source.distinct(profile.name), entity.source.distinct(key)
    shared = overlap(values, ids)
    own, within = words.words(profile.name), source is entity.source
    if not source.table.has_header:
        named = False
    elif within:
        named = bool(set(own) & (words.PEER | {"parent", "also"}))
    else:
        same_name = own == words.words(key) and (own != ["id"] or source.key == profile.name)
        plural_or_id = profile.named_like_an_id or len(own) == 1 or profile.kind == "list"
        named = same_name or (plural_or_id and bool(set(own) & set(words.words(entity.name))))
    if all(re.fullmatch(r"\d{1,12}", item) for item in profile.items[:200]):
        # Any two columns of whole numbers overlap, so their names must agree; without names, their ranges must.
        alike = not source.table.has_header and not within and shared >= max(0.9 * len(values), 0.3 * len(ids))
        enough = alike or (named and shared >= 0.2 * len(values))
    else:
        enough = shared >= (0.02 if named or entity.source.profiles[key].kind == "code" else 0.6) * len(values)
    return named + shared / (len(values) + len(ids) - shared) if enough and shared else 0

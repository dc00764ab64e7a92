"""What `init` has worked out so far: the tables, how they refer to each other, and the recipe's entries."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aghe.recipe.data import Derived, EdgeSpec, End, NodeSpec
from aghe.recipe.infer import words
from aghe.recipe.infer.references import Reference, find_references
from aghe.recipe.infer.sides import Sides, StatedColumns
from aghe.recipe.infer.source import Source


@dataclass(eq=False)
class Entity:
    """A node type with a table. `columns` are the ones that describe it, each with the table that it came from."""

    name: str
    source: Source
    key: str | None
    columns: dict[str, Source]
    spec: NodeSpec

    def set(self, **keys: Any) -> None:
        """Set keys of the node type's entry in the recipe."""
        self.spec = self.spec.model_copy(update=keys)


@dataclass(frozen=True)
class Log:
    """A relation from users to items, with the columns that it was made of."""

    relation: str
    source: Source
    user: str
    item: str


@dataclass
class Schema:
    """`tables` are those that stand by themselves: a table that is joined to another leaves the list."""

    home: Path
    tables: list[Source]
    stated: StatedColumns
    sides: Sides
    references: list[Reference] = field(default_factory=list)
    joined: dict[tuple[Source, str], Source] = field(default_factory=dict)  # Where a joined column came from.
    entities: list[Entity] = field(default_factory=list)
    edges: dict[str, EdgeSpec] = field(default_factory=dict)
    logs: list[Log] = field(default_factory=list)  # The one to recommend on comes first.
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def find_references(self) -> None:
        self.references = find_references(self.tables, self.sides)

    def reference(self, source: Source, column: str) -> Reference | None:
        return next((found for found in self.references if (found.source, found.column) == (source, column)), None)

    def is_referred_to(self, source: Source) -> bool:
        return any(found.target is source and found.source is not source for found in self.references)

    def entity_of(self, source: Source) -> Entity | None:
        return next((entity for entity in self.entities if entity.source is source), None)

    def referent(self, source: Source, column: str) -> Entity | None:
        """The entity whose ids the column holds."""
        reference = self.reference(source, column)
        entity = self.entity_of(reference.target) if reference else None
        if reference and entity and (reference.key == entity.key or _can_look_up(reference)):
            return entity
        return None

    def absorb(self, source: Source, other: Source, on: str, to: str, columns: list[str]) -> list[str]:
        """Join columns of `other`, which then no longer stands by itself. Returns their names in `source`."""
        titles = _join(source, other, on, to, columns)
        self.joined |= {(source, title): self.origin(other, title) for title in titles}
        other.use(to, f"joins it to {source.name}")
        self.tables.remove(other)
        return titles

    def origin(self, source: Source, column: str) -> Source:
        """The table whose file has the column."""
        return self.joined.get((source, column), source)

    def add_entity(self, name: str, source: Source, key: str | None, columns: list[str]) -> Entity:
        origins = {column: self.origin(source, column) for column in columns}
        self.entities.append(Entity(name, source, key, origins, NodeSpec(table=source.name, id=key)))
        return self.entities[-1]

    def new_type(self, name: str) -> str:
        """A name for a type with no table. Columns of one name, in any table, mean one type."""
        return words.unused(name, [entity.name for entity in self.entities])

    def add_relation(self, name: str, spec: EdgeSpec) -> str:
        name = words.unused(words.plain_name(name), self.edges)
        self.edges[name] = spec
        return name

    def end_at(self, entity: Entity, source: Source, columns: list[str]) -> End:
        """The end of a relation whose columns refer to the entity, with whatever its ids need to meet."""
        reference = self.reference(source, columns[0])
        assert reference and entity.key
        if reference.spelling == "zeros":
            entity.set(pad_ids=True)
            self._note_spelling(reference, "have lost their leading zeros")
        elif reference.spelling != "same":
            source.derive(reference.column, Derived(column=reference.column, case=reference.spelling))
            self._note_spelling(reference, "differ in letter case")
        if reference.key != entity.key:
            # The rows name the entity by another column, as a variant's SKU names its product.
            columns = _join(source, entity.source, reference.column, reference.key, [entity.key])
            source.use(columns[0], f"taken from {entity.source.name}")
        return End(type=entity.name, column=columns, split=source.profile(columns[0]).split)

    def _note_spelling(self, reference: Reference, cause: str) -> None:
        places = f"{reference.source.name}.{reference.column} and {reference.target.name}.{reference.key}"
        self.notes.append(f"Between {places}, {reference.respelt:,} ids {cause}. The recipe lets them meet.")


def _can_look_up(reference: Reference) -> bool:
    """Whether a join can bring the entity's id to rows that name it by another of its columns."""
    source, target = reference.source, reference.target
    is_circular = source is target or any(join.table == source.name for join in target.spec.join)
    return reference.spelling == "same" and source.profile(reference.column).kind != "list" and not is_circular


def _join(source: Source, other: Source, on: str, to: str, columns: list[str]) -> list[str]:
    """Returns the columns' names in `source`. One that it has already comes under another."""
    titles = []
    for name in columns:
        title = name
        if source.table.find(name):
            title = words.unused(f"{other.name}_{name}", [*source.columns, *other.columns])
            other.derive(title, Derived(column=name))
            other.used.setdefault(name, f"gives {title}")
        titles.append(title)
    if titles:
        source.join(other, on, to, titles)
    return titles

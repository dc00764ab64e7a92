"""What each column of a node type becomes: its name, its label, content or a relation."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aghe.build.labels import read_given_split
from aghe.build.merging import merge_rows
from aghe.compute.linalg import sample_rows
from aghe.errors import AgheError
from aghe.io.tables.notes import Notes
from aghe.recipe.data import EdgeSpec, End, LabelSpec, ListColumn, VectorSpec
from aghe.recipe.infer import words
from aghe.recipe.infer.leaks import gives_away
from aghe.recipe.infer.measures import declare_strays_missing
from aghe.recipe.infer.naming import find_name_column
from aghe.recipe.infer.profile import Profile
from aghe.recipe.infer.schema import Entity, Schema
from aghe.recipe.infer.source import PROFILED_ROWS

MAX_CATEGORIES = 50
MAX_CLASSES = 1000


@dataclass
class Attributes:
    """Decides the role of each column of one entity, and writes it into the entity's entry."""

    schema: Schema
    entity: Entity
    decided: set[str] = field(default_factory=set)
    related: list[str] = field(default_factory=list)

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """Of one row for each id, so that repeated rows do not pass for shared values."""
        source, key = self.entity.source, self.entity.key
        for name in self.entity.columns:
            if source.profile(name).kind in ("number", "date") and not source.profile(name).is_readable:
                declare_strays_missing(source, name)
        if key is None or len(source.values(key)) == len(source):
            return {name: source.profile(name) for name in self.entity.columns}
        owners = source.block_codes(key)
        rows = replace(source.blocks, columns={name: source.blocks.columns[name] for name in self.entity.columns})
        merged = merge_rows(rows, owners, int(owners.max()) + 1, usual=self.entity.spec.merge == "usual")
        sample = replace(merged.take(sample_rows(len(merged), 0, PROFILED_ROWS)), notes=Notes())
        return {name: Profile(sample, name) for name in self.entity.columns}

    def open(self) -> list[Profile]:
        """The columns that have no role yet."""
        return [profile for name, profile in self.profiles.items() if name not in self.decided]

    def use(self, column: str, role: str) -> None:
        self.decided.add(column)
        self.entity.columns[column].use(column, role)

    def leave_out(self, column: str, reason: str) -> None:
        self.decided.add(column)
        self.entity.columns[column].leave_out(column, reason)

    def add_identity(self, label: str | None) -> None:
        """The id, the name and the label; and leave out what must not or cannot be an input."""
        entity = self.entity
        if entity.spec.merge != "usual":
            self.decided |= {name for name, origin in entity.columns.items() if name not in origin.undecided()}
        if entity.key and entity.spec.merge == "usual":
            self.decided.add(entity.key)
        elif entity.key:
            self.use(entity.key, f"id of each {entity.name}")
        name = find_name_column(entity.name, [profile for profile in self.profiles.values() if profile.name != label])
        entity.set(name=name)
        if name and not entity.key and self.profiles[name].variety < 1:
            entity.set(group=name)
        for profile in self.open():
            if profile.name != label and (profile.flaw or profile.is_private):
                self.leave_out(profile.name, profile.flaw or "personal data")
        if label:
            self._add_label(self.profiles[label])
        if name:
            self._add_name(name)

    def add_content(self) -> None:
        """Every column that is left."""
        self._add_numbered_relations()
        for profile in self.open():
            self._add_column(profile)

    def _add_name(self, name: str) -> None:
        """An item's title says what it is. A person's name does not."""
        entity, origin = self.entity, self.entity.columns[name]
        is_user = any(self.schema.edges[log.relation].source.type == entity.name for log in self.schema.logs)
        is_person = words.hints(entity.name, words.PERSON) or any(words.hints(c, {"birth"}) for c in entity.columns)
        roles = "id, name" if name == entity.key else "name"
        if name in origin.left_out:
            origin.left_out[name] += " (kept as the name)"
        elif is_user or is_person or self.profiles[name].kind == "code":
            self.use(name, roles)
        else:
            self._add_text(name)
            self.use(name, f"{roles} and text")

    def _add_label(self, label: Profile) -> None:
        classes = len(set(label.items))
        if classes < 2 or classes > MAX_CLASSES or (classes > 10 and classes > 0.8 * len(label.items)):
            raise AgheError(
                f'"{label.name}" has {classes:,} distinct values in {len(label.filled):,} rows. '
                "A label needs a few classes that repeat."
            )
        has_several = any(len(row) > 1 for row in label.lists)
        self.entity.set(label=LabelSpec(column=label.name, split=label.split, multilabel=has_several))
        self.use(label.name, f"label ({classes} classes{', several a row' if has_several else ''})")
        named = [self.profiles[self.entity.spec.name]] if self.entity.spec.name else []
        for profile in [*self.open(), *named]:
            is_tested = profile.kind not in ("image", "url", "vector") and not _is_split(profile)
            if is_tested and (how := gives_away(profile, label)):
                self.leave_out(profile.name, f"gives the label away: {how}")

    def _add_numbered_relations(self) -> None:
        """Star1 to Star4 are one relation."""
        families: dict[str, list[Profile]] = {}
        for profile in self.open():
            if profile.kind in ("phrase", "code") and self.entity.source.table.has_header:
                families.setdefault(re.sub(r"\d+", "", profile.name).strip("_ ").casefold(), []).append(profile)
        for title, members in families.items():
            seen = Counter(value for member in members for value in member.counts)
            if len(members) > 1 and (max(seen.values()) > 1 or words.hints(title, words.CREDIT | words.LIST)):
                self._relate(members, re.sub(r"[\W_]*\d+", "", members[0].name))

    def _add_column(self, profile: Profile) -> None:
        name, spec = profile.name, self.entity.spec
        if self.schema.referent(self.entity.source, name) and not self._echoes(profile, self.entity.key):
            self._relate([profile], name)
        elif profile.kind == "number" and _is_counter(profile):
            self.leave_out(name, "a row number")
        elif profile.kind == "number" and not _holds_codes(profile):
            self.entity.set(numbers=[*spec.numbers, name])
            self.use(name, "numbers")
        elif profile.kind == "date":
            self.entity.set(dates=[*spec.dates, name])
            self.use(name, "dates")
        elif profile.kind == "vector":
            self.entity.set(vectors=[*spec.vectors, VectorSpec(column=name)])
            self.use(name, "vectors")
        elif profile.kind == "url":
            self.leave_out(name, "a web address")
        elif profile.kind == "list":
            self._add_list(profile)
        else:
            self._add_words(profile)

    def _add_list(self, profile: Profile) -> None:
        role = self._relate([profile], profile.name)
        if len(set(profile.items)) <= MAX_CATEGORIES:
            self._add_category(profile)
            self.use(profile.name, f"{role}, and categories")

    def _add_words(self, profile: Profile) -> None:
        """A code, a phrase or prose: a category if it has few values, a node if they recur, and else text."""
        name, distinct = profile.name, len(set(profile.items))
        variety = distinct / max(1, len(profile.items))
        is_code = profile.kind in ("code", "number")
        twin = next((other for other in self.related if self._echoes(profile, other)), None)
        if is_code and variety > 0.7:
            self.leave_out(name, "another id")
        elif _is_split(profile):
            self.entity.set(given_split=name)
            self.use(name, "given split")
        elif self._repeats_name(profile):
            self.leave_out(name, "mostly repeats the name")
        elif twin:
            self.leave_out(name, f"mostly repeats {twin}")
        elif profile.kind == "phrase" and words.identifies(name, words.CREDIT):
            self._relate([profile], name)
        elif distinct <= MAX_CATEGORIES and variety <= 0.7 and not words.is_a(name, words.PROSE):
            self._add_category(profile)
        elif not is_code and profile.is_one_phrase:
            self.leave_out(name, "one phrase round a changing number")
        elif profile.kind != "prose" and variety <= 0.9:
            self._relate([profile], name)
        else:
            self._add_text(name)

    def _add_text(self, name: str) -> None:
        self.entity.set(text={"text": [*self.entity.spec.text.get("text", []), name]})
        self.use(name, "text")

    def _add_category(self, profile: Profile) -> None:
        category = ListColumn(column=profile.name, split=profile.split)
        self.entity.set(categories=[*self.entity.spec.categories, category])
        self.use(profile.name, "categories")

    def _repeats_name(self, profile: Profile) -> bool:
        """A part that several names share, as the brand in "Acme kettle" is, ties items together and is no repeat."""
        name = self.entity.spec.name
        if name is None or not self._echoes(profile, name):
            return False
        return len(set(profile.items)) > len(set(self.profiles[name].items)) / 2

    def _echoes(self, profile: Profile, other: str | None) -> bool:
        """Whether most cells are just the other column's, or a good part of it."""
        pairs = zip(profile.cells, self.profiles[other].cells, strict=True) if other else ()
        alike = [
            cell == whole or (not cell.isdigit() and cell.casefold() in whole.casefold() and len(cell) > len(whole) / 4)
            for cell, whole in pairs
            if cell and whole
        ]
        return bool(alike) and sum(alike) > 0.7 * len(alike)

    def _relate(self, members: list[Profile], title: str) -> str:
        entity, source = self.entity, self.entity.source
        names = [member.name for member in members]
        referent = self.schema.referent(source, names[0])
        if referent:
            target = self.schema.end_at(referent, source, names)
        else:
            type_name = words.type_name(title) if source.table.has_header else words.plain_name(title)
            target = End(type=self.schema.new_type(type_name), column=names, split=members[0].split)
        own = End(type=entity.name, column=[entity.key] if entity.key else [])
        # The rows of one item repeat its facts, and that makes them no stronger.
        rows_repeat = entity.key is not None and len(source.values(entity.key)) < len(source)
        edge = EdgeSpec(table=source.name, source=own, target=target, repeats="merge" if rows_repeat else "auto")
        role = f"relation {self.schema.add_relation(title, edge)} ({entity.name} -> {target.type})"
        self.related += names
        for name in names:
            self.use(name, role)
        return role


def _holds_codes(profile: Profile) -> bool:
    """Such as product_type_no, where 253 is no more than 252."""
    is_named_so = words.is_a(profile.name, words.CODE | words.GROUPING - {"size"})
    return profile.whole_numbers and is_named_so and not words.hints(profile.name, words.MEASURE)


def _is_counter(profile: Profile) -> bool:
    is_unnamed = not words.words(profile.name) or words.hints(profile.name, words.POSITION | {"column"})
    return is_unnamed and profile.variety == 1 and bool((np.diff(profile.numbers) > 0).all())


def _is_split(profile: Profile) -> bool:
    if profile.kind != "phrase" or len(profile.counts) > 3:
        return False
    try:
        return len(set(read_given_split(profile.table, profile.name))) > 1
    except AgheError:
        return False

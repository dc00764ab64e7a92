"""What each column of an item table becomes: name, label, content or a relation."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from aghe.build.labels import read_given_split
from aghe.errors import AgheError
from aghe.recipe.infer import words
from aghe.recipe.infer.giveaway import gives_away
from aghe.recipe.infer.pictures import column_templates
from aghe.recipe.infer.plan import Entity, Plan
from aghe.recipe.infer.profile import NEAR_CONSTANT, Profile

MAX_CATEGORIES = 50
MAX_CLASSES = 1000


@dataclass
class ItemDraft:
    plan: Plan
    entity: Entity
    entry: dict[str, Any] = field(default_factory=dict)
    decided: set[str] = field(default_factory=set)
    related: list[str] = field(default_factory=list)

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        profiles = self.entity.source.profile_items(self.entity.key)
        return {name: profiles[name] for name in self.entity.columns}

    def write(self, label: str | None, images: Path | None) -> None:
        entity = self.entity
        self.entry["table"] = entity.source.name
        if entity.key:
            self.entry["id"] = entity.key
            self._use(entity.key, f"id of each {entity.name}")
        name = self._name_column(label)
        if name:
            self.entry["name"] = name
            if not entity.key and self.profiles[name].variety < 1:
                self.entry["group"] = name
        for profile in self._open():
            if profile.kind == "useless" and profile.name != label:
                self.leave(profile.name, profile.verdict[1])
            elif words.hints(profile.name, words.PRIVATE) and profile.name != label:
                self.leave(profile.name, "personal data")
        if label:
            self._add_label(self.profiles[label])
        if name:
            self._add_name(name)
        self._add_images(images)
        self._add_numbered_relations()
        for profile in self._open():
            self._add_column(profile)
        self.plan.nodes[entity.name] = self.entry | self.plan.nodes.get(entity.name, {})

    def _open(self) -> list[Profile]:
        return [profile for name, profile in self.profiles.items() if name not in self.decided]

    def _use(self, column: str, role: str) -> None:
        self.decided.add(column)
        self.entity.columns[column].used[column] = role

    def leave(self, column: str, reason: str) -> None:
        self.decided.add(column)
        self.entity.columns[column].used.pop(column, None)
        self.entity.columns[column].left_out[column] = reason

    def _add(self, key: str, column: str, value: Any = None) -> None:
        self.entry.setdefault(key, []).append(value or column)
        self._use(column, key)

    def _name_column(self, label: str | None) -> str | None:
        def merit(profile: Profile) -> tuple[Any, ...]:
            own = set(words.words(profile.name))
            foreign = own & (words.ENTITY | {"file", "category"}) - set(words.words(self.entity.name))
            return (
                bool(own & words.NAME and not foreign),
                round(profile.fill, 1),
                "original" not in own,
                profile.kind == "phrase",
            )

        options = [
            profile
            for profile in self.profiles.values()
            if profile.name != label and profile.fill > 0.5 and profile.variety > 0.5 and not profile.holds_lists
            if not words.hints(profile.name, words.PRIVATE) and not words.is_a(profile.name, words.PROSE)
            if (words.hints(profile.name, words.NAME) and profile.kind in ("phrase", "prose", "list", "code"))
            or (profile.kind == "phrase" and profile.variety > 0.9 and not _one_phrase(profile))
        ]
        return max(options, key=merit).name if options else None

    def _add_name(self, name: str) -> None:
        """An item's title says what it is. A person's name does not."""
        entity = self.entity
        personal = words.hints(entity.name, words.PERSON) or any(
            words.hints(c, {"birth", "gender"}) for c in entity.columns
        )
        if name in entity.columns[name].left_out:
            entity.columns[name].left_out[name] += " (kept as the name)"
        elif personal or self.profiles[name].kind == "code":
            self._use(name, "id and name" if name == entity.key else "name")
        else:
            self._add("text", name)
            self._use(name, "id, name and text" if name == entity.key else "name and text")

    def _add_label(self, label: Profile) -> None:
        classes, several = len(set(label.items)), any(len(row) > 1 for row in label.lists)
        if classes < 2 or classes > MAX_CLASSES or (classes > 10 and classes > 0.8 * len(label.items)):
            raise AgheError(
                f'"{label.name}" has {classes:,} distinct values in {len(label.filled):,} rows. '
                "A label needs a few classes that repeat."
            )
        spec = {
            "column": label.name,
            **({"split": label.split} if label.split else {}),
            **({"multilabel": True} if several else {}),
        }
        self.entry["label"] = spec if len(spec) > 1 else label.name
        self._use(label.name, f"label ({classes} classes{', several a row' if several else ''})")
        named = [self.profiles[self.entry["name"]]] if "name" in self.entry else []
        for profile in [*self._open(), *named]:
            if profile.kind not in ("image", "url", "vector") and (how := gives_away(profile, label)):
                self.leave(profile.name, f"gives the label away: {how}")

    def _add_images(self, images: Path | None) -> None:
        columns, folder = [profile for profile in self._open() if profile.kind == "image"], self.entity.source.folder
        folders = [*([images, images.parent] if images else []), folder, folder / "images", self.plan.home]
        templates, left_out = column_templates(columns, folders, self.plan.home)
        for name, reason in left_out.items():
            self.leave(name, reason)
        for name, template in templates.items():
            self._add("image", name, template)
            if split := self.profiles[name].split:
                self.entry["image_split"] = split

    def _add_numbered_relations(self) -> None:
        """Star1 to Star4 are one relation."""
        families: dict[str, list[Profile]] = {}
        for profile in self._open():
            if profile.kind in ("phrase", "code") and self.entity.source.table.has_header:
                families.setdefault(re.sub(r"\d+", "", profile.name).strip("_ ").casefold(), []).append(profile)
        for title, members in families.items():
            seen = Counter(value for member in members for value in member.counts)
            if len(members) > 1 and (max(seen.values()) > 1 or words.hints(title, words.ENTITY | words.LIST)):
                self._relate(members, re.sub(r"[\W_]*\d+", "", members[0].name))

    def _add_column(self, profile: Profile) -> None:
        name, kind, distinct = profile.name, profile.kind, len(set(profile.items))
        repeats = distinct <= 0.9 * len(profile.items)
        if self.plan.referent(self.entity.source, profile) and not self._echoes(profile, self.entity.key):
            self._relate([profile], name)
        elif kind == "number" and _is_counter(profile):
            self.leave(name, "a row number")
        elif kind in ("number", "date", "vector"):
            self._add(f"{kind}s", name)
        elif kind == "url":
            self.leave(name, "a web address")
        elif kind == "code" and distinct > 0.7 * len(profile.items):
            self.leave(name, "another id")
        elif kind == "phrase" and _is_split(profile):
            self.entry["given_split"] = name
            self._use(name, "given split")
        elif kind == "list":
            self._relate([profile], name)
            if distinct <= MAX_CATEGORIES:
                role = self.entity.columns[name].used[name]
                self._add("categories", name, {"column": name, "split": profile.split} if profile.split else None)
                self._use(name, f"{role}, and categories")
        elif self._echoes(profile, self.entry.get("name")):
            self.leave(name, "mostly repeats the name")
        elif twin := next((other for other in self.related if self._echoes(profile, other)), None):
            self.leave(name, f"mostly repeats {twin}")
        elif kind == "phrase" and words.hints(name, words.ENTITY):
            self._relate([profile], name)
        elif distinct <= MAX_CATEGORIES and distinct <= 0.7 * len(profile.items) and not words.is_a(name, words.PROSE):
            self._add("categories", name)
        elif kind != "code" and _one_phrase(profile):
            self.leave(name, "one phrase round a changing number")
        elif kind != "prose" and repeats:
            self._relate([profile], name)
        else:
            self._add("text", name)

    def _echoes(self, profile: Profile, other: str | None) -> bool:
        pairs = zip(profile.cells, self.profiles[other].cells, strict=True) if other else ()
        alike = [
            cell.casefold() in whole.casefold() and len(cell) > len(whole) / 4
            for cell, whole in pairs
            if cell and whole
        ]
        return bool(alike) and sum(alike) > 0.7 * len(alike)

    def _relate(self, members: list[Profile], title: str) -> None:
        entity, first, names = self.entity, members[0], [member.name for member in members]
        referent = self.plan.referent(entity.source, first)
        own_name = words.type_name(title) if entity.source.table.has_header else title
        target = referent.name if referent else self.plan.new_type(own_name)
        end = {
            "type": target,
            "column": names if len(names) > 1 else names[0],
            **({"split": first.split} if first.split else {}),
        }
        own = {"type": entity.name, **({"column": entity.key} if entity.key else {})}
        relation = self.plan.add_relation(title, {"table": entity.source.name, "source": own, "target": end})
        self.related += names
        for name in names:
            self._use(name, f"relation {relation} ({entity.name} -> {target})")


def _one_phrase(profile: Profile) -> bool:
    """Such as "629 in Magazines", where only the number differs."""
    phrases = Counter(re.sub(r"\d[\d,.]*", "", cell) for cell in profile.filled)
    return len(profile.filled) > 5 and max(phrases.values()) > NEAR_CONSTANT * len(profile.filled)


def _is_counter(profile: Profile) -> bool:
    values = profile.table.numbers(profile.name)
    unnamed = not words.words(profile.name) or words.hints(profile.name, words.POSITION | {"column"})
    return unnamed and profile.variety == 1 and bool((values[1:] > values[:-1]).all())


def _is_split(profile: Profile) -> bool:
    try:
        return len(profile.counts) <= 3 and len(set(read_given_split(profile.table, profile.name))) > 1
    except AgheError:
        return False

"""A recipe as commented TOML."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from aghe.recipe.infer.destination import SIGNATURE
from aghe.recipe.infer.source import Source
from aghe.recipe.recipe import Recipe

HEADER = f"{SIGNATURE} Run it with `aghe run`, and change what you like. Paths start at this file's folder."
COMMENTS = {
    "id": "rows with one id are merged",
    "merge": "each column takes its commonest value",
    "group": "rows with one name share a fold, as they may be one item",
    "text": "joined into one passage",
    "label": "scored by `aghe evaluate`; never an input",
    "weight": "acts on walks and means",
    "keep": "other rows are left out",
    "pad_ids": "123 meets 00123",
    "available": "other items are learned from, and never recommended",
    "allow_folders": "images may be read from here, as well as from this folder",
    "encoder": "much of the text is not in English",
    "quality": "larger and slower models, wherever no encoder is named",
}
SECTIONS_OF_ENTRIES = ("tables", "nodes", "edges")
# These come first in an entry, as they say what it is.
LEADING_KEYS = ("path", "table", "id", "name", "source", "target", "weight", "time")


def recipe_text(recipe: Recipe, sources: Sequence[Source], doubts: Sequence[str]) -> str:
    """The keys that differ from their defaults, with the doubts on top and each table's unused columns below it."""
    document = tomlkit.document()
    for line in [HEADER, *(line for doubt in doubts for line in _wrapped(f"Unsure: {doubt}"))]:
        document.add(tomlkit.comment(line))
    sections = recipe.model_dump(exclude_defaults=True)
    for section, keys in sections.items():
        if section in SECTIONS_OF_ENTRIES:
            document[section] = tomlkit.table(is_super_table=True)
            for name, entry in keys.items():
                left_out = next((s.left_out for s in sources if section == "tables" and s.name == name), {})
                document[section][name] = _entry(entry, left_out)
        elif isinstance(keys, dict):
            document[section] = _entry(keys, {})
        else:
            document[section] = _commented(section, keys)
    return tomlkit.dumps(document)


def by_reason(decisions: Mapping[str, str]) -> dict[str, list[str]]:
    """Turn a reason for each column into the columns for each reason."""
    return {reason: [name for name, own in decisions.items() if own == reason] for reason in decisions.values()}


def _entry(keys: Mapping[str, Any], left_out: Mapping[str, str]) -> Table:
    table = tomlkit.table()
    for key in sorted(keys, key=lambda key: (*LEADING_KEYS, key).index(key)):
        table[key] = _commented(key, keys[key])
    for reason, columns in by_reason(left_out).items():
        for line in _wrapped(f"Left out ({reason}): {', '.join(columns)}"):
            table.add(tomlkit.comment(line))
    return table


def _commented(key: str, value: Any) -> Item:
    item = tomlkit.item(_inline(_shortened(key, value)))
    return item.comment(COMMENTS[key]) if key in COMMENTS else item


def _shortened(key: str, value: Any) -> Any:
    """As people write it: "a" for ["a"] or { column = "a" }, where the recipe takes both."""
    if isinstance(value, list):
        return value[0] if key in ("path", "column") and len(value) == 1 else [_shortened(key, item) for item in value]
    if not isinstance(value, dict) or key == "derive":
        return value
    if (key, *value) == ("text", "text"):
        return value["text"]
    if (key, *value) == ("feedback", "kind"):
        return value["kind"]
    if key in ("label", "categories", "vectors", "keep") and list(value) == ["column"]:
        return value["column"]
    return {name: _shortened(name, item) if name == "column" else item for name, item in value.items()}


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: _inline(item) for name, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value


def _wrapped(text: str) -> list[str]:
    """Lines for comments, in which a column's name cannot start a line of its own."""
    return textwrap.wrap(re.sub(r"[\x00-\x1f\x7f]", " ", text), 108, subsequent_indent="  ")

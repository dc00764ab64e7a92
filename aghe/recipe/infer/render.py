"""A recipe as commented TOML."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from aghe.recipe.infer.sources import Source

HEADER = (
    "# Written by `aghe init`. Run it with `aghe run`, and change what you like. Paths start at this file's folder."
)
COMMENTS = {
    "id": "rows with one id are merged",
    "group": "rows with one name share a fold, as they may be one item",
    "text": "joined into one passage",
    "label": "scored by `aghe evaluate`; never an input",
    "weight": "acts on walks and means",
    "allow_folders": "images may be read from here, as well as from this folder",
    "encoder": "much of the text is not in the Latin script",
}


def render(keys: Mapping[str, Any], sources: Sequence[Source]) -> str:
    lines = [HEADER, f"name = {_value(keys['name'])}"]
    reasons = {source.name: by_reason(source.left_out) for source in sources}
    for section, entries in keys.items():
        if section in ("tables", "nodes", "edges"):
            for name, entry in entries.items():
                lines += ["", f"[{section}.{_key(name)}]", *_entries(entry)]
                for reason, columns in reasons[name].items() if section == "tables" else ():
                    lines += _comment(f"Left out ({reason}): {', '.join(columns)}")
        elif section != "name":
            lines += ["", f"[{section}]", *_entries(entries)]
    return "\n".join(lines) + "\n"


def by_reason(decisions: Mapping[str, str]) -> dict[str, list[str]]:
    return {reason: [name for name, own in decisions.items() if own == reason] for reason in decisions.values()}


def _entries(entry: Mapping[str, Any]) -> list[str]:
    return [
        f"{key} = {_value(value)}" + (f"  # {COMMENTS[key]}" if key in COMMENTS else "") for key, value in entry.items()
    ]


def _comment(text: str) -> list[str]:
    return textwrap.wrap(re.sub(r"[\x00-\x1f\x7f]", " ", text), 110, initial_indent="# ", subsequent_indent="#   ")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    # TOML's strings are JSON's, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

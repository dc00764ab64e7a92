"""Arguments that take one name or several."""

from collections.abc import Sequence
from typing import Any

from aghe.errors import check_choice

Names = str | Sequence[str] | None


def listed(names: Any) -> list[Any]:
    """One name, several or None, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, list | tuple) else [names]


def choices(what: str, names: Any, known: Sequence[str]) -> list[Any]:
    """The `names`, each checked against the `known` ones of its kind, `what`; by default the first known one.

    What is no string is the caller's own object, and passes.
    """
    chosen = []
    for name in listed(names) or [known[0]]:
        if isinstance(name, str):
            name = name.strip().lower()
            check_choice(what, name, known)
        if name not in chosen:
            chosen.append(name)
    return chosen

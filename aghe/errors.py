"""The error that a user's mistake raises, and the wording that messages share."""

import difflib
from collections.abc import Collection, Iterable, Sequence


class AgheError(Exception):
    """A problem that the user can fix. The CLI prints it and exits with status 2."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lower_case = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case)
    # Two swapped letters are the commonest slip.
    close.sort(key=lambda option: sorted(option) != sorted(name.lower()))
    if close:
        return f'Did you mean "{by_lower_case[close[0]]}"?'
    return f"Choose from: {some(list(by_lower_case.values()), 12)}." if by_lower_case else "There are none."


def check_choice(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise AgheError(f'There is no {what} "{name}". {nearest(name, known)}')


def some(items: Sequence[object], limit: int = 3) -> str:
    shown = ", ".join(str(item)[:80] for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

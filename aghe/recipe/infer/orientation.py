"""Which end of a link is the user, and whether it has one at all."""

from dataclasses import dataclass

from aghe.recipe.infer import words
from aghe.recipe.infer.ends import Ends, IdColumn
from aghe.recipe.infer.keys import name_columns
from aghe.recipe.infer.sides import ITEM, USER, of_attributes, of_table

CONVINCING = 2
_NO_USERS = (words.CREDIT | words.ITEM | words.PERSON) - words.USER


@dataclass(frozen=True)
class Orientation:
    user: IdColumn
    item: IdColumn
    is_sure: bool


def orient(ends: Ends) -> Orientation:
    """By what is known of each end; or, failing that, by a guess."""
    balance = _leaning(ends.first) - _leaning(ends.second)
    user_is_first = balance > 0 if balance else _guess_user_is_first(ends)
    user, item = ends.both if user_is_first else ends.both[::-1]
    return Orientation(user, item, is_sure=abs(balance) >= CONVINCING)


def is_interaction(orientation: Orientation, is_measured: bool) -> bool:
    """Whether users act on items, as against films having actors. `is_measured` says if there is a time or weight."""
    user, item = orientation.user, orientation.item
    if user.side == USER or item.is_stated:
        return True
    names = [user.name, user.reference.target.name] if user.reference else [user.name]
    is_other_thing = any(words.identifies(name, _NO_USERS) for name in names)
    if is_other_thing or user.is_grouping or item.is_grouping:
        return False
    if user.reference:
        return is_measured or of_table(user.reference.target) == USER or not name_columns(user.reference.target)
    return is_measured or user.source.profile(user.name).kind != "phrase"


def _leaning(end: IdColumn) -> int:
    """Positive for a user, negative for an item."""
    source, profile = end.source, end.source.profile(end.name)
    target = end.reference.target if end.reference else None
    attributes = [source.profile(name) for name in end.dependent_columns()]
    has_names = bool(name_columns(target)) if target else any(found.kind == "phrase" for found in attributes)
    evidence = {
        "its name": 8 * end.side,
        "its table": 2 * of_table(target) if target else 0,
        "its attributes": 2 * of_attributes(attributes),
        "it is named for a maker": 2 * ITEM * words.hints(end.name, words.CREDIT),
        "it is a list": 2 * ITEM * (profile.kind == "list"),
        "it is named for a basket": 2 * USER * words.identifies(end.name, words.BASKET),
        "it has names": ITEM * (has_names or (profile.kind == "phrase" and profile.word_count > 1.5)),
    }
    return sum(evidence.values())


def _guess_user_is_first(ends: Ends) -> bool:
    """A few items take most of the links, more so than a few users do. In a near tie, users tend to come first."""
    return _unevenness(ends.first) < 1.5 * _unevenness(ends.second) + 0.1


def _unevenness(end: IdColumn) -> float:
    """The squared coefficient of variation of links per id, less what chance alone would give."""
    counts = end.source.values(end.name).counts
    return max(0.0, float((counts.var() - counts.mean()) / counts.mean() ** 2))

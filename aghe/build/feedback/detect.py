"""Telling from a column's title and values whether it is feedback, and of which kind."""

import numpy as np

from aghe.build.feedback import words
from aghe.build.feedback.readings import Reading, read_ratings, read_signs, read_words, scale_middle
from aghe.errors import AgheError
from aghe.graph.graph import is_list
from aghe.io.tables.table import Table

MAX_KINDS_OF_EVENT = 16
SAMPLE_ROWS = 1000
LEAST_VOTE_SHARE = 0.3  # A `liked` flag that is set more rarely is a bonus, and its absence no verdict.


def read_weight(title: str, weights: np.ndarray) -> Reading:
    """The column that an interaction's weights (rows,) come from: ratings, votes, or else amounts."""
    named = words.title_words(title)
    if named & (words.AMOUNT | words.DURATION):
        return read_signs(title, weights, "amounts")
    if _fit_a_scale(weights) and (named & words.RATING or _spread_like_ratings(weights)):
        return read_ratings(title, weights, None, None)
    are_votes = bool(named & (words.VOTE | words.RATING)) or np.fmax.reduce(np.abs(weights), initial=0) <= 1
    return read_signs(title, weights, "events" if are_votes else "amounts")


def _fit_a_scale(values: np.ndarray) -> bool:
    most = np.fmax.reduce(values, initial=0)
    return bool(1 < most <= 100 and np.fmin.reduce(values, initial=most) < most)


def _spread_like_ratings(values: np.ndarray) -> bool:
    """People give more high ratings than low ones, where counts are mostly small."""
    values = values[~np.isnan(values)]
    if len(values) < 30 or values.max() not in (5, 10) or values.min() < 0 or (values % 0.5).any():
        return False
    middle = scale_middle(values)
    return bool((values > middle).sum() > 1.5 * (values < middle).sum())


def read_other_column(table: Table, title: str) -> Reading | None:
    """A column that is not the weight, or None if it is no feedback."""
    if is_list(table.column(title).cells):
        return None
    sample = table.only(title).take(np.arange(0, len(table), len(table) // SAMPLE_ROWS + 1))
    cells = sample.text(title).drop_null().unique().to_pylist()
    named = words.title_words(title)
    if {cell.casefold() for cell in cells} <= words.TRUE | words.FALSE and (flag := _read_flag(table, title)):
        return flag
    if named and named <= words.RATING | words.VOTE | words.AMOUNT and (numbers := _read_numbers(table, title)):
        return numbers
    if len(cells) <= MAX_KINDS_OF_EVENT and any(words.cell_word(cell) in words.KNOWN_CELLS for cell in cells):
        return _read_events(table, title)
    return _read_events(table, title) if named & (words.EVENT | words.STATUS) else None


def _read_flag(table: Table, title: str) -> Reading | None:
    named = words.title_words(title)
    if not named or not named <= words.UNDONE | words.CANCELLED | words.CLICK | words.VOTE | words.RATING:
        return None
    cells = table.text(title)
    distinct = cells.drop_null().unique().to_pylist()
    true = [cell for cell in distinct if cell.casefold() in words.TRUE]
    false = [cell for cell in distinct if cell.casefold() in words.FALSE]
    if len(true) + len(false) < len(distinct) or not true:
        return None
    if named <= words.UNDONE:
        return read_words(title, cells, seen=[], disliked=true)
    if named <= words.CANCELLED:
        return read_words(title, cells, seen=true, disliked=[])
    if named <= words.CLICK:
        return read_words(title, cells, seen=false, disliked=[])
    votes = read_words(title, cells, seen=[], disliked=false)
    return votes if (votes.feedback > 0).mean() >= LEAST_VOTE_SHARE else None


def _read_numbers(table: Table, title: str) -> Reading | None:
    try:
        values = table.only(title).numbers(title)
    except AgheError:
        return None
    named = words.title_words(title)
    if named <= words.RATING and _fit_a_scale(values):
        return read_ratings(title, values, None, None)
    # A count of other people's votes, or an amount of 0, says nothing against the row.
    is_own_vote = np.fmax.reduce(np.abs(values), initial=0) <= 1
    if (values < 0).any() and (named <= words.AMOUNT or is_own_vote):
        return read_signs(title, values, "amounts" if named <= words.AMOUNT else "events")
    return None


def _read_events(table: Table, title: str) -> Reading | None:
    cells = table.text(title)
    distinct = cells.drop_null().unique()
    if len(distinct) > MAX_KINDS_OF_EVENT:
        return None
    spelled = sorted(distinct.to_pylist())

    def among(vocabulary: frozenset[str]) -> list[str]:
        return [cell for cell in spelled if words.cell_word(cell) in vocabulary]

    named = words.title_words(title)
    if not named & (words.EVENT | words.STATUS) and len(among(words.KNOWN_CELLS)) <= len(spelled) / 2:
        return None
    seen = among(words.GLANCES)
    disliked = among(words.DISLIKES)
    # As a status, "cancelled" is about its own row. As an event, it undoes an earlier one.
    is_status = bool(named & words.STATUS)
    (seen if is_status else disliked).extend(among(words.CANCELLATIONS))
    order = [] if is_status else [step for step in map(among, words.EVENT_ORDER) if step]
    if not seen and not disliked and len(order) < 2:
        return None
    return read_words(title, cells, seen, disliked, order)

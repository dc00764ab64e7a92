"""Telling from a column's title and values whether it is feedback, and of which kind."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from aghe.build.feedback import words
from aghe.build.feedback.readings import Guess, Reading, read_ratings, read_signs, read_words, scale_middle
from aghe.errors import AgheError
from aghe.graph.graph import is_list
from aghe.io.tables.table import Table
from aghe.recipe.data import WordLists

MAX_KINDS_OF_EVENT = 32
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
    if pc.count_distinct(cells).as_py() > MAX_KINDS_OF_EVENT:
        return None
    counts = {entry["values"]: entry["counts"] for entry in cells.drop_null().value_counts().to_pylist()}
    spelled = sorted(counts)

    def among(vocabulary: frozenset[str]) -> list[str]:
        return [cell for cell in spelled if words.cell_word(cell) in vocabulary]

    named = words.title_words(title)
    known = among(words.KNOWN_CELLS)
    if not _holds_events(named, spelled, known):
        return None
    seen = among(words.GLANCES)
    disliked = among(words.DISLIKES)
    # As a status, "cancelled" is about its own row. As an event, it undoes an earlier one.
    is_status = bool(named & words.STATUS)
    (seen if is_status else disliked).extend(among(words.CANCELLATIONS))
    order = [] if is_status else [step for step in map(among, words.EVENT_ORDER) if step]

    unknown = [cell for cell in spelled if cell not in known]
    if unknown:
        # The usual outcome of an order is that it arrives. Any rarer word may mean that it did not.
        commonest = max((cell for cell in spelled if cell not in seen + disliked), key=lambda cell: counts[cell])
        seen += [cell for cell in unknown if cell != commonest]
    if not seen and not disliked and len(order) < 2:
        return None
    reading = read_words(title, cells, seen, disliked, order)
    if not unknown:
        return reading
    ordered = [cell for step in order for cell in step] if len(order) > 1 else []
    liked = [cell for cell in spelled if cell not in (*seen, *disliked, *ordered)]
    rule = WordLists(column=title, liked=liked, seen=seen, disliked=disliked, order=ordered)
    return replace(reading, guess=Guess(unknown, rule))


def _holds_events(named: frozenset[str], cells: list[str], known: list[str]) -> bool:
    """Whether a column with the words `named` in its title says what happened, given which `cells` are `known`."""
    if not named & (words.EVENT | words.STATUS):
        return len(known) > len(cells) / 2
    if known:
        return True
    # Numbers under "status" are codes, of which one may mean a return. Under "feedback" they may be anything.
    are_words = any(letter.isalpha() for cell in cells for letter in cell)
    return named <= words.SURELY_FEEDBACK and (are_words or bool(named & words.STATUS))

"""One column of a log, read as feedback by a rule that is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from aghe.errors import some
from aghe.graph.feedback import DISLIKED, LIKED, SEEN, FeedbackRule
from aghe.io.tables.text import map_distinct, value_key
from aghe.recipe.data import WordLists

SCALE_TOPS = (5, 10, 20, 100)


@dataclass(frozen=True)
class Guess:
    """The `unknown` words of a column, and a `rule` that lists all of its words, for the user to confirm."""

    unknown: list[str]
    rule: WordLists


@dataclass(frozen=True)
class Reading:
    """What one column says of each row.

    Attributes:
        feedback: (rows,) int8: `LIKED`, `SEEN` or `DISLIKED`.
        explanation: The rule in words, for the user.
        rule: How the rows of one pair bear on each other.
        weights: (rows,) The weights that follow from it, if any do.
        guess: Where the column has words that aghe does not know, what it took them for.
    """

    feedback: np.ndarray
    explanation: str
    rule: FeedbackRule = "events"
    weights: np.ndarray | None = None
    guess: Guess | None = None


def read_ratings(title: str, ratings: np.ndarray, liked_from: float | None, disliked_below: float | None) -> Reading:
    """Ratings (rows,). Without thresholds, those above the middle of the scale are liked and those below disliked."""
    explanation = ""
    mark = _unrated_mark(ratings) if liked_from is None else None
    if mark is not None:
        ratings = np.where(ratings == mark, np.nan, ratings)
        explanation = f", and {mark:g} is no rating"
    middle = scale_middle(ratings)
    if disliked_below is None:
        disliked_below = middle if liked_from is None else min(middle, liked_from)

    # A row with no rating still tells that the user chose the item.
    feedback = np.full(len(ratings), LIKED, np.int8)
    feedback[ratings <= middle if liked_from is None else ratings < liked_from] = SEEN
    feedback[ratings < disliked_below] = DISLIKED
    threshold = f"above {middle:g}" if liked_from is None else f"from {liked_from:g}"
    explanation = f'"{title}" is liked {threshold} and disliked below {disliked_below:g}{explanation}'
    return Reading(feedback, explanation, "ratings", ratings)


def scale_middle(ratings: np.ndarray) -> float:
    """3 for five stars, 5.5 for ten points, 0 for a scale such as -10 to 10."""
    least = np.fmin.reduce(ratings, initial=1)
    most = np.fmax.reduce(ratings, initial=0)
    if least < 0:
        return 0
    if most <= 3:
        return (least + most) / 2
    top = next((top for top in SCALE_TOPS if most <= top), most)
    return (1 + top) / 2 if top <= 10 else top / 2


def _unrated_mark(ratings: np.ndarray) -> float | None:
    """Book and anime sites write 0 or -1 for an item that was read and not rated."""
    if np.fmin.reduce(ratings, initial=1) > 0:
        return None
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    if len(values) < 4 or values[1] <= 0:
        return None
    far_commoner_than_the_lowest = counts[0] > 3 * counts[1]
    return float(values[0]) if values[0] == -1 or (values[0] == 0 and far_commoner_than_the_lowest) else None


def read_signs(title: str, values: np.ndarray, rule: FeedbackRule) -> Reading:
    """Votes or amounts (rows,): liked above 0, seen at 0, and below 0 disliked or returned."""
    feedback = np.sign(np.nan_to_num(values, nan=1)).astype(np.int8)
    explanation = f'"{title}" is liked above 0'
    if not (feedback == DISLIKED).any():
        return Reading(feedback, explanation)
    meaning = "a return, which undoes as much as it takes back" if rule == "amounts" else "a dislike"
    return Reading(feedback, f"{explanation}, and below 0 {meaning}", rule)


def read_words(
    title: str, cells: pa.Array, seen: Sequence[str], disliked: Sequence[str], order: Sequence[Sequence[str]] = ()
) -> Reading:
    """A column of words. Any other than those listed is liked, and so is an empty cell.

    Args:
        title: The column's title.
        cells: Its text.
        seen: The words of rows that are merely seen.
        disliked: The words of rows that are disliked.
        order: Words from the weakest event to the strongest. Each step doubles the weight.
    """
    feedback_of = {value_key(word): SEEN for word in seen} | {value_key(word): DISLIKED for word in disliked}
    feedback = map_distinct(cells, lambda cell: feedback_of.get(value_key(cell), LIKED), pa.int8())
    clauses = [f"{some(words, 6)} {verdict}" for words, verdict in ((disliked, "disliked"), (seen, "seen")) if words]
    weights = None
    if len(order) > 1:
        weight_of = {value_key(word): 2.0**step for step, words in enumerate(order) for word in words}
        weighed = map_distinct(cells, lambda cell: weight_of.get(value_key(cell), 1.0), pa.float64())
        weights = weighed.fill_null(1.0).to_numpy()
        clauses += [f"{some(words, 6)} weighing {2**step}" for step, words in enumerate(order)]
    explanation = f'"{title}" has {", ".join(clauses) or "only likes"}'
    return Reading(feedback.fill_null(LIKED).to_numpy(), explanation, weights=weights)

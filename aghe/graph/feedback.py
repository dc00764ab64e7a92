"""Whether an edge is liked, merely seen or disliked, once the other edges of its pair are taken into account.

An edge stores only what its own row said. What later rows make of it is worked out from the edges at hand, so an edge
that is held out changes the meaning of no other.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from aghe.graph.graph import Edges

DISLIKED = -1
SEEN = 0
LIKED = 1
FEEDBACK_NAMES = ("disliked", "seen", "liked")  # At the value plus 1.

# "events": a dislike undoes the likes before it. "ratings": besides, only a pair's latest rating counts.
# "amounts": a dislike is a return, and undoes the purchases only if nothing is left of them.
FeedbackRule = Literal["events", "ratings", "amounts"]


def settled_feedback(edges: "Edges", siblings: Sequence["Edges"], liked_from: float | None) -> np.ndarray:
    """(edges,) int8: `LIKED`, `SEEN` or `DISLIKED`. An edge that another has overruled is `SEEN`.

    Args:
        edges: A relation.
        siblings: The other relations between the same two types. Their dislikes count too.
        liked_from: If given, the least weight that is liked, in place of the rule that the graph was built with.
    """
    feedback = _own_feedback(edges, liked_from)
    judged = [(edges, feedback)]
    judged += [(sibling, _own_feedback(sibling, None)) for sibling in siblings if sibling.feedback is not None]
    if not any((said == DISLIKED).any() for _, said in judged):
        return feedback

    disliked_pairs = np.concatenate([own.pair_codes()[said == DISLIKED] for own, said in judged])
    # Where a time is unknown, the dislike is taken to be the later.
    dislike_times = np.concatenate([_times(own, np.inf)[said == DISLIKED] for own, said in judged])
    pairs = edges.pair_codes()
    last_dislike = _latest(disliked_pairs, dislike_times, pairs)
    feedback[(feedback == LIKED) & (_times(edges, -np.inf) <= last_dislike)] = SEEN

    liked = feedback == LIKED
    disliked = np.flatnonzero(feedback == DISLIKED)
    feedback[disliked[np.isin(pairs[disliked], pairs[liked])]] = SEEN  # Liked again since.
    return feedback


def _own_feedback(edges: "Edges", liked_from: float | None) -> np.ndarray:
    """What the rows say, less ratings that were replaced and returns of only a part."""
    feedback = np.full(len(edges), LIKED, np.int8) if edges.feedback is None else edges.feedback.copy()
    if liked_from is not None and edges.weight is not None:
        weights = edges.weights()
        # A cancelled order of five is no like, however low the threshold is.
        judged_by_weight = (edges.feedback_rule == "ratings") | (weights <= 0)
        feedback[judged_by_weight & (weights >= liked_from)] = LIKED
        feedback[(feedback == LIKED) & (weights < liked_from)] = SEEN
    if edges.feedback_rule == "ratings":
        feedback[_replaced_ratings(edges)] = SEEN
    elif edges.feedback_rule == "amounts":
        feedback[_partial_returns(edges, feedback)] = SEEN
    return feedback


def _replaced_ratings(edges: "Edges") -> np.ndarray:
    """The ratings that are not the latest of their pair. Among equal times, the later row is the later."""
    rated = np.arange(len(edges)) if edges.weight is None else np.flatnonzero(~np.isnan(edges.weight))
    pairs = edges.pair_codes()
    ordered = np.sort(pairs[rated])
    rated = rated[np.isin(pairs[rated], ordered[1:][ordered[1:] == ordered[:-1]])]
    rated = rated[np.lexsort([_times(edges, -np.inf)[rated], pairs[rated]])]
    return rated[:-1][pairs[rated[:-1]] == pairs[rated[1:]]]


def _partial_returns(edges: "Edges", feedback: np.ndarray) -> np.ndarray:
    """The returns of the pairs in which something that was bought is still kept."""
    pairs = edges.pair_codes()
    is_return = feedback == DISLIKED
    rows = np.flatnonzero(np.isin(pairs, pairs[is_return]))
    if not len(rows):
        return rows
    # Latest first. A return may be of something bought before the log began, so the plain sum would not do:
    # something is kept if, from some moment on, more was bought than returned.
    times = np.where(is_return, _times(edges, np.inf), _times(edges, -np.inf))
    rows = rows[np.lexsort([~is_return[rows], -times[rows], pairs[rows]])]
    amounts = np.abs(edges.weights()[rows], dtype=np.float64) * feedback[rows]
    _, firsts, sizes = np.unique(pairs[rows], return_index=True, return_counts=True)
    running = np.cumsum(amounts)
    before_pair = running[firsts] - amounts[firsts]
    kept = np.maximum.reduceat(running, firsts) - before_pair > 1e-6
    return rows[np.repeat(kept, sizes) & is_return[rows]]


def _times(edges: "Edges", unknown: float) -> np.ndarray:
    if edges.time is None:
        return np.full(len(edges), unknown)
    return np.where(np.isnan(edges.time), unknown, edges.time)


def _latest(pairs: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(wanted,) The greatest of the `times` of each wanted pair, or NaN if it is not among `pairs`."""
    order = np.lexsort([times, pairs])
    last = np.searchsorted(pairs[order], wanted, side="right") - 1
    return np.where(pairs[order][last] == wanted, times[order][last], np.nan)

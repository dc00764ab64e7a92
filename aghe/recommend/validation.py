"""The links that are kept back while fitting. The vectors choose their settings on them, and the ranker learns.

They depend on the training links alone, so the model that `evaluate` scores is the one that `recommend` would serve.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aghe.graph.histories import Histories
from aghe.recommend.interactions import Interactions, basket_counts, pair_keys

MAX_SHARE = 0.2
DATE_FOLDS = 3
BASKET_FOLDS = 4
ENOUGH_LISTS = 20_000
FEW_LINKS = 50_000
DATE_USERS = 50  # A date must have this many users on both sides,
DATE_USER_SHARE = 0.1  # and this share of those who have two baskets; or else twenty times as many.


@dataclass(frozen=True)
class Fold:
    """What was known at one moment, and the liked links of the main relation that came next."""

    known: Interactions
    answers: Histories


@dataclass(frozen=True)
class Validation:
    """`folds` (links,) numbers the kept-back links from 1, in order of time. It is 0 for the others."""

    interactions: Interactions
    folds: np.ndarray

    def before(self) -> Interactions:
        return self.interactions.where(self.folds == 0)

    def kept_back(self) -> Histories:
        return self.interactions.where(self.folds > 0).histories

    def __iter__(self) -> Iterator[Fold]:
        interactions = self.interactions
        for fold in range(1, int(self.folds.max(initial=0)) + 1):
            answers = interactions.links.where((self.folds == fold) & interactions.liked & interactions.main)
            yield Fold(interactions.where(self.folds < fold), answers)


def plan(interactions: Interactions, user_hashes: np.ndarray, item_hashes: np.ndarray) -> Validation:
    """Keep back the last days where dates leave enough users, or else each user's last baskets, or else random links.

    As a log grows, a link that was once trained on is not kept back later. So a ranker can be fitted after an update.

    Args:
        interactions: The links.
        user_hashes: (users,) uint64, random numbers that stay with each user.
        item_hashes: (items,) The same for the items.
    """
    links = interactions.links
    main = links.where(interactions.main & interactions.liked)
    if not has_order(main):
        return Validation(interactions, _random_pairs(interactions, user_hashes, item_hashes))
    assert links.times is not None
    if interactions.dated and date_suits(main, MAX_SHARE):
        folds = _dates(main).searchsorted(links.times, "right")
    else:
        folds = np.sum([links.times >= cuts[links.users] for cuts in _basket_cuts(main)], axis=0)
    return Validation(interactions, _with_siblings(interactions, np.asarray(folds, np.int8)))


def period_of(interactions: Interactions) -> float:
    """How long the log's latest fifteenth took, on average over the last three: the unit of time. 0 without dates."""
    times = interactions.histories.times
    if not interactions.dated or times is None:
        return 0.0
    return float(times.max() - np.quantile(times, 1 - MAX_SHARE)) / DATE_FOLDS or float(np.ptp(times)) / 15


def has_order(histories: Histories) -> bool:
    """Whether any user has two baskets."""
    return bool(histories.basket_ages.any())


def date_at(histories: Histories, share: float) -> float:
    """The moment from which on about this share of the links were made."""
    assert histories.times is not None
    return float(np.quantile(histories.times, 1 - share, method="higher"))


def date_suits(histories: Histories, share: float) -> bool:
    """Whether one date for everyone, with `share` of the links after it, leaves enough users on both sides."""
    returning = np.count_nonzero(basket_counts(histories) > 1)
    both = _on_both_sides(histories, date_at(histories, share))
    return both >= DATE_USERS and both >= min(DATE_USER_SHARE * returning, 20 * DATE_USERS)


def basket_times(histories: Histories, depths: np.ndarray) -> np.ndarray:
    """(users,) The time of each user's `depths[user]`-th last basket. It is infinite where the depth is 0."""
    assert histories.times is not None
    times = np.full(len(histories), np.inf)
    at_depth = histories.basket_ages + 1 == depths[histories.users]
    times[histories.users[at_depth]] = histories.times[at_depth]
    return times


def _on_both_sides(histories: Histories, date: float) -> int:
    assert histories.times is not None
    later = np.bincount(histories.users[histories.times >= date], minlength=len(histories))
    return int(np.count_nonzero((later > 0) & (later < histories.sizes)))


def _dates(main: Histories) -> np.ndarray:
    """Where each fold begins. A busy log needs only the last."""
    assert main.times is not None
    dates = np.linspace(date_at(main, MAX_SHARE), main.times.max(), DATE_FOLDS + 1)[:-1]
    return dates[-1:] if _on_both_sides(main, dates[-1]) >= ENOUGH_LISTS else np.unique(dates)


def _basket_cuts(main: Histories) -> list[np.ndarray]:
    """For each fold, when it begins for each user. As few baskets are kept back as give enough lists."""
    counts = basket_counts(main)
    limits = np.where(counts > 1, np.ceil(MAX_SHARE * counts), 0).astype(np.int64)
    depth = 1
    while depth < limits.max() and np.minimum(limits, depth).sum() < ENOUGH_LISTS:
        depth += 1
    depths = np.minimum(limits, depth)
    folds = min(depth, BASKET_FOLDS)
    return [basket_times(main, np.ceil(depths * left / folds).astype(np.int64)) for left in range(folds, 0, -1)]


def _random_pairs(interactions: Interactions, user_hashes: np.ndarray, item_hashes: np.ndarray) -> np.ndarray:
    links = interactions.links
    count = len(links.items)
    share = MAX_SHARE if count < FEW_LINKS else min(MAX_SHARE / 2, 10 * ENOUGH_LISTS / count)
    draws = (user_hashes[links.users] | 1) * (item_hashes[links.items] | 1) / 2.0**64
    return (draws < share).astype(np.int8)


def _with_siblings(interactions: Interactions, folds: np.ndarray) -> np.ndarray:
    """A view that led up to a first purchase is kept back with it, as in evaluation."""
    if interactions.main.all():
        return folds
    links = interactions.links
    pairs, of_link = np.unique(pair_keys(links.users, links.items), return_inverse=True)
    never = np.iinfo(np.int8).max
    first_main = np.full(len(pairs), never, np.int8)
    np.minimum.at(first_main, of_link[interactions.main], folds[interactions.main])
    first_main[first_main == never] = 0
    return np.maximum(folds, first_main[of_link])

"""The links that a recommender learns from. Their two ends are called users and items."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from aghe.graph.histories import Histories, spans, starts_of
from aghe.io.state import State

DAY = 86_400
BASKETS_FROM = 1.5  # Users fill baskets when this many links share a user and a time, on average.
REPEATING = 0.05  # Users come back for the same items when this share of their later links are repeats.


@dataclass(frozen=True)
class Interactions:
    """Every link between users and items, whether it was liked, merely seen, or disliked.

    Attributes:
        links: All of them, user by user and oldest first.
        liked: (links,) bool. Only these teach taste or count towards popularity.
        main: (links,) bool: of the relation that is predicted, as opposed to a weaker one such as views.
        dated: Whether times are on one clock for all users. Positions within a history are not.
        within_one_type: Whether users and items are the same nodes, as with friends.
    """

    links: Histories
    liked: np.ndarray
    main: np.ndarray
    dated: bool
    within_one_type: bool = False

    @classmethod
    def of_liked(cls, histories: Histories, dated: bool = False, within_one_type: bool = False) -> "Interactions":
        every = np.ones(len(histories.items), bool)
        return cls(histories, every, every, dated, within_one_type)

    def __len__(self) -> int:
        """The number of users."""
        return len(self.links)

    @cached_property
    def histories(self) -> Histories:
        """The liked links."""
        return self.links if self.liked.all() else self.links.where(self.liked)

    @cached_property
    def passed_over(self) -> Histories:
        """The links that were seen or disliked."""
        return self.links.where(~self.liked)

    @cached_property
    def latest(self) -> float:
        """The time of the last link, which stands for the present."""
        return 0.0 if self.links.times is None else float(self.links.times.max(initial=-np.inf))

    def take(self, users: np.ndarray) -> "Interactions":
        """The links of these users, in this order. A visitor, at -1, has none."""
        links = self.links
        sizes = np.where(users >= 0, links.starts[users + 1] - links.starts[users], 0)
        rows = spans(links.starts[users], sizes)
        times = None if links.times is None else links.times[rows]
        taken = Histories(starts_of(sizes), links.items[rows], links.weights[rows], times, links.item_count)
        return replace(self, links=taken, liked=self.liked[rows], main=self.main[rows])

    def where(self, kept: np.ndarray) -> "Interactions":
        """The same users with only the links that the mask `kept` (links,) marks."""
        return replace(self, links=self.links.where(kept), liked=self.liked[kept], main=self.main[kept])

    def followed_by(self, later: Histories, now: float, in_order: bool) -> "Interactions":
        """With the liked links `later` just after `now`: one after another if `in_order`, or else as one basket."""
        links = self.links
        users = np.concatenate([links.users, later.users])
        order = np.argsort(users, kind="stable")
        times = None
        if links.times is not None:
            steps = (np.arange(len(later.items)) - later.starts[later.users]) * in_order
            times = np.concatenate([links.times, now + 1 + steps])[order]
        items = np.concatenate([links.items, later.items])[order]
        weights = np.concatenate([links.weights, later.weights])[order]
        added = np.ones(len(later.items), bool)
        liked = np.concatenate([self.liked, added])[order]
        main = np.concatenate([self.main, added])[order]
        joined = Histories(links.starts + later.starts, items, weights, times, links.item_count)
        return replace(self, links=joined, liked=liked, main=main)

    def state(self) -> State:
        links = {part.name: getattr(self.links, part.name) for part in fields(self.links)}
        return links | {part.name: getattr(self, part.name) for part in fields(self) if part.name != "links"}

    @classmethod
    def restored(cls, state: State) -> "Interactions":
        links = Histories(*(state[part.name] for part in fields(Histories)))
        return cls(links, *(state[part.name] for part in fields(cls) if part.name != "links"))

    def repeat_share(self) -> float:
        """Of the liked links after each user's first visit, the share that are to an item from an earlier visit."""
        links = self.links.where(self.liked & self.main)
        if links.times is None or not len(links.items):
            return 0.0
        # A line entered twice, or a page loaded again, is not a return.
        pause = min(DAY / 2, np.ptp(links.times) / 100) if self.dated else 0
        is_later = links.times > links.times[links.starts[links.users]] + pause
        keys = pair_keys(links.users, links.items)
        order = np.argsort(keys, kind="stable")
        is_repeat = (np.diff(keys[order]) == 0) & (np.diff(links.times[order]) > pause)
        return float(is_repeat.sum() / max(1, is_later.sum()))

    def basket_size(self) -> float:
        """The mean number of liked links that share a user and a time. It is 1 where there are no times."""
        links = self.histories
        if links.times is None or not len(links.items):
            return 1.0
        return len(links.items) / float(links.baskets[-1] + 1)


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One int64 for each pair, which sorts by user and then by item."""
    return users.astype(np.int64) << 32 | items


def basket_counts(histories: Histories) -> np.ndarray:
    """(users,) How many baskets each history has."""
    counts = np.zeros(len(histories), np.int64)
    active = histories.sizes > 0
    counts[active] = histories.basket_ages[histories.starts[:-1][active]] + 1
    return counts


def on_one_clock(links: Histories) -> bool:
    """Whether times can be compared between users. They are taken for positions if most histories start at 0 or 1."""
    if links.times is None:
        return False
    firsts = links.times[links.starts[:-1][links.sizes > 0]]
    return bool(np.isin(firsts, (0, 1)).mean() <= 0.5)

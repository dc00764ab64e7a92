"""Fitting the rankers on the validation links. They are kept as the links change, unlike the statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from aghe.compute.runtime import Runtime
from aghe.compute.worker import spans
from aghe.graph.histories import Histories
from aghe.recommend.candidates import ItemPool, Query
from aghe.recommend.cold import ContentModel
from aghe.recommend.examples import ABSENT, Collector, Examples, examples_of
from aghe.recommend.interactions import BASKETS_FROM, REPEATING, Interactions
from aghe.recommend.learning import fit_ranker
from aghe.recommend.ranker import Ranker
from aghe.recommend.scorers import Shortlist
from aghe.recommend.shortlists import ANY, BASKET, COLD, NEW, NEWCOMER, Shortlists, cold_shortlist, prior_weights
from aghe.recommend.signals import VectorSignal
from aghe.recommend.statistics import Membership, Statistics, trending_shares
from aghe.recommend.users import Pairs, SeenPolicy, Users
from aghe.recommend.validation import Fold, Validation
from aghe.recommend.vectors import Vectors

USERS_AT_ONCE = 128
LISTS = {NEW: 24_000, ANY: 12_000, BASKET: 1500, NEWCOMER: 1500, COLD: 3000}  # At most so many are drawn.
IN_BASKET = 3  # A basket that is being filled has from one to this many items.
COLD_PARTS = 5  # One part of the items at a time loses its links.
COLD_ROUNDS = 3
SIGNIFICANT = 1.64  # In standard errors.


def fit_rankers(
    validation: Validation,
    vectors: Vectors,
    count: Callable[[Interactions], Statistics],
    content_tables: Mapping[str, sparse.csr_array],
    memberships: Mapping[str, Membership],
    seed: int,
    runtime: Runtime,
) -> dict[str, Ranker]:
    """A ranker for each kind of request that these links call for.

    Args:
        validation: The links, and those of them to predict.
        vectors: They must not have learned from the validation links, or the rankers would trust them too much.
        count: Counts the statistics of the links that were known before a fold.
        content_tables: Sparse (items, items), leading to items that are alike.
        memberships: The users' segments.
        seed: Draws the users and starts the networks.
        runtime: Its threads draw the lists.
    """
    interactions = validation.interactions
    is_wanted = {
        NEW: True,
        ANY: interactions.repeat_share() >= REPEATING,
        BASKET: interactions.basket_size() >= BASKETS_FROM,
        NEWCOMER: bool(memberships or vectors.user_features),
    }
    collectors = {kind: Collector() for kind in is_wanted if is_wanted[kind]}
    folds = [fold for fold in validation if len(fold.answers.items) and len(fold.known.histories.items)]
    signal = VectorSignal(vectors.items, vectors.temperature)
    rng = np.random.default_rng(seed)
    for fold in folds:
        statistics = count(fold.known)
        shortlists = Shortlists(statistics, content_tables, memberships, signal, vectors.index)
        pool = ItemPool(statistics.linked, trending_shares(fold.known, statistics.period))
        lists = _Lists(fold, vectors, shortlists, pool, seed)
        for kind, collector in collectors.items():
            is_asked = fold.answers.sizes > 0
            if kind in (NEW, ANY):
                is_asked &= fold.known.histories.sizes > 0
            asked = rng.permutation(np.flatnonzero(is_asked))[: LISTS[kind] // len(folds)]
            _collect(collector, partial(lists.draw, kind), asked, runtime)

    rankers = {}
    for kind, collector in collectors.items():
        examples = collector.examples()
        prior = prior_weights(kind, examples.names)
        if kind != NEWCOMER or _beats_best_sellers(examples, prior, seed):
            rankers[kind] = fit_ranker(examples, prior, seed)
    return rankers


def cold_rate(validation: Validation) -> float:
    """How often, in the validation links, one user took one item that had no links until then."""
    taken = offered = 0.0
    for fold in validation:
        is_cold = np.bincount(fold.known.histories.items, minlength=fold.answers.item_count) == 0
        asked = fold.answers.where(fold.known.histories.sizes[fold.answers.users] > 0)
        # One more item, half as popular as the average, stands for those that are yet to come.
        taken += np.count_nonzero(is_cold[asked.items]) + 0.5 * len(asked.items) / len(is_cold)
        offered += np.count_nonzero(asked.sizes) * (np.count_nonzero(is_cold) + 1)
    return taken / offered if offered else 1e-6


def fit_cold_ranker(
    histories: Histories,
    bases: Mapping[str, np.ndarray],
    content_tables: Mapping[str, sparse.csr_array],
    rate: float,
    seed: int,
    runtime: Runtime,
) -> Ranker:
    """The ranker for items without links, fitted on items whose links are hidden.

    Args:
        histories: The liked links.
        bases: From `content_bases`.
        content_tables: Sparse (items, items), leading to items that are alike.
        rate: From `cold_rate`. It sets how these items' chances stand to the others'.
        seed: Draws the hidden items and the users.
        runtime: Its threads draw the lists.
    """
    rng = np.random.default_rng(seed)
    parts = rng.permutation(histories.item_count) % COLD_PARTS
    is_linked = np.bincount(histories.items, minlength=histories.item_count) > 0
    collector = Collector()
    taken = offered = 0
    for part in range(COLD_ROUNDS):
        is_hidden = is_linked & (parts == part)
        known, answers = histories.where(~is_hidden[histories.items]), histories.where(is_hidden[histories.items])
        asked = rng.permutation(np.flatnonzero((known.sizes > 0) & (answers.sizes > 0)))[
            : LISTS[COLD] - collector.drawn
        ]
        if not len(asked):
            continue
        shortlist = cold_shortlist(ContentModel.of(bases, content_tables, known), content_tables, is_hidden, seed)
        pool = ItemPool(is_hidden, np.zeros(len(is_hidden)))
        _collect(collector, partial(_cold_lists, shortlist, pool, known, answers), asked, runtime)
        taken += answers.take(asked).matrix().nnz
        offered += len(asked) * pool.size
    examples = collector.examples()
    ranker = fit_ranker(examples, prior_weights(COLD, examples.names), seed, cautious=True)
    return ranker.shifted(np.log(rate * offered / taken)) if len(examples) else ranker


def _cold_lists(
    shortlist: Shortlist, pool: ItemPool, known: Histories, answers: Histories, rows: np.ndarray
) -> Examples:
    users = Users(Interactions.of_liked(known.take(rows)), rows, np.zeros((len(rows), 0)), 0.0)
    return examples_of(shortlist, Query(users, users.pairs, pool), answers.take(rows))


def _collect(collector: Collector, draw: Callable[[np.ndarray], Examples], users: np.ndarray, runtime: Runtime) -> None:
    batches = [users[span] for span in spans(len(users), USERS_AT_ONCE)]
    for batch, examples in zip(batches, runtime.map(draw, batches), strict=True):
        collector.add(examples, len(batch))


@dataclass(frozen=True)
class _Lists:
    """Asks each kind of request as it would have been asked just before a fold."""

    fold: Fold
    vectors: Vectors
    shortlists: Shortlists
    pool: ItemPool
    seed: int

    def draw(self, kind: str, rows: np.ndarray) -> Examples:
        known, answers = self.fold.known.take(rows), self.fold.answers.take(rows)
        now = self.fold.known.latest
        own_too = kind in (ANY, BASKET)
        if kind == NEWCOMER:
            users = self.vectors.users(known.where(np.zeros(len(known.liked), bool)), rows, now)
            # Their segments' favourites include what these users had, so that must stay out of their lists.
            excluded = Pairs.of(known.links)
        elif kind == BASKET:
            users, answers = self._with_open_baskets(known, answers, rows)
            excluded = users.excluded(SeenPolicy.ALLOW_LIKED if own_too else SeenPolicy.EXCLUDE)
        else:
            users = self.vectors.users(known, rows, now)
            excluded = users.excluded(SeenPolicy.ALLOW_LIKED if own_too else SeenPolicy.EXCLUDE)
        return examples_of(self.shortlists.of(kind, own_too), Query(users, excluded, self.pool), answers)

    def _with_open_baskets(self, known: Interactions, answers: Histories, rows: np.ndarray) -> tuple[Users, Histories]:
        """Users who have begun their last basket, half of them as visitors; and the rest of that basket."""
        rng = np.random.default_rng([self.seed, rows[0]])
        last = answers.where(answers.basket_ages == 0)
        places = np.empty(len(last.items), np.int64)
        places[np.lexsort([rng.random(len(places)), last.users])] = np.arange(len(places)) - last.starts[last.users]
        is_begun = places < rng.integers(1, IN_BASKET + 1, len(last))[last.users]
        is_visitor = rng.random(len(known)) < 0.5
        now = self.fold.known.latest
        begun = known.where(~is_visitor[known.links.users]).followed_by(last.where(is_begun), now, in_order=False)
        return self.vectors.users(begun, np.where(is_visitor, -1, rows), now, open_basket=True), last.where(~is_begun)


def _beats_best_sellers(examples: Examples, prior: Mapping[str, float], seed: int) -> bool:
    """Whether a ranker that is fitted on one half of the lists does clearly better on the other than what sells."""
    if len(examples) < 10:
        return False
    gains = []
    trending = examples.names.index("trending" if "trending" in examples.names else "popular")
    for half in (0, 1):
        ranker = fit_ranker(examples.take(slice(half, None, 2)), prior, seed)
        other = examples.take(slice(1 - half, None, 2))
        plain = np.where(other.present, other.features[..., trending], ABSENT)
        gains.append(other.discounted_gains(other.scores(ranker)) - other.discounted_gains(plain))
    gain = np.concatenate(gains)
    return bool(gain.mean() > SIGNIFICANT * gain.std() / np.sqrt(len(gain)))

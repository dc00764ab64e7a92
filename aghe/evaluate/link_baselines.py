"""The plain recommenders that ours is always shown beside. Each scores every item."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from aghe.compute.linalg import sample_rows
from aghe.compute.memory import check_memory
from aghe.encode.words import Tfidf
from aghe.evaluate.ranking_metrics import list_metrics
from aghe.graph.histories import Histories
from aghe.recommend.ease import Ease
from aghe.recommend.embedding import TrainingData
from aghe.recommend.neighbours import shared_users
from aghe.recommend.validation import Fold, period_of

EASE_PENALTIES = (10, 30, 100, 300, 1000, 3000)
HALF_LIVES = {"all": np.inf, "last": 2, "recent": 8, "lately": 32}  # In baskets, counted back from a user's latest.
TUNING_USERS = 1000
TUNING_SCORES = 2e7

Baseline = Callable[[Histories], np.ndarray]  # From some users' histories to (users, items) scores.
EaseChoices = dict[str, tuple[float, str]]  # By the model's name: its penalty, and the name of its half-life.


def baselines(data: TrainingData, ease_choices: EaseChoices, repeats: bool) -> Iterator[tuple[str, Baseline]]:
    """Each is made when its turn comes, as EASE is large. With `repeats`, buying again is one of them."""
    histories = data.interactions.histories
    matrix = _fading(histories, "all")
    popularity = matrix.sum(axis=0)
    yield "popularity", partial(_for_everyone, popularity)
    # Popularity only breaks ties here.
    ties = popularity / (popularity.max() + 1)
    period = period_of(data.interactions)
    if period and histories.times is not None:
        recent = _fading(histories.where(histories.times > data.interactions.latest - period), "all")
        yield "recent best-sellers", partial(_for_everyone, recent.sum(axis=0) + ties)
    if repeats:
        yield "buy again", lambda own: own.matrix(np.ones(len(own.items))).toarray() + ties
    neighbours = shared_users(histories, data.source.recipe.seed, data.source.runtime)
    yield "item-kNN", lambda own: (_fading(own, "all") @ neighbours).toarray()
    for name, (penalty, half_life) in ease_choices.items():
        yield name, _EaseBaseline(Ease(matrix, penalty), half_life)
    documents = data.graph.nodes[data.target.items].words()
    if any(documents):
        words = Tfidf.fit(documents).transform(documents)
        yield "TF-IDF profile", lambda own: (words @ (_fading(own, "all") @ words).T).T.toarray()


def tune_ease(data: TrainingData, limit: int, repeats: bool) -> EaseChoices:
    """EASE's best settings on the last validation fold, by NDCG@10. Empty if users and items both exceed `limit`."""
    histories = data.interactions.histories
    side = min(int(np.count_nonzero(histories.sizes)), len(np.unique(histories.items)))
    if side > limit:
        return {}
    check_memory("EASE", 12 * side**2, "Lower recommend.ease_limit.")
    half_lives = ["all"] if histories.times is None else list(HALF_LIVES)
    folds = [fold for fold in data.validation if len(fold.known.histories.items)]
    merits = _merits(folds[-1], half_lives, repeats, data.source.recipe.seed) if folds else {}
    choices = {"EASE": max((key for key in merits if key[1] == "all"), key=merits.__getitem__, default=(300, "all"))}
    if histories.times is not None:
        fading = (key for key in merits if key[1] != "all")
        choices["EASE with recency"] = max(fading, key=merits.__getitem__, default=(300, "recent"))
    return choices


def _merits(fold: Fold, half_lives: list[str], repeats: bool, seed: int) -> dict[tuple[float, str], float]:
    known = fold.known.histories
    users = np.flatnonzero((known.sizes > 0) & (fold.answers.sizes > 0))
    if not len(users):
        return {}
    users = users[sample_rows(len(users), seed, min(TUNING_USERS, int(TUNING_SCORES / known.item_count) + 1))]
    own, answers = known.take(users), fold.answers.take(users).matrix()
    wanted = np.split(answers.indices, answers.indptr[1:-1])
    count = min(10, known.item_count)
    merits = {}
    for penalty in EASE_PENALTIES:
        model = Ease(_fading(known, "all"), penalty)
        for half_life in half_lives:
            scores = model.scores(_fading(own, half_life))
            if not repeats:
                scores[own.users, own.items] = -np.inf
            best = np.argpartition(scores, -count, axis=1)[:, -count:]
            lists = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1), axis=1)
            merits[float(penalty), half_life] = sum(
                list_metrics(*pair, count)[0] for pair in zip(lists, wanted, strict=True)
            )
    return merits


@dataclass(frozen=True)
class _EaseBaseline:
    model: Ease
    half_life: str

    def __call__(self, histories: Histories) -> np.ndarray:
        return self.model.scores(_fading(histories, self.half_life))


def _for_everyone(scores: np.ndarray, histories: Histories) -> np.ndarray:
    return np.tile(scores, (len(histories), 1))


def _fading(histories: Histories, half_life: str) -> sparse.csr_array:
    """(users, items) At most 1 for a pair, and less the longer ago it was."""
    matrix = histories.matrix(0.5 ** (histories.basket_ages / HALF_LIVES[half_life]))
    matrix.data = np.minimum(matrix.data, 1)
    return matrix

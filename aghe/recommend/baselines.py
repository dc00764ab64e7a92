"""The plain recommenders that ours is always shown beside, and choosing among their settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aghe.compute.linalg import sample_rows
from aghe.graph.graph import Graph
from aghe.recommend.content import tfidf
from aghe.recommend.links import HALF_LIVES, Links, Target
from aghe.recommend.metrics import Ranker, measure
from aghe.recommend.model import hide
from aghe.recommend.signals import EVERYONE, Signal
from aghe.recommend.splits import HeldOut

EASE_PENALTIES = (10, 30, 100, 300, 1000, 3000)
TUNING_USERS = 1000


@dataclass(frozen=True)
class Exam:
    """Held-out links, and the training links that their users are known by."""

    links: Links
    held: HeldOut
    within_one_type: bool

    @cached_property
    def answers(self) -> sparse.csr_array:
        answers = self.held.answers > self.links.seen
        answers = (
            sparse.csr_array(sparse.triu(answers, 1) + sparse.tril(answers, -1)) if self.within_one_type else answers
        )
        return answers.tocsr()

    def users(self, limit: int, seed: int) -> np.ndarray:
        """Those with both a history and an answer."""
        users = np.flatnonzero((np.diff(self.answers.indptr) > 0) & (np.diff(self.links.starts) > 0))
        return users[sample_rows(len(users), seed, limit)]

    def measure(self, ranker: Ranker, users: np.ndarray, k: int) -> tuple[np.ndarray, int]:
        def allowed(batch: np.ndarray) -> np.ndarray:
            own = batch if self.within_one_type else None
            return hide(np.array(ranker(batch)), self.links.seen[batch], own, self.held.candidates)

        return measure(allowed, users, self.answers, k)


def ranker_of(signal: Signal, history: str, links: Links) -> Ranker:
    return lambda users: signal.scores(history, links, users)


def tune_ease(exam: Exam, seed: int) -> dict[str, tuple[float, str]]:
    """The best penalty for EASE, and the best penalty and half-life for EASE with recency, by NDCG@10."""
    from aghe.recommend.collaborative import ease

    links, users = exam.links, exam.users(TUNING_USERS, seed)
    kinds = ["all", *(HALF_LIVES if links.time is not None else [])]
    merits: dict[tuple[float, str], float] = {}
    for penalty in EASE_PENALTIES if len(users) else ():
        signal = Signal("ease", kinds, ease(links, penalty))
        merits |= {
            (penalty, kind): exam.measure(ranker_of(signal, kind, links), users, 10)[0][:, 0].mean() for kind in kinds
        }
    chosen = {"EASE": max((key for key in merits if key[1] == "all"), key=merits.__getitem__, default=(300, "all"))}
    if links.time is not None:
        chosen["EASE with recency"] = max(
            (key for key in merits if key[1] != "all"), key=merits.__getitem__, default=(300, "recent")
        )
    return dict(chosen)


def baselines(
    graph: Graph,
    target: Target,
    links: Links,
    signals: Mapping[str, Signal],
    ease_choices: Mapping[str, tuple[float, str]],
) -> Iterator[tuple[str, Ranker]]:
    from aghe.recommend.collaborative import ease

    yield "popularity", ranker_of(signals["popular"], EVERYONE, links)
    yield "item-kNN", ranker_of(signals["neighbours"], "all", links)
    for name, (penalty, history) in ease_choices.items():
        yield name, ranker_of(Signal(name, [history], ease(links, penalty)), history, links)
    if (matrix := tfidf(graph.nodes[target.items].words())) is not None:
        yield "TF-IDF profile", ranker_of(Signal("tfidf", ["all"], [matrix, matrix.T.tocsr()]), "all", links)

"""`aghe evaluate`: from its options to the task that they ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from aghe.choices import Names, choices, listed
from aghe.classify.experiment import Method, labelled_types
from aghe.classify.folds import CrossValidation, FoldProtocol, GivenSplit, HoldOut, OwnFolds
from aghe.classify.registry import CLASSIFIERS
from aghe.compose.composition import canonical
from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError, check_choice
from aghe.evaluate.clustering import evaluate_clusters
from aghe.evaluate.labels import evaluate_labels
from aghe.io.tables.dates import parse_dates
from aghe.results import Scores

DEFAULT_CV = "5x10"
MAX_SEEDS = 100
OPTIONS = {
    "classify": ("composition", "classifier", "cv", "holdout", "split", "seeds", "tune", "ablate"),
    "link": ("relation", "split", "holdout", "date", "k"),
    "cluster": ("composition", "k"),
}


@dataclass(frozen=True)
class Evaluation:
    """What to score. `Project.evaluate` explains each field."""

    task: str = "classify"
    seed: int | None = None
    composition: Names = None
    classifier: Any = None
    cv: Any = None
    holdout: float | None = None
    split: str | None = None
    seeds: int | Sequence[int] | None = None
    tune: bool = False
    ablate: bool = False
    relation: str | None = None
    date: str | None = None
    k: int | None = None

    def __post_init__(self) -> None:
        check_choice("task", self.task, OPTIONS)
        allowed = OPTIONS[self.task]
        for field in fields(self):
            is_given = getattr(self, field.name) is not field.default
            if is_given and field.name not in ("task", "seed", *allowed):
                raise AgheError(
                    f"--{field.name} does not apply to --task {self.task}, which takes: {', '.join(allowed)}."
                )


def evaluate(source: EmbeddedGraph, asked: Evaluation) -> Scores:
    tasks: dict[str, Callable[[EmbeddedGraph, Evaluation, int], Scores]]
    tasks = {"classify": _labels, "link": _links, "cluster": _clusters}
    return tasks[asked.task](source, asked, fold_seed(source, asked.seed))


def all_evaluations(
    source: EmbeddedGraph, compositions: list[str], classifiers: list[str], cv: str | None
) -> list[Evaluation]:
    """What `aghe run` tries. A graph that was imported with a split of its own is scored on that."""
    is_imported = source.recipe.graph is not None
    has_split = is_imported and any(nodes.given_split is not None for nodes in source.graph.nodes.values())
    split = "given" if has_split and cv is None else None
    evaluations = [
        Evaluation("classify", composition=compositions, classifier=classifiers, cv=cv, split=split),
        Evaluation("cluster", composition=compositions[0]),
    ]
    if source.recipe.recommend.weighted_relations():
        evaluations.append(Evaluation("link"))
    return evaluations


def fold_seed(source: EmbeddedGraph, seed: int | None) -> int:
    """`seed`, checked; by default the recipe's."""
    if seed is not None and not 0 <= seed < 2**32:
        raise AgheError(f"A seed must be from 0 to 2^32 - 1, not {seed}.")
    return source.recipe.seed if seed is None else seed


def _labels(source: EmbeddedGraph, asked: Evaluation, seed: int) -> Scores:
    protocols = _protocols(source, asked)
    classifiers = choices("classifier", asked.classifier, CLASSIFIERS)
    if asked.tune and not all(isinstance(name, str) for name in classifiers):
        raise AgheError("tune knows only aghe's own classifiers. Wrap yours in scikit-learn's GridSearchCV.")
    compositions = _compositions(source, asked)
    methods = [
        Method(source, classifier, composition, asked.tune)
        for composition in compositions
        for classifier in classifiers
        if classifier != "sehgnn" or composition == compositions[0]  # It reads none, so once is enough.
    ]
    return evaluate_labels(source, methods, protocols, seed, _seeds(source, asked.seeds), asked.ablate)


def _compositions(source: EmbeddedGraph, asked: Evaluation) -> list[str]:
    return list(dict.fromkeys(map(canonical, listed(asked.composition) or [source.default_composition])))


def _seeds(source: EmbeddedGraph, seeds: int | Sequence[int] | None) -> list[int]:
    if not isinstance(seeds, int):
        return [fold_seed(source, seed) for seed in (() if seeds is None else seeds)]
    if not 1 <= seeds <= MAX_SEEDS:
        raise AgheError(f"--seeds takes a count from 1 to {MAX_SEEDS}, or a list such as 1,2,3; not {seeds}.")
    return list(range(source.recipe.seed, source.recipe.seed + seeds))


def _protocols(source: EmbeddedGraph, asked: Evaluation) -> list[FoldProtocol]:
    protocols: list[FoldProtocol] = []
    if asked.holdout is not None:
        protocols.append(HoldOut(asked.holdout))
    if asked.split is not None:
        check_choice("split for labels", asked.split, ["given"])
        settings = source.recipe.evaluate
        protocols.append(GivenSplit(tuple(settings.given_seeds), settings.validation))
    if isinstance(asked.cv, str | int):
        protocols.append(CrossValidation.parse(str(asked.cv)))
    elif asked.cv is not None:
        protocols.append(_own_folds(source, asked.cv))
    return protocols or [CrossValidation.parse(DEFAULT_CV)]


def _own_folds(source: EmbeddedGraph, cv: Any) -> OwnFolds:
    """From a scikit-learn splitter, or from pairs of training and test rows."""
    if hasattr(cv, "split"):
        nodes = source.graph.nodes[labelled_types(source)[0]]
        assert nodes.labels
        rows = np.flatnonzero(nodes.labels.known)
        groups = nodes.items()[rows] if "Group" in type(cv).__name__ else None
        cv = [(rows[train], rows[test]) for train, test in cv.split(rows, nodes.labels.values[rows], groups)]
    return OwnFolds([(np.asarray(train), np.asarray(test)) for train, test in cv])


def _links(source: EmbeddedGraph, asked: Evaluation, seed: int) -> Scores:
    from aghe.evaluate.links import evaluate_links
    from aghe.recommend.loading import predicting
    from aghe.recommend.splits import SHARE, LinkSplit, default_kind
    from aghe.recommend.target import Target
    from aghe.search.ranking import checked_k

    source = predicting(source, asked.relation)
    target = Target.of(source.graph.schema, source.recipe.recommend)
    moment = None
    kind = asked.split
    if asked.date is not None:
        kind = "date"
        moment = float(parse_dates([asked.date], day_first=False)[0]) if asked.date[:4].isdigit() else np.nan
        if np.isnan(moment) or asked.split not in (None, "date"):
            raise AgheError(f'--date takes a date such as 2024-01-31, for --split date; not "{asked.date}".')
    if kind == "last" and asked.holdout is not None:
        raise AgheError("--holdout does not apply to --split last, which holds out one basket of each user.")
    share = SHARE if asked.holdout is None else asked.holdout
    split = LinkSplit(kind or "random", share, seed, moment)
    if kind is None:
        split = replace(split, kind=default_kind(source.graph, target, share))
    return evaluate_links(source, split, checked_k(10 if asked.k is None else asked.k))


def _clusters(source: EmbeddedGraph, asked: Evaluation, seed: int) -> Scores:
    embeddings = [source.embedding(name) for name in _compositions(source, asked)]
    return evaluate_clusters(source, embeddings, asked.k, seed)

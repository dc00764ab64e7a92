"""`aghe evaluate`: from its options to the task that they ask for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from aghe.classify.folds import CrossValidation, FoldProtocol, GivenSplit, HoldOut, OwnFolds
from aghe.classify.registry import CLASSIFIERS
from aghe.errors import AgheError, check_choice
from aghe.io.tables.dates import parse_dates
from aghe.pipeline.classification import evaluate_labels
from aghe.pipeline.clustering import evaluate_clusters
from aghe.pipeline.context import Context, choices
from aghe.pipeline.job import Job
from aghe.pipeline.scorebook import save_scores
from aghe.pipeline.trials import Contender, labelled_types

DEFAULT_CV = "5x10"
OPTIONS = {
    "classify": ("composition", "classifier", "cv", "holdout", "split", "seeds", "tune", "ablate"),
    "link": ("relation", "split", "holdout", "date", "k"),
    "cluster": ("composition", "k"),
}

Report = dict[str, list[Any]]


def evaluate(context: Context, task: str, seed: int | None, options: Mapping[str, Any]) -> Report:
    check_choice("task", task, OPTIONS)
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if stray := [name for name in given if name not in OPTIONS[task]]:
        raise AgheError(f"--{stray[0]} does not apply to --task {task}, which takes: {', '.join(OPTIONS[task])}.")
    with context.working() as job:
        tasks: dict[str, Callable[..., Report]] = {"classify": _labels, "link": _links, "cluster": _clusters}
        report = tasks[task](context, job, fold_seed(job, seed), **given)
        return report | {"files": list(map(str, save_scores(job, report)))}


def evaluate_all(
    context: Context, compositions: list[str], classifiers: list[str], cv: str | None, skipped: list[str]
) -> Report:
    """Each task that the data allows. The reason for skipping another is added to `skipped`."""
    job = context.job()
    given_split = (
        job.recipe.graph is not None and cv is None and any(n.given_split is not None for n in job.graph.nodes.values())
    )
    tasks: dict[str, dict[str, Any]] = {
        "classify": {
            "composition": compositions,
            "classifier": classifiers,
            "cv": cv,
            "split": "given" if given_split else None,
        },
        "cluster": {"composition": compositions[0]},
    }
    if job.recipe.recommend.weighted_relations():
        tasks["link"] = {}
    report: Report = {"results": []}
    for task, options in tasks.items():
        try:
            for section, rows in evaluate(context, task, None, options).items():
                report[section] = rows if section == "files" else [*report.get(section, []), *rows]
        except AgheError as error:
            skipped.append(f"Skipped evaluate --task {task}. {error}")
    return report


def fold_seed(job: Job, seed: int | None) -> int:
    if seed is not None and not 0 <= seed < 2**32:
        raise AgheError(f"A seed must be from 0 to 2^32 - 1, not {seed}.")
    return job.recipe.seed if seed is None else seed


def protocols(job: Job, cv: Any, holdout: float | None, split: str | None) -> list[FoldProtocol]:
    found: list[FoldProtocol] = [] if holdout is None else [HoldOut(holdout)]
    if split is not None:
        check_choice("split for labels", split, ["given"])
        found.append(GivenSplit(tuple(job.recipe.evaluate.given_seeds), job.recipe.evaluate.validation))
    if cv is None:
        return found or [CrossValidation.parse(DEFAULT_CV)]
    if isinstance(cv, str | int):
        return [*found, CrossValidation.parse(str(cv))]
    if hasattr(cv, "split"):
        nodes = job.graph.nodes[labelled_types(job)[0]]
        assert nodes.labels
        rows = np.flatnonzero(nodes.labels.known)
        groups = nodes.items()[rows] if "Group" in type(cv).__name__ else None
        cv = [(rows[train], rows[test]) for train, test in cv.split(rows, nodes.labels.values[rows], groups)]
    return [*found, OwnFolds([(np.asarray(train), np.asarray(test)) for train, test in cv])]


def _labels(
    context: Context,
    job: Job,
    seed: int,
    composition: Any = None,
    classifier: Any = None,
    seeds: int | Sequence[int] = (),
    tune: bool = False,
    ablate: bool = False,
    **folds: Any,
) -> Report:
    chosen = protocols(job, folds.get("cv"), folds.get("holdout"), folds.get("split"))
    classifiers, compositions = choices("classifier", classifier, CLASSIFIERS), context.compositions(composition)
    if tune and not all(isinstance(name, str) for name in classifiers):
        raise AgheError("tune knows only aghe's own classifiers. Wrap yours in scikit-learn's GridSearchCV.")
    if isinstance(seeds, int) and not 1 <= seeds <= 100:
        raise AgheError(f"--seeds takes a count from 1 to 100, or a list such as 1,2,3; not {seeds}.")
    seeds = (
        range(job.recipe.seed, job.recipe.seed + seeds)
        if isinstance(seeds, int)
        else [fold_seed(job, one) for one in seeds]
    )
    contenders = [
        Contender(job, name, vectors, context.dim(vectors), tune)
        for vectors in compositions
        for name in classifiers
        if name != "sehgnn" or vectors == compositions[0]
    ]
    report = evaluate_labels(job, contenders, chosen, seed, list(seeds), ablate)
    if classifiers != ["sehgnn"] and not seeds:
        context.embeddings(job, compositions)
    return report


def _links(
    _: Context,
    job: Job,
    seed: int,
    relation: str | None = None,
    split: str | None = None,
    holdout: float = 0.2,
    date: str | None = None,
    k: int = 10,
) -> Report:
    from aghe.pipeline.links import default_split, evaluate_links
    from aghe.pipeline.serving import checked_k
    from aghe.recommend.links import Target
    from aghe.recommend.splits import LinkSplit

    target, moment = Target.of(job.graph.schema, job.recipe.recommend, relation), None
    if date is not None:
        moment = float(parse_dates([date], day_first=False)[0]) if date[:4].isdigit() else np.nan
        if np.isnan(moment) or split not in (None, "date"):
            raise AgheError(f'--date takes a date such as 2024-01-31, for --split date; not "{date}".')
    kind = "date" if date else split or default_split(job, target)
    return evaluate_links(job, target, LinkSplit(kind, holdout, seed, moment), checked_k(k))


def _clusters(context: Context, job: Job, seed: int, composition: Any = None, k: int | None = None) -> Report:
    return evaluate_clusters(job, context.embeddings(job, composition), k, seed)

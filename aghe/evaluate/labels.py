"""`evaluate --task classify`: scores, paired comparisons and ablations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from aghe.classify.experiment import Experiment, Method, labelled_types, load_predictions
from aghe.classify.folds import CrossValidation, FoldProtocol
from aghe.compose.embedded import EmbeddedGraph
from aghe.errors import AgheError, some
from aghe.evaluate.scores import score
from aghe.evaluate.statistics import Sample, paired_tests
from aghe.evaluate.titles import title_of
from aghe.io.result import Stage
from aghe.results import Row, Scores

SCORES = Stage("scores")
SCALINGS = {"none": "blocks not scaled", "variance": "blocks scaled, rows not", "unit": "rows of length 1"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Scored:
    row: Row
    sample: Sample  # Its Micro-F1 by fold or by node, for paired tests.

    @property
    def title(self) -> str:
        return title_of(self.row)


def evaluate_labels(
    source: EmbeddedGraph,
    methods: Sequence[Method],
    protocols: Sequence[FoldProtocol],
    seed: int,
    seeds: Sequence[int],
    ablate: bool,
) -> Scores:
    """Score each of the `methods` under each of the `protocols`, for every labelled type.

    Args:
        seed: Draws the folds.
        seeds: If any, everything else is done once for each, on those same folds.
        ablate: Whether to score each method again without each modality and relation.
    """
    scores = Scores(results=[], baselines=[], comparisons=[], ablations=[])
    for node_type in labelled_types(source):
        for protocol in protocols:
            experiment = Experiment(source, node_type, protocol, seed)
            about: Row = {"task": "classify", "node_type": node_type, "protocol": str(protocol), "seed": seed}
            scores["baselines"].append(about | _score(experiment, Method(source, "majority"), []).row)
            _note_rare_classes(experiment)
            scored = [_score(experiment, method, seeds) for method in methods]
            scores["results"] += [about | one.row for one in scored]
            scores["comparisons"] += [about | row for row in _comparisons(scored)]
            if ablate:
                for method, whole in zip(methods, scored, strict=True):
                    scores["ablations"] += [about | row for row in _ablations(experiment, method, whole, seeds)]
    return scores


def _score(experiment: Experiment, method: Method, seeds: Sequence[int]) -> _Scored:
    seeded = [replace(method, source=method.source.with_settings(seed=seed)) for seed in seeds]
    runs = [experiment.run(one) for one in seeded or [method]]

    def compute(folder: Path) -> Row:
        scores, sample = score([load_predictions(run) for run in runs], experiment.labels, experiment.folds)
        np.save(folder / "sample.npy", sample.values)
        return {"scores": scores, "overlap": sample.overlap}

    result = experiment.source.cached(SCORES, [experiment.inputs(), [run.key for run in runs]], compute)
    settings = {"tune": method.tune, "seeds": list(seeds), "setting": "transductive"}
    row = {**method.name, **settings, **runs[0].info, **result.info["scores"]}
    return _Scored(row, Sample(np.load(result.folder / "sample.npy"), result.info["overlap"]))


def _comparisons(scored: Sequence[_Scored]) -> list[Row]:
    """Each method against each that scored lower."""
    pairs = list(combinations(sorted(scored, key=lambda one: -one.row["micro_f1"]), 2))
    tests = paired_tests([better.sample - worse.sample for better, worse in pairs])
    return [{"a": better.title, "b": worse.title, **test} for (better, worse), test in zip(pairs, tests, strict=True)]


def _ablations(experiment: Experiment, method: Method, whole: _Scored, seeds: Sequence[int]) -> list[Row]:
    """`difference` is the variant's score less the whole's, so what helps shows as a loss."""
    variants: dict[str, _Scored] = {}
    for change, source in _variants(method):
        log.info("Ablation: %s", change)
        try:
            variants[change] = _score(experiment, replace(method, source=source), seeds)
        except AgheError as error:
            log.warning("Skipped, as %s", error)
    tests = paired_tests([variant.sample - whole.sample for variant in variants.values()])
    return [
        {"of": whole.title, "change": change, "micro_f1": one.row["micro_f1"], "macro_f1": one.row["macro_f1"], **test}
        for (change, one), test in zip(variants.items(), tests, strict=True)
    ]


def _variants(method: Method) -> Iterator[tuple[str, EmbeddedGraph]]:
    source = method.source
    for modality in source.modalities():
        yield f"without {modality}", source.without_content([modality])
    for relation in source.outline.edges:
        yield f"without the relation {relation}", source.without_relation(relation)
    if method.classifier != "sehgnn":
        own_scaling = source.recipe.scaling_of(str(method.composition).split("+"))
        for scaling, change in SCALINGS.items():
            if scaling != own_scaling:
                yield change, source.with_settings(scaling=scaling)


def _note_rare_classes(experiment: Experiment) -> None:
    folds = experiment.protocol.folds if isinstance(experiment.protocol, CrossValidation) else 2
    classes = experiment.source.outline.nodes[experiment.node_type].classes or {}
    if rare := [f"{name} ({count})" for name, count in classes.items() if count < folds]:
        log.warning(
            "%s has classes with fewer than %d nodes: %s. They stay in, and pull Macro-F1 down; "
            "the label's classes = [...] can leave them out.",
            experiment.node_type,
            folds,
            some(rare, 5),
        )

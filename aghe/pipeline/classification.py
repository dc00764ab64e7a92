"""`evaluate --task classify`: scores, paired comparisons and ablations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from aghe.classify.folds import CrossValidation, FoldProtocol
from aghe.errors import AgheError, some
from aghe.evaluate.scores import score
from aghe.evaluate.statistics import Sample, paired_tests
from aghe.pipeline.job import Job
from aghe.pipeline.trials import Contender, Trial, labelled_types, load_predictions

log = logging.getLogger(__name__)

Row = dict[str, Any]


def evaluate_labels(
    job: Job,
    contenders: Sequence[Contender],
    protocols: Sequence[FoldProtocol],
    seed: int,
    seeds: Sequence[int],
    ablate: bool,
) -> dict[str, list[Row]]:
    """`seed` draws the folds. With `seeds`, everything else is done once for each, on those same folds."""
    report: dict[str, list[Row]] = {"results": [], "baselines": [], "comparisons": [], "ablations": []}
    for node_type in labelled_types(job):
        for protocol in protocols:
            trial = Trial(job, node_type, protocol, seed)
            about = {"task": "classify", "node_type": node_type, "protocol": str(protocol), "seed": seed}
            report["baselines"].append(about | _scored(trial, Contender(job, "majority"), [])[0])
            _note_rare_classes(trial)
            scored = [_scored(trial, contender, seeds) for contender in contenders]
            report["results"] += [about | row for row, _ in scored]

            pairs = list(combinations(sorted(scored, key=lambda found: -found[0]["micro_f1"]), 2))
            tests = paired_tests([better[1] - worse[1] for better, worse in pairs])
            names = [{"a": _title(better[0]), "b": _title(worse[0])} for better, worse in pairs]
            report["comparisons"] += [about | name | test for name, test in zip(names, tests, strict=True)]
            for contender, (row, sample) in zip(contenders, scored, strict=True) if ablate else ():
                report["ablations"] += [
                    about | {"of": _title(row)} | found for found in _ablations(trial, contender, sample, seeds)
                ]
    return report


def _scored(trial: Trial, contender: Contender, seeds: Sequence[int]) -> tuple[Row, Sample]:
    runs = [trial.result(replace(contender, job=contender.job.set(seed=seed))) for seed in seeds] or [
        trial.result(contender)
    ]

    def compute(folder: Path) -> Row:
        scores, sample = score(list(map(load_predictions, runs)), trial.labels, trial.folds)
        np.save(folder / "sample.npy", sample.values)
        return scores | {"overlap": sample.overlap}

    result = trial.job.workspace.result(trial.key("scores", [run.key for run in runs]), compute)
    row: Row = (
        contender.name
        | {"tune": contender.tune, "seeds": list(seeds), "setting": "transductive"}
        | runs[0].info
        | result.info
    )
    return row, Sample(np.load(result.folder / "sample.npy"), row.pop("overlap"))


def _title(row: Row) -> str:
    return f"{row['composition']} with {row['classifier']}"


def _ablations(trial: Trial, contender: Contender, whole: Sample, seeds: Sequence[int]) -> list[Row]:
    """`difference` is the variant's score less the whole's, so what helps shows as a loss."""
    found = []
    for change, job in _variants(contender):
        log.info("Ablation: %s", change)
        try:
            row, sample = _scored(trial, replace(contender, job=job), seeds)
        except AgheError as error:
            log.warning("Skipped, as %s", error)
            continue
        found.append(({"change": change, "micro_f1": row["micro_f1"], "macro_f1": row["macro_f1"]}, sample - whole))
    return [row | test for (row, _), test in zip(found, paired_tests([change for _, change in found]), strict=True)]


def _variants(contender: Contender) -> Iterator[tuple[str, Job]]:
    job = contender.job
    for modality in job.modalities():
        yield f"without {modality}", job.without_modality(modality)
    for relation in job.outline["edges"]:
        yield f"without the relation {relation}", job.without_relation(relation)
    for scaling, change in (
        ("none", "blocks not scaled"),
        ("variance", "blocks scaled, rows not"),
        ("unit", "rows of length 1"),
    ):
        if contender.classifier != "sehgnn" and scaling != job.recipe.scaling_of(str(contender.composition).split("+")):
            yield change, job.set(scaling=scaling)


def _note_rare_classes(trial: Trial) -> None:
    folds = trial.protocol.folds if isinstance(trial.protocol, CrossValidation) else 2
    classes = trial.job.outline["nodes"][trial.node_type]["classes"]
    if rare := [f"{name} ({count})" for name, count in classes.items() if count < folds]:
        log.warning(
            "%s has classes with fewer than %d nodes: %s. They stay in, and pull Macro-F1 down; "
            "the label's classes = [...] can leave them out.", trial.node_type, folds, some(rare, 5),
        )  # fmt: skip

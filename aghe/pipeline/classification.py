"""Stage 4 in the workspace: scores over folds, and a predicted label for every node."""

import csv
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aghe.errors import AgheError, some
from aghe.files import digest_of, read_json, replacing, write_json
from aghe.graph.graph import Labels, Nodes
from aghe.pipeline.embedding import Embedding
from aghe.pipeline.job import Job
from aghe.tasks.folds import CrossValidation, Fold, Protocol, labelled_items
from aghe.tasks.predictions import ENSEMBLE, Predictions, majority, soft_vote
from aghe.tasks.scores import score
from aghe.workspace import Result

log = logging.getLogger(__name__)

ROW_NAME = ("node_type", "protocol", "composition", "classifier", "seed")
CSV_COLUMNS = (*ROW_NAME, "micro_f1", "micro_f1_std", "macro_f1", "macro_f1_std", "shapiro_w", "shapiro_p", "method")


@dataclass(frozen=True)
class EveryNode:
    """Each labelled node from the one of ten folds that left it out; the others from all labelled nodes."""

    def __str__(self) -> str:
        return "every node"

    def split(self, nodes: Nodes, seed: int) -> list[Fold]:
        assert nodes.labels
        folds, known = (
            CrossValidation(1, min(10, max(2, labelled_items(nodes)))).split(nodes, seed),
            nodes.labels.known,
        )
        return folds if known.all() else [*folds, Fold(np.flatnonzero(known), np.flatnonzero(~known))]


@dataclass
class Trial:
    """One node type's labels under one set of folds."""

    job: Job
    node_type: str
    protocol: Protocol | EveryNode
    seed: int

    @cached_property
    def folds(self) -> list[Fold]:
        return self.protocol.split(self.job.graph.nodes[self.node_type], self.seed)

    @property
    def labels(self) -> Labels:
        labels = self.job.graph.nodes[self.node_type].labels
        assert labels
        return labels

    def result(self, embedding: Embedding, classifier: str) -> Result:
        """The classifier's predictions for each fold's test nodes, and their scores."""
        job, members = self.job, ENSEMBLE if classifier == "ensemble" else (classifier,)

        def compute(folder: Path) -> dict[str, Any]:
            from aghe.tasks.classify import classify

            if classifier == "ensemble":
                voters = [load_predictions(self.result(embedding, member)) for member in members]
                predictions, method = soft_vote(voters), f"soft vote of {' and '.join(members)}"
            elif (features := embedding[self.node_type]).size:
                log.info("Fitting %s on %s, %s", classifier, embedding.composition, self.protocol)
                predictions, method = classify(classifier, features, self.labels, self.folds, job.recipe, job.runtime)
            else:
                raise AgheError(f'"{embedding.composition}" has nothing for {self.node_type} nodes. Choose another.')
            np.save(folder / "labels.npy", predictions.labels)
            np.save(folder / "chances.npy", predictions.chances)
            return {"method": method} | (
                {} if isinstance(self.protocol, EveryNode) else score(predictions, self.labels, self.folds)
            )

        settings = [getattr(job.recipe, member).model_dump() for member in members]
        return job.workspace.result(self._key("classifier", embedding.result.key, classifier, settings), compute)

    def row(self, embedding: Embedding, classifier: str) -> dict[str, Any]:
        return self._row(embedding.composition, classifier, self.result(embedding, classifier))

    def majority_row(self) -> dict[str, Any]:
        def compute(_: Path) -> dict[str, Any]:
            predictions = Predictions.joined([majority(self.labels, fold) for fold in self.folds])
            return {
                "method": "the commonest class of the training nodes",
                **score(predictions, self.labels, self.folds),
            }

        return self._row(None, "majority", self.job.workspace.result(self._key("majority"), compute))

    def _key(self, kind: str, *more: Any) -> str:
        targets = self.job.outline["nodes"][self.node_type]["targets"]
        return self.job.workspace.key(kind, [self.node_type, targets, str(self.protocol), self.seed, *more])

    def _row(self, composition: str | None, classifier: str, result: Result) -> dict[str, Any]:
        name = (self.node_type, str(self.protocol), composition, classifier, self.seed)
        return dict(zip(ROW_NAME, name, strict=True)) | result.info | {"setting": "transductive"}


def load_predictions(result: Result) -> Predictions:
    return Predictions(np.load(result.folder / "labels.npy"), np.load(result.folder / "chances.npy"))


def labelled_types(job: Job) -> list[str]:
    types = {name: about["classes"] for name, about in job.outline["nodes"].items() if about["classes"]}
    if not types:
        raise AgheError('No node type has a label. Name its column in the recipe, as label = "...".')
    for name, classes in types.items():
        if len(classes) < 2:
            raise AgheError(
                f'Every labelled {name} has the class "{next(iter(classes))}", so there is nothing to tell apart.'
            )
    return list(types)


def note_rare_classes(job: Job, node_type: str, folds: int) -> None:
    classes = job.outline["nodes"][node_type]["classes"]
    if rare := [f"{name} ({count})" for name, count in classes.items() if count < folds]:
        log.warning(
            "%s has classes with fewer nodes than the %d folds: %s. They stay in, and pull Macro-F1 down; "
            "the label's classes = [...] can leave them out.", node_type, folds, some(rare, 5),
        )  # fmt: skip


def predict_labels(
    job: Job, node_type: str, embedding: Embedding, classifier: str, seed: int
) -> tuple[Predictions, Result]:
    trial = Trial(job, node_type, EveryNode(), seed)
    result = trial.result(embedding, classifier)
    by_fold, order = load_predictions(result), np.argsort(np.concatenate([fold.test for fold in trial.folds]))
    return Predictions(by_fold.labels[order], by_fold.chances[order]), result


def scores_context(job: Job) -> str:
    return digest_of([job.built.key, job.recipe.model_dump()])


def save_scores(job: Job, report: Mapping[str, Sequence[dict[str, Any]]]) -> list[Path]:
    """Add the rows to evaluation.json and .csv. Rows of another graph or other settings make way."""
    paths = [job.workspace.path / f"evaluation.{suffix}" for suffix in ("json", "csv")]
    context = scores_context(job)
    with job.workspace.lock("evaluation"):
        try:
            earlier = read_json(paths[0])
        except (FileNotFoundError, ValueError):
            earlier = {}
        merged = {}
        for section, rows in report.items():
            kept = earlier.get(section, []) if earlier.get("context") == context else []
            merged[section] = list({tuple(row[name] for name in ROW_NAME): row for row in [*kept, *rows]}.values())
        write_json(paths[0], merged | {"context": context})
        with replacing(paths[1]) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, CSV_COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(row for rows in merged.values() for row in rows)
    return paths

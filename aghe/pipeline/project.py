"""The Python API: the five stages over one workspace."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from aghe.compose.composition import DEFAULT, canonical
from aghe.errors import AgheError, check_choice
from aghe.export.dataset import FORMATS
from aghe.graph.graph import Graph, Labels
from aghe.pipeline import classification, exporting, summary
from aghe.pipeline.embedding import Embedding, embed
from aghe.pipeline.job import Job
from aghe.pipeline.source import RecipeLike, Source, fetched_data_folder, graph_result
from aghe.recipe.load import Overrides
from aghe.runtime import Runtime
from aghe.tables.formats import read_frame
from aghe.tasks.folds import CrossValidation, GivenSplit, HoldOut, Protocol, labelled_items
from aghe.tasks.predictions import CLASSIFIERS
from aghe.web.fetch import fetch_files
from aghe.workspace import DEFAULT_PARENT, Workspace

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

DEFAULT_CV = "5x10"

Names = str | Sequence[str] | None
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _within_thread_limit(
    method: Callable[Concatenate["Project", Arguments], Returned],
) -> Callable[Concatenate["Project", Arguments], Returned]:
    @wraps(method)
    def limited(project: "Project", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with project.runtime.thread_limit():
            return method(project, *args, **kwargs)

    return limited


class Project:
    """A recipe's graph and all that has been computed from it. Each method computes what it lacks."""

    def __init__(self, workspace: Workspace, source: Source, settings: Overrides, runtime: Runtime) -> None:
        self.workspace, self.runtime = workspace, runtime
        self._source, self._settings = source, dict(settings)

    @classmethod
    def build(
        cls,
        recipe: RecipeLike = None,
        *,
        data: str | Path | None = None,
        frames: Mapping[str, "pd.DataFrame"] | None = None,
        workspace: str | Path | None = None,
        settings: Overrides | None = None,
        runtime: Runtime | None = None,
    ) -> "Project":
        """Stage 1. `recipe` is a path, a built-in name or a dict; `frames` stand in for its tables, by name.

        `settings`, such as {"metapath.dim": 64}, are laid over the recipe and stay with the workspace.
        """
        source, runtime = Source.named(recipe, data, settings or {}), runtime or Runtime()
        if frames:
            keys = {**source.keys, "tables": {name: {} for name in frames} | source.keys.get("tables", {})}
            sheets = {name: read_frame(frame) for name, frame in frames.items()}
            source = replace(source, keys=keys, frame_names=tuple(frames), frames=sheets)
        checked = source.recipe()
        if source.data == fetched_data_folder():
            fetch_files(checked.fetch.values(), source.data, runtime)
        place = Workspace.create(Path(workspace or DEFAULT_PARENT / checked.name))
        log.info("Workspace: %s", workspace or DEFAULT_PARENT / checked.name)
        with runtime.thread_limit():
            graph_result(place, source, checked, may_use_stored=False)
        if place.state().get("source") != source.record():
            place.remember(source=source.record(), embedded={}, predicted=None)
        place.mark_last_built()
        return cls(place, source, {}, runtime)

    @classmethod
    def open(
        cls, workspace: str | Path | None = None, *, settings: Overrides | None = None, runtime: Runtime | None = None
    ) -> "Project":
        """The workspace given, or the one last built from the current folder."""
        place = Workspace.find(Path(workspace) if workspace else None)
        log.info(
            "Workspace: %s", place.path.relative_to(Path.cwd()) if place.path.is_relative_to(Path.cwd()) else place.path
        )
        return cls(place, Source.recorded(place.state()["source"]), settings or {}, runtime or Runtime())

    @property
    def graph(self) -> Graph:
        return self._job().graph

    def summary(self) -> dict[str, Any]:
        """What the graph holds, and what was dropped, merged or not found."""
        return summary.graph_summary(self._job())

    def info(self) -> dict[str, Any]:
        """The summary, and what has been computed since."""
        return summary.workspace_summary(self._job())

    def embed(
        self, composition: str | None = None, dim: int | None = None, settings: Overrides | None = None
    ) -> Embedding:
        """Stages 2 and 3. Later calls go on with this composition, `dim` and `settings` unless told otherwise."""
        return self.embed_each(composition, dim, settings)[0]

    @_within_thread_limit
    def embed_each(
        self, compositions: Names, dim: int | None = None, settings: Overrides | None = None
    ) -> list[Embedding]:
        """As `embed`, for several compositions. The last becomes the default."""
        overrides, names = self._settings | dict(settings or {}), self._composition_names(compositions)
        job = replace(self._job_with(overrides), refresh_downloads=True)
        embeddings = [embed(job, name, dim) for name in names]
        dims = self._embedded().get("dims", {}) | dict.fromkeys(names, dim)
        self.workspace.remember(embedded={"composition": names[-1], "dims": dims, "settings": overrides})
        return embeddings

    @_within_thread_limit
    def evaluate(
        self,
        composition: Names = None,
        classifier: Names = None,
        *,
        cv: str | None = None,
        holdout: float | None = None,
        split: str | None = None,
        seed: int | None = None,
    ) -> dict[str, Any]:
        """Stage 4: F1 for each composition, classifier and protocol. `seed` draws the folds."""
        classifiers, protocols = (_choices("classifier", classifier, CLASSIFIERS), _protocols(cv, holdout, split))
        job = self._job()
        trials = [
            classification.Trial(job, node_type, protocol, self._fold_seed(job, seed))
            for node_type in classification.labelled_types(job)
            for protocol in protocols
        ]
        baselines = [trial.majority_row() for trial in trials]
        for trial in trials:
            if isinstance(trial.protocol, CrossValidation):
                classification.note_rare_classes(job, trial.node_type, trial.protocol.folds)
        embeddings = self._embeddings(job, composition)
        results = [trial.row(vectors, name) for trial in trials for vectors in embeddings for name in classifiers]
        files = classification.save_scores(job, {"results": results, "baselines": baselines})
        return {"results": results, "baselines": baselines, "files": list(map(str, files))}

    @_within_thread_limit
    def predict(
        self, composition: str | None = None, classifier: str | None = None, *, seed: int | None = None
    ) -> dict[str, Any]:
        """Stage 4: a label for every node, which exports then carry. A labelled node's comes from a fold without it."""
        job, (classifier,) = self._job(), _choices("classifier", classifier, CLASSIFIERS)
        types, seed = classification.labelled_types(job), self._fold_seed(job, seed)
        (embedding,), report = self._embeddings(job, composition), {}
        for node_type in types:
            predicted, result = classification.predict_labels(job, node_type, embedding, classifier, seed)
            labels = job.graph.nodes[node_type].labels
            assert labels
            matches = (predicted.labels == labels.values).reshape(len(labels.values), -1).all(axis=1)
            report[node_type] = {
                "labelled": int(labels.known.sum()),
                "agreement": float(matches[labels.known].mean()),
                "unlabelled": int((~labels.known).sum()),
                "new_labels": Labels(labels.classes, predicted.labels[~labels.known]).counts(),
                "method": result.info["method"],
            }
        choice = {"composition": embedding.composition, "classifier": classifier, "seed": seed}
        self.workspace.remember(predicted=choice)
        return choice | {"labels": report}

    @_within_thread_limit
    def export(self, format: Names = None, composition: Names = None, out: str | Path | None = None) -> list[Path]:
        """Stage 5. Returns the files written, by default into the workspace's `export` folder."""
        formats, job, last = (_choices("format", format, FORMATS), self._job(), self.workspace.state().get("predicted"))
        embeddings, predictor = self._embeddings(job, composition), None
        if last and any(about["classes"] for about in job.outline["nodes"].values()):
            predictor = (self._embeddings(job, last["composition"])[0], last["classifier"], last["seed"])
        return exporting.export(job, embeddings, predictor, formats, Path(out or self.workspace.path / "export"))

    def run(
        self,
        composition: Names = None,
        classifier: Names = None,
        *,
        dim: int | None = None,
        cv: str | None = None,
        format: Names = None,
        out: str | Path | None = None,
    ) -> dict[str, Any]:
        """Stages 2 to 5. The first composition and classifier predict. Without labels, stage 4 is skipped."""
        compositions, classifiers = (
            list(map(canonical, _listed(composition) or [DEFAULT])),
            _choices("classifier", classifier, CLASSIFIERS),
        )
        formats, folds = _choices("format", format, FORMATS), CrossValidation.parse(cv or DEFAULT_CV).folds
        report: dict[str, Any] = {
            "embeddings": [found.info for found in self.embed_each(compositions[::-1], dim)[::-1]]
        }
        labelled = [nodes for nodes in self.graph.nodes.values() if nodes.labels]
        if labelled and all(
            labelled_items(nodes) >= folds and len(nodes.labels.classes) > 1 for nodes in labelled if nodes.labels
        ):
            report |= self.evaluate(compositions, classifiers, cv=cv)
            report["predictions"] = self.predict(compositions[0], classifiers[0])
        else:
            cause = f"they need two classes and {folds} labelled items" if labelled else "no node type has a label"
            report["skipped"] = f"Skipped evaluate and predict: {cause}."
            self.workspace.remember(predicted=None)
        return report | {"exported": list(map(str, self.export(formats, compositions, out)))}

    def _embedded(self) -> dict[str, Any]:
        return self.workspace.state().get("embedded", {})

    def _job(self) -> Job:
        return self._job_with(self._embedded().get("settings", {}) | self._settings)

    def _job_with(self, overrides: Overrides) -> Job:
        recipe = self._source.recipe(overrides)
        built = graph_result(self.workspace, self._source, recipe, may_use_stored=True)
        return Job(self.workspace, self._source, recipe, self.runtime, built)

    def _embeddings(self, job: Job, compositions: Names) -> list[Embedding]:
        dims = self._embedded().get("dims", {})
        return [embed(job, name, dims.get(name)) for name in self._composition_names(compositions)]

    def _composition_names(self, compositions: Names) -> list[str]:
        return list(
            dict.fromkeys(map(canonical, _listed(compositions) or [self._embedded().get("composition", DEFAULT)]))
        )

    @staticmethod
    def _fold_seed(job: Job, seed: int | None) -> int:
        if seed is not None and seed < 0:
            raise AgheError(f"A seed cannot be negative, as {seed} is.")
        return job.recipe.seed if seed is None else seed


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _choices(what: str, names: Names, known: Sequence[str]) -> list[str]:
    """The names, checked; by default the first known one."""
    chosen = list(dict.fromkeys(name.strip().lower() for name in _listed(names))) or [known[0]]
    for name in chosen:
        check_choice(what, name, known)
    return chosen


def _protocols(cv: str | None, holdout: float | None, split: str | None) -> list[Protocol]:
    protocols: list[Protocol] = [] if holdout is None else [HoldOut(holdout)]
    if split is not None:
        check_choice("split", split, ["given"])
        protocols.append(GivenSplit())
    return [*protocols, CrossValidation.parse(cv or DEFAULT_CV)] if cv or not protocols else protocols

"""The Python API: all that the commands do, over one workspace."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aghe.classify.registry import CLASSIFIERS
from aghe.compute.runtime import Runtime
from aghe.export.dataset import FORMATS
from aghe.graph.graph import Graph
from aghe.pipeline import cleaning, evaluation, exporting, prediction, summary
from aghe.pipeline.adding import adding
from aghe.pipeline.context import Names, choices, listed
from aghe.pipeline.embedding import Embedding, embed
from aghe.pipeline.opening import build_context, open_context
from aghe.pipeline.rankings import Rankings
from aghe.pipeline.source import RecipeLike
from aghe.recipe.load import Overrides

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Project(Rankings):
    """A recipe's graph and all that has been computed from it. Each method computes what it lacks."""

    @classmethod
    def build(
        cls,
        recipe: RecipeLike = None,
        *,
        data: str | Path | None = None,
        frames: Mapping[str, "pd.DataFrame"] | None = None,
        graph: Any = None,
        encoders: Mapping[str, Callable[[list[Any]], Any]] | None = None,
        workspace: str | Path | None = None,
        settings: Overrides | None = None,
        runtime: Runtime | None = None,
    ) -> "Project":
        """Stage 1. `recipe` is a path, a built-in name or a dict; `frames` stand in for its tables, by name.

        `graph` takes a PyG `HeteroData` in place of tables. `encoders` maps "text" or "image" to a function of
        your own. `settings`, such as {"metapath.dim": 64}, are laid over the recipe and stay with the workspace.
        """
        given = {"frames": frames, "graph": graph, "encoders": encoders}
        return cls(build_context(recipe, data, workspace, settings or {}, runtime or Runtime(), **given))

    @classmethod
    def open(
        cls, workspace: str | Path | None = None, *, settings: Overrides | None = None, runtime: Runtime | None = None
    ) -> "Project":
        """The workspace given, or the one last built from the current folder."""
        return cls(open_context(workspace, settings or {}, runtime or Runtime()))

    @property
    def workspace(self) -> Path:
        return self._context.workspace.path

    @property
    def graph(self) -> Graph:
        return self._context.job().graph

    def summary(self) -> dict[str, Any]:
        """What the graph holds, and what was dropped, merged or not found."""
        return summary.graph_summary(self._context.job())

    def info(self) -> dict[str, Any]:
        """The summary, and what has been computed since."""
        return summary.workspace_summary(self._context.job())

    def embed(
        self, composition: str | None = None, dim: int | None = None, settings: Overrides | None = None
    ) -> Embedding:
        """Stages 2 and 3. Later calls go on with this composition, `dim` and `settings` unless told otherwise."""
        return self.embed_each(composition, dim, settings)[0]

    def embed_each(
        self, compositions: Names = None, dim: int | None = None, settings: Overrides | None = None, fresh: bool = False
    ) -> list[Embedding]:
        """As `embed`, for several; the last becomes the default. `fresh` fits again what `add` and `update` carried."""
        context = self._context
        overrides, names = context.settings | dict(settings or {}), context.compositions(compositions)
        if fresh:
            context.workspace.remember(carried={})
        with context.working(overrides) as job:
            job = replace(job, refresh_downloads=True)
            embeddings = [embed(job, name, dim) for name in names]
            dims = context.embedded.get("dims", {}) | dict.fromkeys(names, dim)
            context.workspace.remember(embedded={"composition": names[-1], "dims": dims, "settings": overrides})
            context.publish(job, embeddings)
        return embeddings

    def evaluate(
        self,
        composition: Names = None,
        classifier: Any = None,
        *,
        task: str = "classify",
        cv: Any = None,
        holdout: float | None = None,
        split: str | None = None,
        seed: int | None = None,
        seeds: int | Sequence[int] | None = None,
        tune: bool = False,
        ablate: bool = False,
        relation: str | None = None,
        date: str | None = None,
        k: int | None = None,
    ) -> dict[str, Any]:
        """Stage 4. `classifier` may be a scikit-learn estimator, and `cv` a splitter or pairs of row numbers."""
        options = {"composition": composition, "classifier": classifier, "cv": cv, "holdout": holdout, "split": split}
        options |= {"seeds": seeds, "tune": tune, "ablate": ablate, "relation": relation, "date": date, "k": k}
        return evaluation.evaluate(self._context, task, seed, options)

    def predict(
        self,
        composition: str | None = None,
        classifier: str | None = None,
        *,
        clusters: int | None = None,
        seed: int | None = None,
    ) -> dict[str, Any]:
        """Stage 4: labels, clusters and links, which exports then carry. A labelled node is predicted out of fold."""
        context, (classifier,) = self._context, choices("classifier", classifier, CLASSIFIERS)
        with context.working() as job:
            (embedding,), seed = context.embeddings(job, composition), evaluation.fold_seed(job, seed)
            choice = {
                "composition": embedding.composition,
                "classifier": classifier,
                "seed": seed,
                "clusters": clusters,
            }
            found = prediction.predict(job, dim=context.dim(embedding.composition), **choice)
            context.workspace.remember(predicted=choice)
        return choice | found.report

    def export(
        self,
        format: Names = None,
        composition: Names = None,
        out: str | Path | None = None,
        *,
        float16: bool = False,
        fused: bool = False,
        split: str | None = None,
        all_links: bool = False,
    ) -> list[Path]:
        """Stage 5. Returns the files written, by default into the workspace's `export` folder."""
        formats, options = choices("format", format, FORMATS), exporting.Options(float16, fused, split, all_links)
        return exporting.export(self._context, formats, composition, Path(out or self.workspace / "export"), options)

    def frame(self, name: str, composition: Names = None) -> "pd.DataFrame":
        """A node type's or a relation's table, as the parquet export has it."""
        return exporting.frame(self._context, name, composition)

    def hetero_data(self, composition: Names = None) -> Any:
        """The enriched graph as a PyG `HeteroData`."""
        return exporting.hetero_data(self._context, composition)

    def report(self, out: str | Path | None = None) -> Path:
        """One HTML file of what has been computed. It starts no long work."""
        from aghe.pipeline.reporting import write_report

        return write_report(self._context, Path(out or self.workspace / "report.html"))

    def add(self, rows: "str | Path | pd.DataFrame", table: str | None = None) -> list[Embedding]:
        """Give new items vectors in the present space, and leave all others as they are. The rows stay in the graph."""
        with adding(self._context, rows, table):
            return self._context.carry(frozen=True)

    def update(self) -> list[Embedding]:
        """Follow the tables as they are now. Only what is new is encoded, and vectors stay in their space."""
        return self._context.carry(frozen=False)

    def clean(self, dry_run: bool = False) -> dict[str, Any]:
        """Remove the results that the present graph and settings have not used."""
        return cleaning.clean(self._context, dry_run)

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
        """Stages 2 to 5 and the report. The first composition and classifier predict."""
        compositions, formats = (
            self._context.compositions(listed(composition) or "full"),
            choices("format", format, FORMATS),
        )
        classifiers = choices("classifier", classifier, CLASSIFIERS)
        evaluation.protocols(self._context.job(), cv, None, None)
        embedded = self.embed_each(compositions[::-1], dim)[::-1]
        report: dict[str, Any] = {"embeddings": [found.info for found in embedded], "skipped": []}
        report |= evaluation.evaluate_all(self._context, compositions, classifiers, cv, report["skipped"])
        report["predictions"] = self.predict(compositions[0], classifiers[0])
        return report | {
            "exported": list(map(str, self.export(formats, compositions, out))),
            "report": str(self.report()),
        }

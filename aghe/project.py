"""The Python API: all that the commands do, over one workspace."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from aghe.build.custom_encoders import CustomEncoders
from aghe.choices import Names, choices, listed
from aghe.classify.folds import CrossValidation
from aghe.classify.registry import CLASSIFIERS
from aghe.compose.composition import DEFAULT, RETRIEVAL, canonical
from aghe.compose.embedded import Embedding
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice
from aghe.evaluate.prediction import PredictionChoice, predict
from aghe.evaluate.tasks import Evaluation, all_evaluations, evaluate, fold_seed
from aghe.export.dataset import Dataset
from aghe.export.export import ExportOptions, gather, write_export
from aghe.export.formats import FORMATS, SPLIT_FORMATS
from aghe.export.tables import edge_table, node_table
from aghe.graph.graph import Graph
from aghe.pipeline.info import workspace_info
from aghe.pipeline.opening import build_source, open_source
from aghe.pipeline.source import RecipeLike
from aghe.pipeline.spaces import additions, fitting
from aghe.recipe.load import Overrides
from aghe.report.report import Audience, write_report
from aghe.report.summary import graph_summary
from aghe.resident import Resident
from aghe.results import Cleaned, GraphSummary, PredictionSummary, RunSummary, Scores, WorkspaceInfo
from aghe.store import cleaning

if TYPE_CHECKING:
    import pandas as pd


class Project(Resident):
    """A recipe's graph and all that has been computed from it.

    Each method computes what it lacks, and follows changed tables within the current space. Only `embed` and `run`
    start a new one.
    """

    @classmethod
    def build(
        cls,
        recipe: RecipeLike = None,
        *,
        data: str | Path | None = None,
        frames: Mapping[str, "pd.DataFrame"] | None = None,
        graph: Any = None,
        encoders: CustomEncoders | None = None,
        workspace: str | Path | None = None,
        settings: Overrides | None = None,
        runtime: Runtime | None = None,
    ) -> "Project":
        """Stage 1: build the graph.

        Args:
            recipe: A path, a built-in name or a dict. By default ./aghe.toml.
            data: Where the recipe's relative paths start. By default the recipe's folder.
            frames: Tables by name, in place of files. The workspace keeps a copy.
            graph: A PyG `HeteroData`, in place of tables.
            encoders: For "text" or "image", a function of your own from texts or paths to a row for each.
            workspace: Where results live. By default artifacts/<the recipe's name>.
            settings: Values such as {"metapath.dim": 64}, laid over the recipe. They stay with the workspace.
            runtime: The device, threads and so on.
        """
        return cls(build_source(recipe, data, workspace, settings or {}, runtime or Runtime(), frames, graph, encoders))

    @classmethod
    def open(
        cls,
        workspace: str | Path | None = None,
        *,
        settings: Overrides | None = None,
        runtime: Runtime | None = None,
        follow: bool = True,
    ) -> "Project":
        """A project that was built before.

        Args:
            workspace: By default the one last built from the current folder.
            settings: Values laid over the recipe, for this object alone.
            runtime: The device, threads and so on.
            follow: If false, the stored space is used as it is: the tables are not read, and nothing is added to it.
        """
        return cls(open_source(workspace, settings or {}, runtime or Runtime(), follow))

    @property
    def workspace(self) -> Path:
        """The folder where results live."""
        return self._tracker.workspace.path

    @property
    def graph(self) -> Graph:
        """The graph as it is now. Its ids give the order of every embedding's rows."""
        return self._tracker.inspect().graph

    def summary(self) -> GraphSummary:
        """What the recipe's graph holds, and what was dropped, merged or not found."""
        return graph_summary(self._tracker.inspect(as_recipe_reads=True), self.workspace)

    def info(self) -> WorkspaceInfo:
        """The summary, and what has been computed since."""
        return workspace_info(self._tracker, self._tracker.inspect())

    def embed(
        self, composition: str | None = None, dim: int | None = None, settings: Overrides | None = None
    ) -> Embedding:
        """Stages 2 and 3: give every node a vector.

        Args:
            composition: Blocks joined with +. By default the one embedded last, or "full". Later calls go on with it.
            dim: The number of dimensions to reduce to.
            settings: Values laid over the recipe. Any that differs from the current space's starts a new space.
        """
        return self.embed_each(composition, dim, settings)[0]

    def embed_each(
        self, compositions: Names = None, dim: int | None = None, settings: Overrides | None = None, fresh: bool = False
    ) -> list[Embedding]:
        """As `embed`, for several `compositions`; the last becomes the default.

        With `fresh`, everything is fitted again from the recipe and today's tables, in a new space.
        """
        return fitting.embed(self._tracker, listed(compositions), dim, dict(settings or {}), fresh)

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
    ) -> Scores:
        """Stage 4: score the embeddings.

        Args:
            composition: One or several. By default the one embedded last.
            classifier: One or several of "svm", "xgboost", "ensemble" and "sehgnn", or scikit-learn estimators.
            task: "classify", "link" or "cluster".
            cv: Repeats and folds, such as "5x10"; a scikit-learn splitter; or pairs of training and test rows.
            holdout: The share to score on.
            split: For labels, "given". For links, how they are held out.
            seed: Draws the folds or the split. By default the recipe's.
            seeds: Embed again with this many seeds, or with these.
            tune: Choose the classifier's settings inside each training fold.
            ablate: Score again without each modality and relation.
            relation: The links to predict. By default the recipe's.
            date: Hold out all links from this day on.
            k: For links, the length of a list; for clusters, their number.
        """
        asked = Evaluation(
            task, seed, composition, classifier, cv, holdout, split, seeds, bool(tune), bool(ablate), relation, date, k
        )
        return self._evaluate(asked)

    def predict(
        self,
        composition: str | None = None,
        classifier: str | None = None,
        *,
        clusters: int | None = None,
        seed: int | None = None,
    ) -> PredictionSummary:
        """Stage 4: labels, clusters and links, which exports then carry. A labelled node is predicted out of fold.

        Args:
            composition: By default the one embedded last.
            classifier: By default "svm".
            clusters: How many the items get. By default as many as they have classes, or else the number that suits.
            seed: Of the folds and the clusters.
        """
        (classifier,) = choices("classifier", classifier, CLASSIFIERS)
        with self._tracker.pipeline() as pipeline:
            choice = PredictionChoice(
                composition=pipeline.embedding(composition).composition,
                classifier=str(classifier),
                seed=fold_seed(pipeline, seed),
                clusters=clusters,
            )
            _, summary = predict(pipeline, choice)
        with self._tracker.workspace.changing() as state:
            state.predicted = choice
        return summary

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
        """Stage 5: write the enriched graph, and return the files' paths.

        Args:
            format: One or several. By default "parquet".
            composition: One or several; the first is the main one. By default the one embedded last.
            out: The folder. By default `export` in the workspace.
            float16: Halve the vectors' size.
            fused: Add SeHGNN's fused vector, which has seen the labels.
            split: For "recbole" and "mmrec": how links are held out.
            all_links: For those two: embed the held-out links too, which is not for benchmarks.
        """
        formats = choices("format", format, FORMATS)
        if (split or all_links) and not set(formats) & set(SPLIT_FORMATS):
            raise AgheError(f"--split and --all-links apply to the formats with a split: {', '.join(SPLIT_FORMATS)}.")
        options = replace(
            self._export_options(composition), float16=float16, fused=fused, split=split, all_links=all_links
        )
        paths: list[Path] = []
        with self._tracker.pipeline() as pipeline:
            gathered_once = cache(partial(gather, pipeline, options))
            for name in formats:
                gathered = gathered_once(name in SPLIT_FORMATS)
                with self._tracker.workspace.cache.lock("export"):
                    written = write_export(gathered, name, Path(out or self.workspace / "export"))
                paths = [path for path in paths if path not in written] + written
        return paths

    def frame(self, name: str, composition: Names = None) -> "pd.DataFrame":
        """The table of the node type or relation `name` as exports have it, with one `composition` or more."""
        dataset = self._dataset(composition)
        check_choice("node type or relation", name, [*dataset.graph.nodes, *dataset.relations])
        make_table = node_table if name in dataset.graph.nodes else edge_table
        return make_table(dataset, name, slice(None)).to_pandas()

    def hetero_data(self, composition: Names = None) -> Any:
        """The enriched graph as a PyG `HeteroData`, with one `composition` or more."""
        from torch_geometric.data import HeteroData

        from aghe.export.pyg import stores

        return HeteroData.from_dict(stores(self._dataset(composition)))

    def report(self, out: str | Path | None = None, *, users: Any = None) -> Path:
        """One HTML file of what has been computed. It fits nothing, unless `users` need a recommender.

        Args:
            out: By default report.html in the workspace.
            users: One id or several, whose histories and lists are shown by name. By default a few are, without ids.
        """
        audience = Audience(lambda user: self.recommend(user, explain=True), [str(user) for user in listed(users)])
        path = Path(out or self.workspace / "report.html")
        with self._tracker.pipeline() as pipeline:
            info = workspace_info(self._tracker, pipeline)
            can_recommend = RETRIEVAL in info["compositions"] and pipeline.recipe.recommend.weighted_relations()
            embedding = pipeline.held_embedding(pipeline.default_composition)
            write_report(pipeline, info, embedding, audience if audience.named or can_recommend else None, path)
        return path

    def add(self, rows: "str | Path | pd.DataFrame", table: str | None = None) -> list[Embedding]:
        """Give new items vectors in the current space, and leave all others as they are.

        Args:
            rows: A file or a frame. Its rows stay in the graph until their table has them, or they are withdrawn.
            table: The recipe's table that they add to. By default the one whose columns match.
        """
        if isinstance(rows, str | Path):
            return additions.add(self._tracker, Path(rows), table)
        with TemporaryDirectory() as folder:
            return additions.add(self._tracker, additions.write_frame(rows, Path(folder)), table)

    def withdraw(self, ids: Any) -> list[Embedding]:
        """Take added items out again. `ids` is one id or several, or whole additions as `info` lists them."""
        return additions.withdraw(self._tracker, [str(one) for one in listed(ids)])

    def update(self) -> list[Embedding]:
        """Follow the tables as they are now, however much they have changed. Vectors stay in their space."""
        return self._tracker.update()

    def use(self, space: str) -> None:
        """Make an earlier `space`, as `info` lists them, the current one again."""
        self._tracker.switch(space)

    def clean(self, dry_run: bool = False) -> Cleaned:
        """Remove earlier spaces, and the results that the present graph and settings have not used.

        With `dry_run`, only say what would go.
        """
        return cleaning.clean(self._tracker.workspace, self._tracker.used(), dry_run)

    def run(
        self,
        composition: Names = None,
        classifier: Names = None,
        *,
        dim: int | None = None,
        cv: str | None = None,
        format: Names = None,
        out: str | Path | None = None,
    ) -> RunSummary:
        """Stages 2 to 5 and the report. The first composition and classifier predict.

        Args:
            composition: One or several to embed and score. By default "full".
            classifier: One or several. By default "svm".
            dim: The number of dimensions to reduce to.
            cv: Repeats and folds, such as "5x10".
            format: One or several to export. By default "parquet".
            out: The export's folder. By default `export` in the workspace.
        """
        # Every argument is checked before the long work starts.
        compositions = list(dict.fromkeys(map(canonical, listed(composition) or [DEFAULT])))
        formats = choices("format", format, FORMATS)
        classifiers = choices("classifier", classifier, CLASSIFIERS)
        if isinstance(cv, str):
            CrossValidation.parse(cv)

        embeddings = self.embed_each(compositions[::-1], dim)[::-1]
        scores = self._evaluate_each(all_evaluations(self._tracker.inspect(), compositions, classifiers, cv))
        exported = compositions
        if self._tracker.inspect().recipe.recommend.weighted_relations() and RETRIEVAL not in compositions:
            exported = [*compositions, RETRIEVAL]
            with self._tracker.pipeline() as pipeline:
                embeddings.append(pipeline.embedding(RETRIEVAL))
        summary = {
            "embeddings": [embedding.info for embedding in embeddings],
            **scores,
            "predictions": self.predict(compositions[0], classifiers[0]),
            "exported": [str(path) for path in self.export(formats, exported, out)],
            "report": str(self.report()),
        }
        return cast(RunSummary, summary)

    def _evaluate_each(self, evaluations: Iterable[Evaluation]) -> dict[str, Any]:
        """The scores of all `evaluations`, section by section, and why any was `skipped`."""
        scores: dict[str, Any] = {"skipped": [], "results": []}
        for asked in evaluations:
            try:
                found: dict[str, Any] = dict(self._evaluate(asked))
            except AgheError as error:
                scores["skipped"].append(f"Skipped evaluate --task {asked.task}. {error}")
                continue
            scores["files"] = found.pop("files")
            for section, rows in found.items():
                scores.setdefault(section, []).extend(rows)
        return scores

    def _evaluate(self, asked: Evaluation) -> Scores:
        with self._tracker.pipeline(as_recipe_reads=True) as pipeline:
            scores = evaluate(pipeline, asked)
            saved = self._tracker.scores(pipeline)
            with self._tracker.workspace.cache.lock("scores"):
                saved.add(scores)
        scores["files"] = [str(path) for path in saved.copies]
        return scores

    def _export_options(self, composition: Names) -> ExportOptions:
        return ExportOptions(listed(composition), self._tracker.workspace.state().predicted)

    def _dataset(self, composition: Names) -> Dataset:
        with self._tracker.pipeline() as pipeline:
            return gather(pipeline, self._export_options(composition), with_split=False).dataset

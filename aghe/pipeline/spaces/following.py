"""Following the tables within the current space."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from aghe.compose.embedded import Embedding
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.images.finder import ImageFinder
from aghe.io.result import Result
from aghe.pipeline.compositions import Plan
from aghe.pipeline.pipeline import Pipeline
from aghe.pipeline.source import GraphInputs
from aghe.pipeline.spaces.placing import Placement, with_composition
from aghe.recipe.recipe import Recipe
from aghe.results import Drift
from aghe.store.scores import ScoreFile, scores_name
from aghe.store.spaces import Space, StatedRecipe
from aghe.store.state import AddedFile, Source, WorkspaceState
from aghe.store.workspace import Workspace

OUTGROWN = 2  # Past this many times the nodes that it was fitted on, a space is worth fitting again.

log = logging.getLogger(__name__)


@dataclass
class InSpace:
    """One command's work in the current space. It changes `state`, which the caller holds under the lock and saves.

    `stated` is a recipe that the space suits, and `settings` are overrides for this command that no fit depends on.
    """

    workspace: Workspace
    source: Source
    runtime: Runtime
    state: WorkspaceState
    stated: StatedRecipe
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        assert self.state.space
        return self.state.space

    @cached_property
    def recipe(self) -> Recipe:
        return self.stated.resolve(self.settings, self.space.settings)

    def stored(self) -> Pipeline:
        """The space as it is, without a look at the tables."""
        space = self.space
        if not all(map(self.workspace.resolve, space.refs())):
            self._mend()
        results = {ref.key: self.workspace.require(ref) for ref in space.refs()}
        surveys = {name: results[ref.key] for name, ref in space.images.items()}
        finder = ImageFinder(self.source.data, self.recipe, self.runtime, surveys, as_stored=True)
        pipeline = self._pipeline(results[space.graph.key], finder)
        pipeline.space = space
        pipeline.memo.results |= results
        return pipeline

    def follow(self, refresh: bool = False, strict: bool = False) -> Pipeline:
        """The space with the graph as it is now in it. With `refresh`, image URLs are asked for again.

        Tables or images that are gone stand as they were stored, or with `strict` are an error.
        """
        before = self.stored()
        inputs = self.inputs()
        if missing := inputs.missing(before.built):
            if strict:
                raise AgheError(f"{missing}. {self._remedy()}")
            log.warning("%s, so using the graph as it was built.", missing)
            return before

        graph = before.built if inputs.gave(before.built) else inputs.build()
        placement = self.placement(before, graph, refresh, strict)
        if graph.key == before.built.key and not placement.images_changed:
            return self._placed(placement)
        placement.check_fits()
        if placement.graph_changed and (change := placement.change.too_large()):
            raise AgheError(
                f"So much has changed that the fit may no longer suit: {change}. "
                "Run `aghe update` to keep the space all the same, or `aghe embed --fresh` to start a new one."
            )
        if placement.graph_changed or placement.images_changed:
            log.info("The tables or images have changed, so following them within the space %s.", self.space.id)
        return self.place(placement, frozen=False)

    def update(self) -> list[Embedding]:
        """Follow the tables and images, however much they have changed."""
        before = self.stored()
        inputs = self.inputs()
        if missing := inputs.missing(before.built):
            raise AgheError(f"{missing}. {self._remedy()}")
        placement = self.placement(before, inputs.build(), refresh=True, strict=True)
        return self.place_and_report(placement, frozen=False)

    def inputs(self, new: AddedFile | None = None) -> GraphInputs:
        return GraphInputs(self.workspace, self.source, self.recipe, self.state.additions, new)

    def placement(self, before: Pipeline, graph: Result, refresh: bool, strict: bool) -> Placement:
        """The way from the pipeline that `stored` gave to a new `graph`."""
        finder = replace(before.image_finder, surveys={}, as_stored=False, refresh=refresh, strict=strict)
        after = self._pipeline(graph, finder)
        after.durable = True
        if graph.key == before.built.key:
            after.memo = before.memo
        return Placement(before, after)

    def place(self, placement: Placement, frozen: bool) -> Pipeline:
        space = placement.place(frozen)
        space.recipe = self.stated
        self.state.make_current(space)
        self.state.graph = space.graph.key
        pipeline = self._placed(placement)
        ScoreFile(self.workspace.path, scores_name(pipeline.outline, self.stated.resolve(), space.revision)).show()
        nodes = sum(outline.count for outline in pipeline.outline.nodes.values())
        if nodes > OUTGROWN * space.fitted_nodes:
            log.warning(
                "The space was fitted on %s nodes, and there are %s. `aghe embed --fresh` would fit them better.",
                f"{space.fitted_nodes:,}",
                f"{nodes:,}",
            )
        return pipeline

    def place_and_report(self, placement: Placement, frozen: bool) -> list[Embedding]:
        """Every composition, with the drift that this change alone has caused; None where nothing changed."""
        revision = self.space.revision
        pipeline = self.place(placement, frozen)
        embeddings = [pipeline.embedding(name) for name in self.space.compositions]
        if self.space.revision != revision:
            return embeddings
        drift: Mapping[str, Drift] | None = None
        if placement.before.built.info["inputs"] != pipeline.built.info["inputs"] or placement.graph_changed:
            drift = dict.fromkeys(pipeline.outline.nodes, Drift(new=0, removed=0, mean_cosine_distance=0.0))
        return [replace(embedding, drift=drift) for embedding in embeddings]

    def _placed(self, placement: Placement) -> Pipeline:
        return replace(placement.after, space=self.space, durable=False)

    def _pipeline(self, graph: Result, finder: ImageFinder) -> Pipeline:
        stated = self.stated.resolve(self.settings)
        space = self.space
        return Pipeline(
            self.workspace, self.recipe, stated, self.runtime, graph, finder, default=space.default, dims=space.dims
        )

    def _remedy(self) -> str:
        if self.source.frames:
            return "Build the project from its frames again."
        return "Bring them back, or run build-graph with --data. To do without them, run `aghe embed --fresh`."

    def _mend(self) -> None:
        """Compute damaged parts again where the inputs still allow it. Their checksums tell whether that worked."""
        space = self.space
        inputs = self.inputs()
        with suppress(AgheError):
            if inputs.missing(None):
                return
            graph = inputs.build()
            if graph.key != space.graph.key or space.revision not in ("", space.id):
                return
            log.warning("Part of the space %s is damaged, so computing it again.", space.id)
            pipeline = self._pipeline(graph, ImageFinder(self.source.data, self.recipe, self.runtime))
            pipeline.durable = True
            for name, dim in space.dims.items():
                with_composition(space, Plan.of(pipeline, name, dim))

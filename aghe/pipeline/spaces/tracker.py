"""Decides for each command whether it works in the current space or beside it."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aghe.compose.embedded import Embedding
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice, some
from aghe.io.files import digest_of
from aghe.io.images.finder import ImageFinder
from aghe.pipeline.compositions import Plan
from aghe.pipeline.pipeline import START_AGAIN, Pipeline
from aghe.pipeline.source import GraphInputs, is_another_recipe
from aghe.pipeline.spaces import recipes
from aghe.pipeline.spaces.following import InSpace
from aghe.pipeline.spaces.placing import new_space, with_composition
from aghe.recipe.fitted import fitted_changes
from aghe.store.cleaning import record_use, used_under
from aghe.store.scores import ScoreFile, scores_name
from aghe.store.spaces import Space, StatedRecipe
from aghe.store.state import Source, WorkspaceState
from aghe.store.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass
class SpaceTracker:
    """
    Attributes:
        source: The recipe as it reads now, and where its tables are.
        settings: Overrides that hold for this command alone.
        insists: Whether the recipe's own overrides hold for this command too, even where the space has others.
        pinned: If given, this state's space is used as it is. The tables are not looked at, and no lock is taken.
    """

    workspace: Workspace
    source: Source
    runtime: Runtime
    settings: dict[str, Any] = field(default_factory=dict)
    insists: bool = False
    pinned: WorkspaceState | None = None

    @contextmanager
    def pipeline(self, as_recipe_reads: bool = False) -> Iterator[Pipeline]:
        """The graph as it is now, in the current space.

        With other fitted settings, the pipeline works beside the space and leaves it alone. `as_recipe_reads` does
        that for an edited recipe too, which suits a command that only scores.
        """
        with self.runtime.in_force():
            if self.pinned:
                yield self.in_space(self.pinned).stored()
                return
            with self.workspace.changing() as state:
                pipeline = self._open(state, as_recipe_reads or self.insists)
            try:
                yield pipeline
            finally:
                record_use(self.workspace, self.scores(pipeline).name, pipeline.memo.results)

    def inspect(self, as_recipe_reads: bool = False) -> Pipeline:
        """The graph as it is now, to be described. Nothing is fitted or placed."""
        if self.pinned:
            return self.in_space(self.pinned).stored()
        state = self.workspace.state()
        stated = self.source.recipe
        if state.space and not as_recipe_reads and not self.is_foreign(state.space):
            stated = state.space.recipe if self._changes(state.space) else recipes.continued(stated, state.space)
        with self.runtime.in_force():
            return self.beside(state, stated, self.settings)

    def stamp(self) -> bytes:
        """Changes whenever what `pipeline` would give may have."""
        return b"" if self.pinned else self.workspace.stamp()

    def scores(self, pipeline: Pipeline) -> ScoreFile:
        """The scores that are true of the pipeline's graph, settings and vectors."""
        space = pipeline.space or self.workspace.state().space
        name = scores_name(pipeline.whole_outline, pipeline.stated, space.revision if space else "")
        return ScoreFile(self.workspace.path, name)

    def update(self) -> list[Embedding]:
        """Follow the tables and images, however much they have changed."""
        with self.runtime.in_force(), self.workspace.changing() as state:
            return self.in_space(state).update()

    def used(self) -> set[str]:
        """The keys of the results that the present graph and settings have used."""
        try:
            return used_under(self.workspace, self.scores(self.inspect()).name)
        except AgheError:  # A workspace whose graph cannot be had can still be cleaned.
            return set()

    def switch(self, space_id: str) -> None:
        """Make an earlier space the current one again."""
        with self.workspace.changing() as state:
            check_choice("space", space_id, state.spaces)
            state.current = space_id

    def in_space(self, state: WorkspaceState) -> InSpace:
        """The current space, for a command that cannot work beside it."""
        space = state.space
        if space is None:
            raise AgheError("There are no vectors to go on from. Run `aghe embed` first.")
        stated = self._recipe_in(space)
        if changes := recipes.changes_to(space, stated.resolve(self.settings)):
            raise AgheError(f"The space was fitted with other settings for {some(changes)}. {START_AGAIN}")
        return InSpace(self.workspace, self.source, self.runtime, state, stated, self.settings)

    def _open(self, state: WorkspaceState, as_recipe_reads: bool) -> Pipeline:
        space = state.space
        if space is None:
            stated = self.source.recipe
        elif as_recipe_reads and (self.is_foreign(space) or self._changes(space)):
            log.warning("The recipe is not the one that fitted the current space, so this command works beside it.")
            return self.beside(state, self.source.recipe, self.settings)
        else:
            stated = self._recipe_in(space)

        asked = stated.resolve(self.settings)
        other_tables = asked.graph_part() != stated.resolve().graph_part()
        if other_tables or (space and recipes.changes_to(space, asked)):
            return self.beside(state, stated, self.settings)
        if space is None:
            pipeline = self.beside(state, stated, self.settings, may_retire=True)
        else:
            pipeline = InSpace(self.workspace, self.source, self.runtime, state, stated, self.settings).follow()
        pipeline.durable = True
        pipeline.keep = partial(self.keep, stated, self.settings)
        return pipeline

    def _recipe_in(self, space: Space) -> StatedRecipe:
        """Today's recipe where the space suits it, and otherwise the one that the space was fitted with."""
        if self.is_foreign(space):
            raise AgheError(
                f"The vectors in {self.workspace.shown_path()} are those of {space.recipe.origin}. "
                f"Run `aghe embed` to start a new space for {self.source.recipe.origin}, or build the other again."
            )
        if changes := self._changes(space):
            log.warning(
                "The recipe has changed in %s, so going on with the one that fitted the space. "
                "`aghe embed` starts a new space with the change.",
                some(changes),
            )
            return space.recipe
        return recipes.continued(self.source.recipe, space)

    def is_foreign(self, space: Space) -> bool:
        """Whether the space was fitted for another recipe file."""
        return is_another_recipe(space.recipe.origin, self.source.recipe.origin)

    def _changes(self, space: Space) -> list[str]:
        return self.changes_in(space, recipes.continued(self.source.recipe, space))

    def changes_in(self, space: Space, stated: StatedRecipe) -> list[str]:
        """The keys in which `stated` asks for another fit than the space's."""
        try:
            return recipes.changes_to(space, stated.resolve())
        except AgheError:
            # The space's own overrides may no longer fit an edited recipe. Any other mistake is raised here.
            self.source.recipe.resolve()
            return ["its keys"]

    def beside(
        self,
        state: WorkspaceState,
        stated: StatedRecipe,
        settings: dict[str, Any],
        may_retire: bool = False,
        fresh: bool = False,
    ) -> Pipeline:
        """A pipeline that uses nothing of a space's fit. Where the tables are gone, it has the stored graph.

        Args:
            settings: Overrides to lay over the `stated` recipe.
            may_retire: Whether added rows that the tables have gained are retired in `state`.
            fresh: Whether to do without an optional table that is gone.
        """
        recipe = stated.resolve(settings)
        space = state.space
        keys = [space.graph.key if space else None, state.graph]
        stored = [graph for key in keys if key and (graph := self.workspace.durable.get(key))]
        stored = [graph for graph in stored if graph.info["recipe"] == digest_of(recipe.graph_part())]
        additions = state.additions if may_retire else copy.deepcopy(state.additions)
        inputs = GraphInputs(self.workspace, self.source, recipe, additions)

        # With `fresh`, or once it has been built without, an optional table is no longer missed.
        last_built = self.workspace.durable.get(state.graph) if state.graph and not fresh else None
        missing = inputs.missing(last_built)
        if missing and not stored:
            raise AgheError(f"{missing}, and this needs the graph to be built again. Run build-graph.")
        if missing:
            log.warning("%s, so using the graph as it was built.", missing)
            graph = stored[0]
        else:
            graph = next(filter(inputs.gave, stored), None) or inputs.build()

        surveys = {name: self.workspace.resolve(ref) for name, ref in space.images.items()} if space else {}
        earlier = {name: survey for name, survey in surveys.items() if survey}
        finder = ImageFinder(self.source.data, recipe, self.runtime, earlier, as_stored=bool(missing))
        pipeline = Pipeline(self.workspace, recipe, recipe, self.runtime, graph, finder)
        if space:
            pipeline.default = space.default
            pipeline.dims = space.dims
        return pipeline

    def keep(self, stated: StatedRecipe, settings: dict[str, Any], pipeline: Pipeline, plan: Plan) -> None:
        """Add a composition to the current space, or start the first with it; unless `settings` had a part in it."""
        if fitted_changes(stated.resolve(), stated.resolve(settings), plan.settings()):
            return
        with self.workspace.changing() as state:
            expected = pipeline.space or new_space(plan, stated, None)
            space = state.space or expected
            has_moved = (space.graph, space.revision) != (expected.graph, expected.revision)
            if has_moved or recipes.changes_to(space, stated.resolve()):
                raise AgheError("Another command changed the vectors while this one was fitting. Run it again.")
            space = with_composition(space, plan)
            space.recipe = stated
            state.make_current(space)
        pipeline.enter(space, settings)

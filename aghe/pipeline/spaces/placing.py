"""Putting results into a space: a composition that was just fitted, or a graph that has changed."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial

from aghe.compose.change import GraphChange
from aghe.compose.embedded import FeatureBlock
from aghe.compose.footprint import vector_width
from aghe.errors import AgheError, some
from aghe.io.files import digest_of
from aghe.io.images.finder import problem_notes
from aghe.io.result import Stage
from aghe.pipeline.compositions import Plan, space_id_of
from aghe.pipeline.features import FEATURES, place_features
from aghe.pipeline.pipeline import START_AGAIN, Pipeline
from aghe.pipeline.walks import WALKS, place_walks
from aghe.store.keys import key_of
from aghe.store.spaces import Ref, Space, StatedRecipe, StoredComposition

IMAGES = Stage("images")

log = logging.getLogger(__name__)


def new_space(plan: Plan, recipe: StatedRecipe, predecessor: Space | None) -> Space:
    """A space that holds one composition. Its id follows from the fit, and never is that of its `predecessor`."""
    pipeline = plan.pipeline
    space_id = space_id_of(plan.fit())
    if predecessor:
        space_id = digest_of([space_id, predecessor.id])
    empty = Space(
        id=space_id,
        revision=space_id if predecessor else "",
        recipe=recipe,
        fitted_nodes=sum(nodes.count for nodes in pipeline.outline.nodes.values()),
        graph=Ref.to(pipeline.built),
    )
    return with_composition(empty, plan)


def with_composition(space: Space, plan: Plan) -> Space:
    """The space with one more composition. What it holds already stays as it is."""
    pipeline = plan.pipeline
    composition = StoredComposition(vectors=Ref.to(plan.fit()), dim=plan.dim, space=space.id)
    space = space.model_copy(deep=True)
    space.compositions.setdefault(plan.name, composition)
    space.settings = plan.settings() | space.settings
    for block in plan.features:
        space.features.setdefault(block.name, Ref.to(pipeline.features(block)))
    if plan.walks:
        walks = Ref.to(pipeline.walks())
        space.walks = space.walks or walks
    space.images |= _saved_surveys(
        pipeline, [name for name in pipeline.image_finder.surveys if name not in space.images]
    )
    return space


@dataclass
class Placement:
    """Places the graph of `after` in the space that holds the graph of `before`. Nothing is fitted again."""

    before: Pipeline
    after: Pipeline

    @property
    def space(self) -> Space:
        assert self.before.space
        return self.before.space

    @cached_property
    def change(self) -> GraphChange:
        return GraphChange(self.before.graph, self.after.graph)

    @cached_property
    def images_changed(self) -> bool:
        if not self.space.images:
            return False
        finder = self.after.image_finder
        types = [name for name in self.space.images if name in self.after.outline.nodes]
        for name in types:
            if "image" in self.after.outline.nodes[name].content:
                finder.to_encode(name, self.after.graph.nodes[name])
        return any(name not in finder.surveys or finder.has_changed(name) for name in types)

    @property
    def graph_changed(self) -> bool:
        return self.before.outline != self.after.outline

    def check_fits(self) -> None:
        """Refuse a graph that the fitted state cannot be applied to."""
        differences = set(_shape(self.before)) ^ set(_shape(self.after))
        if not differences:
            differences = self._old_blocks.keys() ^ self._new_blocks.keys()
        if differences:
            raise AgheError(f"The graph has gained or lost {some(sorted(differences))} since the fit. {START_AGAIN}")
        for name, block in self._new_blocks.items():
            if block.modality == "vectors" and vector_width(block) != vector_width(self._old_blocks[name]):
                raise AgheError(f"The vectors of {name} have another length than in the fit. {START_AGAIN}")

    def place(self, frozen: bool) -> Space:
        """The space with today's graph in it. With `frozen`, nodes that were there keep their vectors exactly."""
        self.check_fits()
        space = self.space.model_copy(deep=True)
        space.graph = Ref.to(self.after.built)
        space.images |= _saved_surveys(self.after, list(self.after.image_finder.surveys))
        space.features = {name: self._place_block(block) for name, block in self._new_blocks.items()}
        if space.walks and self._links_changed:
            fitted = self.before.resolve(space.walks)
            key = key_of(WALKS, [fitted.key, self.after.built.key, frozen])
            space.walks = Ref.to(self.after.fit(key, partial(place_walks, self.after, fitted, self.change, frozen)))

        thaws = self.space.frozen and not frozen
        if self._links_changed or space.features != self.space.features or thaws:
            placed = replace(self.after, space=space)
            for name, held in space.compositions.items():
                result = Plan.of(placed, name, held.dim).place(self.before.resolve(held.vectors), self.change, frozen)
                held.vectors = Ref.to(result)
            space.frozen = frozen
            space.revision = digest_of([held.vectors.key for held in space.compositions.values()])
        return space

    @cached_property
    def _links_changed(self) -> bool:
        """Also where the same links now join other nodes."""
        if self.before.outline.structure != self.after.outline.structure:
            return True
        return any(
            not nodes.ids.equals(self.before.graph.nodes[name].ids) for name, nodes in self.after.graph.nodes.items()
        )

    @cached_property
    def _old_blocks(self) -> dict[str, FeatureBlock]:
        return self._blocks(self.before)

    @cached_property
    def _new_blocks(self) -> dict[str, FeatureBlock]:
        return self._blocks(self.after)

    def _blocks(self, pipeline: Pipeline) -> dict[str, FeatureBlock]:
        plans = [Plan.of(pipeline, name, held.dim) for name, held in self.space.compositions.items()]
        return {block.name: block for plan in plans for block in plan.features}

    def _place_block(self, block: FeatureBlock) -> Ref:
        old = self._old_blocks[block.name]
        ref = self.space.features[block.name]
        if old.digest == block.digest:
            return ref
        fitted = self.before.resolve(ref)
        write = partial(place_features, self.before, old, fitted, block)
        return Ref.to(self.after.fit(key_of(FEATURES, [fitted.key, block.digest]), write))


def _shape(pipeline: Pipeline) -> list[str]:
    outline = pipeline.outline
    relations = [f"the relation {name} ({edges.source} to {edges.target})" for name, edges in outline.edges.items()]
    return [*(f"the node type {name}" for name in outline.nodes), *relations]


def _saved_surveys(pipeline: Pipeline, node_types: list[str]) -> dict[str, Ref]:
    finder = pipeline.image_finder
    refs = {}
    for name in node_types:
        survey = finder.surveys[name]
        key = key_of(IMAGES, [sorted(survey.found.items()), survey.located.problems])
        saved = pipeline.workspace.durable.get_or_compute(key, partial(finder.save, name))
        refs[name] = Ref.to(saved)
        if finder.refresh and survey.located.problems:
            for text in problem_notes(survey.located, pipeline.runtime.offline):
                log.warning("%s: %s", name, text)
            log.info("These are masked as missing. All are named in %s", saved.folder / "problems.json")
    return refs

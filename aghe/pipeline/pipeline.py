"""Stages 2 and 3 for one graph and recipe: each result comes from the space, or the cache, or is computed."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from aghe.compose.composition import DEFAULT, canonical
from aghe.compose.embedded import EmbeddedGraph, Embedding, FeatureBlock, Owners
from aghe.compute.runtime import Runtime
from aghe.encode.encoder import Encoder, encoder_settings, is_pretrained, make_encoder
from aghe.encode.hub import identify
from aghe.errors import AgheError
from aghe.graph.graph import Graph, Modality
from aghe.graph.outline import Outline
from aghe.io.images.finder import ImageFinder
from aghe.io.images.locate import Located
from aghe.io.result import Compute, Result, Stage
from aghe.pipeline import features, walks
from aghe.pipeline.compositions import Plan, space_id_of
from aghe.recipe.fitted import section_of, settings_in
from aghe.recipe.recipe import Recipe
from aghe.store.graphs import load_graph, outline_without
from aghe.store.keys import key_of
from aghe.store.spaces import Ref, Space
from aghe.store.workspace import Workspace

if TYPE_CHECKING:
    from aghe.compose.inputs import CompositionInputs

START_AGAIN = "Run `aghe embed --fresh`, which starts a new space."

log = logging.getLogger(__name__)


@dataclass
class Memo:
    """What one command has found out. A pipeline shares it with its views."""

    graph: Graph | None = None
    results: dict[str, Result] = field(default_factory=dict)
    revisions: dict[tuple[str, str | None], str] = field(default_factory=dict)


@dataclass
class Pipeline(EmbeddedGraph):
    """
    Attributes:
        stated: The recipe as the user stated it, without the values that the space has pinned.
        stored_graph: The whole graph.
        space: A space in which that graph is placed. What it holds is used wherever the settings and content agree.
        default: The composition that is meant where none is named.
        dims: The width that was asked for each composition.
        durable: Whether what is fitted is meant for a space, and so must not go into the cache.
        keep: Adds a newly fitted composition to the current space where it belongs there, and has this `enter` it.
        held_out: For a view: the mask of each relation's edges that it does not see.
        hidden: For a view: the modalities and number columns that it does not see.
    """

    workspace: Workspace
    recipe: Recipe
    stated: Recipe
    runtime: Runtime
    stored_graph: Result
    image_finder: ImageFinder
    space: Space | None = None
    default: str | None = None
    dims: Mapping[str, int | None] = field(default_factory=dict)
    durable: bool = False
    keep: Callable[["Pipeline", Plan], None] | None = None
    held_out: Mapping[str, np.ndarray] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    memo: Memo = field(default_factory=Memo)

    @property
    def built(self) -> Result:
        return self.stored_graph

    @cached_property
    def graph(self) -> Graph:
        if self.memo.graph is None:
            self.memo.graph = load_graph(self.built.folder, self.whole_outline)
        return self.memo.graph.without(self.held_out) if self.held_out else self.memo.graph

    @cached_property
    def whole_outline(self) -> Outline:
        return Outline.model_validate(self.built.info["outline"])

    @cached_property
    def outline(self) -> Outline:
        return outline_without(self.whole_outline, self.graph, self.held_out) if self.held_out else self.whole_outline

    @property
    def default_composition(self) -> str:
        return self.default or DEFAULT

    def images(self, node_type: str) -> Located:
        return self.image_finder.on_hand(node_type, self.graph.nodes[node_type]).located

    def blocks(self, of: Owners = "nodes") -> list[FeatureBlock]:
        return features.blocks_of(self, of)

    def encoder(self, modality: Modality) -> Encoder:
        settings = encoder_settings(modality, self.recipe)
        if self.holds(modality) and self.model_revision(modality) != settings.get("revision"):
            raise AgheError(f"The model in {settings['encoder']} has changed since the space was fitted. {START_AGAIN}")
        return make_encoder(modality, self.recipe, self.runtime)

    def features(self, block: FeatureBlock) -> Result:
        if held := self.held_features(block):
            return held
        return self.fit(features.key_of_features(self, block), partial(features.write_features, self, block))

    def walks(self) -> Result:
        return self.held_walks() or self.fit(walks.key_of_walks(self), partial(walks.fit_walks, self))

    def embedding(self, composition: str | None = None) -> Embedding:
        name = canonical(composition or self.default_composition)
        if held := self.held_embedding(name):
            return held
        plan = Plan.of(self, name, self.dims.get(name))
        result = plan.fit()
        if self.keep:
            self.keep(self, plan)
        return self.held_embedding(name) or Embedding(name, result, space_id_of(result))

    def composition_inputs(self, composition: str) -> "CompositionInputs":
        return Plan.of(self, composition, None).inputs()

    def cached(self, stage: Stage, inputs: Any, compute: Compute) -> Result:
        key = key_of(stage, inputs)
        return self.find(key) or self._remember(self.workspace.cache.get_or_compute(key, compute))

    def fitted(self, stage: Stage, embedding: Embedding, inputs: Any, compute: Compute) -> Result:
        if not embedding.stored:
            return self.cached(stage, [embedding.result.key, inputs], compute)
        key = key_of(stage, [embedding.composition, inputs], embedding.space)
        return self._remember(self.workspace.durable.get_or_compute(key, compute))

    def with_settings(self, **settings: Any) -> Self:
        return self._view(recipe=self.recipe.model_copy(update=settings))

    def without_content(self, names: Iterable[str]) -> Self:
        return self._view(hidden=self.hidden.union(names))

    def without_edges(self, held_out: Mapping[str, np.ndarray]) -> Self:
        masks = dict(self.held_out)
        for name, mask in held_out.items():
            earlier = masks.get(name, np.zeros(len(mask), bool))
            masks[name] = earlier.copy()
            masks[name][~earlier] = mask
        view = self._view(held_out=masks)
        # A stated metapath goes with a relation that is left empty.
        steps = {step.name for step in view.graph.schema.steps}
        paths = [path for path in self.recipe.metapath.paths if steps.issuperset(path)]
        view.recipe = self.recipe.model_copy(
            update={"metapath": self.recipe.metapath.model_copy(update={"paths": paths})}
        )
        return view

    def enter(self, space: Space, settings: dict[str, Any]) -> None:
        """Go on in a `space` that was just fitted, with the values that it has pinned, such as a model's revision."""
        self.space = space
        self.recipe = space.recipe.resolve(settings, space.settings)

    def holds(self, *sections: str) -> bool:
        """Whether the space was fitted with this recipe's seed, and its settings in these `sections`."""
        if self.space is None:
            return False
        fitted = {key: value for key, value in self.space.settings.items() if section_of(key) in ("seed", *sections)}
        return settings_in(self.recipe, fitted) == fitted

    def held_features(self, block: FeatureBlock) -> Result | None:
        if self.space and block.name in self.space.features and not block.altered and self.holds(block.modality):
            return self.resolve(self.space.features[block.name])
        return None

    def held_walks(self) -> Result | None:
        if self.space and self.space.walks and not self.held_out and self.holds("metapath"):
            return self.resolve(self.space.walks)
        return None

    def held_embedding(self, name: str) -> Embedding | None:
        if self.space is None or name not in self.space.compositions or self.held_out or self.hidden:
            return None
        held = self.space.compositions[name]
        if not self.holds(*map(section_of, self.space.settings)):
            return None
        result = self.resolve(held.vectors)
        return Embedding(name, result, held.space, result.info.get("drift"), stored=True)

    def resolve(self, ref: Ref) -> Result:
        return self.memo.results.get(ref.key) or self._remember(self.workspace.require(ref))

    def find(self, key: str) -> Result | None:
        """The result, if it has been computed, for a space or not."""
        result = self.memo.results.get(key) or self.workspace.durable.get(key) or self.workspace.cache.get(key)
        return self._remember(result) if result else None

    def fit(self, key: str, compute: Compute) -> Result:
        """A result of stage 2 or 3, which a space may come to refer to."""
        store = self.workspace.durable if self.durable else self.workspace.cache
        result = self.find(key) or store.get_or_compute(key, compute)
        if self.durable and result.folder.parent != store.folder:
            result = store.copy_in(key, result.folder, result.info)
        return self._remember(result)

    def model_revision(self, modality: Modality) -> str | None:
        """The exact revision of the modality's pretrained model, if it has one."""
        settings = encoder_settings(modality, self.recipe)
        if not is_pretrained(modality, self.recipe):
            return settings.get("revision")
        model = settings["encoder"], settings["revision"]
        if model not in self.memo.revisions:
            self.memo.revisions[model] = identify(*model, self.runtime.offline).revision
        return self.memo.revisions[model]

    def _remember(self, result: Result) -> Result:
        self.memo.results[result.key] = result
        return result

    def _view(self, **changes: Any) -> Self:
        """Nothing that a view fits enters a space."""
        return replace(self, durable=False, keep=None, **changes)

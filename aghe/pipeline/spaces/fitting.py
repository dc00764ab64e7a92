"""`aghe embed`: the one command that may start a new space."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from aghe.compose.composition import DEFAULT, canonical
from aghe.compose.embedded import Embedding
from aghe.encode.hub import identify
from aghe.errors import some
from aghe.pipeline.compositions import Plan, width_of
from aghe.pipeline.spaces import recipes
from aghe.pipeline.spaces.following import InSpace
from aghe.pipeline.spaces.placing import new_space, with_composition
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.store.spaces import Space

log = logging.getLogger(__name__)


def embed(
    tracker: SpaceTracker, compositions: Sequence[str], dim: int | None, settings: dict[str, Any], fresh: bool
) -> list[Embedding]:
    """Fit the `compositions` in the current space if it has the settings asked for, and otherwise in a new one."""
    overrides = tracker.settings | settings
    space = tracker.workspace.state().space
    default = space.default if space else None
    names = list(dict.fromkeys(map(canonical, compositions or [default or DEFAULT])))
    with tracker.runtime.in_force():
        reason: str | None = "--fresh was given"
        if space and not fresh:
            reason = _why_new(tracker, space, names, dim, overrides)
        if reason is None:
            return _embed_in_current(tracker, names, dim, overrides)
        embeddings = _embed_in_new(tracker, names, dim, overrides, fresh)
    if space:
        log.warning(
            "The vectors are in a new space, %s, as %s. They cannot be compared with those of %s, "
            "which stays until `aghe clean`.",
            embeddings[0].space,
            reason,
            space.id,
        )
    return embeddings


def _why_new(
    tracker: SpaceTracker, space: Space, names: list[str], dim: int | None, overrides: dict[str, Any]
) -> str | None:
    """Why the space cannot hold what `embed` is asked for, if so."""
    if tracker.is_foreign(space):
        return "the recipe is another one"
    stated = recipes.for_embedding(tracker.source.recipe, space, overrides)
    if changes := tracker.changes_in(space, stated):
        return f"{some(changes)} changed"
    recipe = stated.resolve(space.settings)
    for name in space.compositions.keys() & names:
        if dim is not None and dim != width_of(name, space.compositions[name].dim, recipe):
            return f"{name} has another --dim"
    for modality in ("text", "image"):
        model = space.settings.get(f"{modality}.encoder")
        if not model or not Path(model).expanduser().is_dir():
            continue
        if identify(model, None, offline=True).revision != space.settings[f"{modality}.revision"]:
            return f"the model in {model} changed"
    return None


def _embed_in_current(
    tracker: SpaceTracker, names: list[str], dim: int | None, overrides: dict[str, Any]
) -> list[Embedding]:
    with tracker.workspace.changing() as state:
        assert state.space
        stated = recipes.for_embedding(tracker.source.recipe, state.space, overrides)
        pipeline = InSpace(tracker.workspace, tracker.source, tracker.runtime, state, stated).follow(refresh=True)
    asked = tracker.source.recipe.build_overrides | overrides
    if kept := [f"{key}={value}" for key, value in stated.overrides.items() if key not in asked]:
        log.warning("Keeping the space's %s. `aghe embed --fresh` starts from the recipe alone.", some(kept, 9))
    pipeline.durable = True
    pipeline.keep = partial(tracker.keep, stated, {})
    pipeline.dims = dict.fromkeys(names, dim) | dict(pipeline.dims)
    embeddings = [pipeline.embedding(name) for name in names]
    with tracker.workspace.changing() as state:
        if state.space and pipeline.space and state.space.id == pipeline.space.id:
            state.space.default = names[-1]
            state.space.recipe = stated
    return embeddings


def _embed_in_new(
    tracker: SpaceTracker, names: list[str], dim: int | None, overrides: dict[str, Any], fresh: bool
) -> list[Embedding]:
    """The space becomes current only once it is whole."""
    stated = tracker.source.recipe.model_copy(update={"embed_overrides": overrides})
    with tracker.workspace.changing() as state:
        pipeline = tracker.beside(state, stated, {}, may_retire=True, fresh=fresh)
    pipeline.durable = True
    pipeline.image_finder.refresh = True
    first, *others = [Plan.of(pipeline, name, dim) for name in names]
    space = new_space(first, stated, state.space)
    for plan in others:
        space = with_composition(space, plan)
    space.default = names[-1]
    pipeline.enter(space, {})

    with tracker.workspace.changing() as state:
        # Another command may have fitted the same space meanwhile, and gone on from it.
        if state.current != space.id:
            state.make_current(space)
            state.graph = space.graph.key
            tracker.scores(pipeline).show()
    return [pipeline.embedding(name) for name in names]

"""What a workspace remembers between commands, and the jobs that follow from it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from aghe.compose.composition import DEFAULT, canonical
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice
from aghe.pipeline.carrying import START_AGAIN, Carrier
from aghe.pipeline.embedding import Embedding, embed
from aghe.pipeline.job import Job
from aghe.pipeline.source import Source, graph_result
from aghe.recipe.load import Overrides
from aghe.store.workspace import Workspace

log = logging.getLogger(__name__)

Names = str | Sequence[str] | None


def listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [] if names is None else [names]


def choices(what: str, names: Any, known: Sequence[str]) -> list[Any]:
    """The names, checked; by default the first known one. What is no string is the caller's own object."""
    chosen = [name.strip().lower() if isinstance(name, str) else name for name in listed(names)] or [known[0]]
    for name in chosen:
        if isinstance(name, str):
            check_choice(what, name, known)
    return [name for number, name in enumerate(chosen) if name not in chosen[:number]]


class Context:
    """The last `embed` leaves its composition, dimensions and settings for later commands to follow."""

    def __init__(self, workspace: Workspace, source: Source, settings: Overrides, runtime: Runtime) -> None:
        self.workspace, self.source, self.settings, self.runtime = workspace, source, dict(settings), runtime

    @property
    def embedded(self) -> dict[str, Any]:
        return self.workspace.state().get("embedded", {})

    def job(self, settings: Overrides | None = None) -> Job:
        recipe = self.source.recipe(self.embedded.get("settings", {}) | self.settings if settings is None else settings)
        built = graph_result(self.workspace, self.source, recipe, may_use_stored=True)
        return Job(self.workspace, self.source, recipe, self.runtime, built)

    @contextmanager
    def working(self, settings: Overrides | None = None) -> Iterator[Job]:
        with self.runtime.in_force():
            job = self.job(settings)
            try:
                yield job
            finally:
                self.workspace.record_use(job.context)

    def compositions(self, names: Names) -> list[str]:
        return list(dict.fromkeys(map(canonical, listed(names) or [self.embedded.get("composition", DEFAULT)])))

    def dim(self, composition: str) -> int | None:
        return self.embedded.get("dims", {}).get(composition)

    def embeddings(self, job: Job, names: Names) -> list[Embedding]:
        found = [embed(job, name, self.dim(name)) for name in self.compositions(names)]
        if not self.workspace.state().get("space"):
            self.publish(job, found)
        return found

    def publish(self, job: Job, embeddings: Sequence[Embedding]) -> None:
        """Mark these as the vectors that the user holds, whose space `add` and `update` keep."""
        space = self.workspace.state().get("space") or {}
        kept = space["embeddings"] if space.get("context") == job.context else {}
        keys = kept | {embedding.composition: embedding.result.key for embedding in embeddings}
        self.workspace.remember(space={"graph": job.built.key, "context": job.context, "embeddings": keys})

    def published(self, job: Job) -> Embedding | None:
        """The default composition's vectors, if they are there and made from this graph. Nothing is computed."""
        space, (name,) = self.workspace.state().get("space") or {}, self.compositions(None)
        key = space["embeddings"].get(name) if space.get("graph") == job.built.key else None
        return Embedding(name, result) if key and (result := self.workspace.stored(key)) else None

    def carry(self, frozen: bool) -> list[Embedding]:
        """Carry the published vectors over to the graph as it is now."""
        space = self.workspace.state().get("space")
        if not space:
            raise AgheError("There are no vectors to go on from. Run `aghe embed` first.")
        with self.working() as job:
            job, graph = replace(job, refresh_downloads=True), self.workspace.stored(space["graph"])
            earlier = {
                name: result for name, key in space["embeddings"].items() if (result := self.workspace.stored(key))
            }
            if graph is None or not earlier:
                raise AgheError(f"The last vectors are no longer whole in the workspace. {START_AGAIN}")
            carrier = Carrier(job, graph, frozen)
            carried = [carrier.carry(name, self.dim(name), result) for name, result in earlier.items()]
            self.publish(job, carried)
            return carried

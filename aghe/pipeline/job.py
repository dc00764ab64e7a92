"""What every stage is run with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from aghe.graph.graph import Graph
from aghe.graph.storage import load_graph
from aghe.pipeline.source import Source
from aghe.recipe.recipe import Recipe
from aghe.runtime import Runtime
from aghe.workspace import Result, Workspace

Value = TypeVar("Value")


@dataclass
class Job:
    """With `refresh_downloads`, image URLs are asked for again; otherwise they stand as the last embed found them."""

    workspace: Workspace
    source: Source
    recipe: Recipe
    runtime: Runtime
    built: Result
    refresh_downloads: bool = False
    _done: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def graph(self) -> Graph:
        return load_graph(self.built.folder, self.outline)

    @property
    def outline(self) -> Mapping[str, Any]:
        return self.built.info["outline"]

    @property
    def structure(self) -> list[Any]:
        """All that walks and means depend on, for results' keys."""
        counts = {name: about["count"] for name, about in self.outline["nodes"].items()}
        facts = ("source", "target", "damping", "digest")
        return [counts, {name: [about[fact] for fact in facts] for name, about in self.outline["edges"].items()}]

    def once(self, key: Any, compute: Callable[[], Value]) -> Value:
        if key not in self._done:
            self._done[key] = compute()
        return self._done[key]

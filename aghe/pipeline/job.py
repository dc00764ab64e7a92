"""What every stage is run with."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from aghe.compute.runtime import Runtime
from aghe.graph.graph import Graph
from aghe.io.files import digest_of
from aghe.pipeline.source import Source
from aghe.recipe.recipe import Recipe
from aghe.store.graphs import links_table, load_graph, table_digest
from aghe.store.workspace import Result, Workspace

Value = TypeVar("Value")


@dataclass
class Job:
    """With `refresh_downloads`, image URLs are asked for again; otherwise they stand as the last embed found them.

    A job may see less than the whole graph. `held_out` masks edges; `hidden` names modalities, and
    number columns as type.column.
    """

    workspace: Workspace
    source: Source
    recipe: Recipe
    runtime: Runtime
    built: Result
    refresh_downloads: bool = False
    held_out: Mapping[str, np.ndarray] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    _done: dict[Any, Any] = field(default_factory=dict)  # Shared with the jobs that are derived from this one.

    @cached_property
    def graph(self) -> Graph:
        whole = self.once("graph", lambda: load_graph(self.built.folder, self.built.info["outline"]))
        return whole.without(self.held_out) if self.held_out else whole

    @cached_property
    def outline(self) -> Mapping[str, Any]:
        """Counts, and digests for results' keys. A digest covers only the edges that this job sees."""
        outline = copy.deepcopy(self.built.info["outline"])
        for name in self.held_out:
            about, edges = outline["edges"][name], self.graph.edges.get(name)
            if edges is None:
                del outline["edges"][name]
                continue
            about |= {"count": len(edges), "digest": table_digest([links_table(edges)])}
            for part, content in edges.content.items():
                about["content"][part]["digest"] = table_digest([content.columns])
        return outline

    @property
    def structure(self) -> list[Any]:
        """All that walks and means depend on, for results' keys."""
        counts = {name: about["count"] for name, about in self.outline["nodes"].items()}
        facts = ("source", "target", "damping", "undirected", "digest")
        return [counts, {name: [about[fact] for fact in facts] for name, about in self.outline["edges"].items()}]

    @cached_property
    def context(self) -> str:
        """Names the graph and the settings that vectors depend on."""
        return digest_of([self.built.key, self.recipe.model_dump(exclude={"svm", "xgboost", "sehgnn", "evaluate"})])

    def main_types(self) -> list[str]:
        """The catalogue's items: the labelled types, or else the recommended one, or else the one with most content."""
        nodes, relation = self.outline["nodes"], next(iter(self.recipe.recommend.weighted_relations()), None)
        if labelled := [name for name, about in nodes.items() if about["classes"]]:
            return labelled
        if relation in self.outline["edges"]:
            return [self.outline["edges"][relation]["target"]]
        return [
            max(
                nodes,
                key=lambda name: (any("text" in part for part in nodes[name]["content"]), len(nodes[name]["content"])),
            )
        ]

    def modalities(self) -> list[str]:
        owners = [*self.outline["nodes"].values(), *self.outline["edges"].values()]
        found = [part["modality"] for about in owners for part in about["content"].values()]
        return list(dict.fromkeys([*found, *("subgraph" for node in self.recipe.nodes.values() if node.subgraph)]))

    def set(self, **settings: Any) -> "Job":
        return replace(self, recipe=self.recipe.model_copy(update=settings))

    def without_modality(self, modality: str) -> "Job":
        return replace(self, hidden=self.hidden | {modality})

    def without_relation(self, relation: str) -> "Job":
        return self.without_edges({relation: np.ones(self.outline["edges"][relation]["count"], bool)})

    def without_edges(self, held_out: Mapping[str, np.ndarray]) -> "Job":
        """The masks are over the edges that this job sees. A stated metapath goes with a relation left empty."""
        masks = dict(self.held_out)
        for name, mask in held_out.items():
            earlier = masks.get(name, np.zeros(len(mask), bool))
            masks[name] = earlier.copy()
            masks[name][~earlier] = mask
        job = replace(self, held_out=masks)
        steps, settings = {step.name for step in job.graph.schema.steps}, self.recipe.metapath
        paths = [path for path in settings.paths if steps.issuperset(path)]
        return job.set(metapath=settings.model_copy(update={"paths": paths}))

    def once(self, key: Any, compute: Callable[[], Value]) -> Value:
        if key not in self._done:
            self._done[key] = compute()
        return self._done[key]

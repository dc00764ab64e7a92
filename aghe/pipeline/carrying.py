"""Carrying an embedding over to a changed graph, in the same space: the work of `add` and `update`."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.io.files import digest_of
from aghe.io.state import load_state
from aghe.pipeline.embedding import Embedding, Plan
from aghe.pipeline.features import encoder_of, write_features
from aghe.pipeline.job import Job
from aghe.pipeline.walks import WALKS, write_walks
from aghe.store.graphs import load_graph
from aghe.store.workspace import Result

START_AGAIN = "Run `aghe embed --fresh`, which starts a new space."


@dataclass(frozen=True)
class Carrier:
    """With `frozen`, nodes that were there keep their vectors exactly."""

    job: Job
    earlier_graph: Result
    frozen: bool

    @cached_property
    def before(self) -> Graph:
        return load_graph(self.earlier_graph.folder, self.earlier_graph.info["outline"])

    @cached_property
    def earlier_rows(self) -> dict[str, np.ndarray]:
        """Each node's row in the earlier graph, or -1."""
        return {name: self.before.nodes[name].rows_of(nodes.ids) for name, nodes in self.job.graph.nodes.items()}

    def carry(self, composition: str, dim: int | None, earlier: Result) -> Embedding:
        job, workspace = self.job, self.job.workspace
        plan = Plan.of(job, composition, dim)
        if plan.key() == earlier.key and (self.frozen or not earlier.info.get("frozen")):
            return Embedding(composition, earlier)
        inputs = {name: workspace.stored(key) for name, key in earlier.info["inputs"].items()}
        if (list(job.graph.nodes), job.graph.schema) != (
            list(self.before.nodes),
            self.before.schema,
        ) or inputs.keys() != plan.inputs().keys():
            raise AgheError(f"The graph has gained or lost a node type, a relation or a kind of content. {START_AGAIN}")
        wanted = {part.space: encoder_of(job, part.modality) for part in plan.parts}
        wanted |= {WALKS: job.recipe.metapath.model_dump(exclude={"paths"})} if plan.walks else {}
        same = all(found and wanted[name].items() <= found.info.items() for name, found in inputs.items())
        if not same or digest_of(plan.settings()) != earlier.info["settings"]:
            raise AgheError(f"The settings or models have changed since the vectors were made. {START_AGAIN}")

        for name, key in plan.inputs().items():
            fitted, current = inputs[name], workspace.stored(key)
            assert fitted
            if key != fitted.key and not (current and current.info.get("carried_from") == fitted.key):
                part = next((part for part in plan.parts if part.space == name), None)
                write = (
                    partial(write_features, job, part, load_state(fitted.folder / "state"))
                    if part
                    else partial(self._write_walks, fitted)
                )
                workspace.carry(key, fitted, write, self.frozen)
        return Embedding(
            composition, workspace.carry(plan.key(), earlier, partial(self._compose, plan, earlier), self.frozen)
        )

    def _laid_out(self, node_type: str, values: np.ndarray) -> np.ndarray:
        """Earlier values in this graph's rows, with zeros for new nodes."""
        rows = self.earlier_rows[node_type]
        moved = values[rows]
        moved[rows < 0] = 0
        return moved

    def _write_walks(self, earlier: Result, folder: Path) -> dict[str, Any]:
        from aghe.compose.metapath2vec import NodeVectors, refreshed

        job = self.job

        def each(suffix: str) -> dict[str, np.ndarray]:
            return {
                name: self._laid_out(name, np.load(earlier.folder / f"{name}{suffix}.npy")) for name in job.graph.nodes
            }

        present = each(".present")
        start = NodeVectors(
            {name: MaskedMatrix(values, present[name]) for name, values in each("").items()},
            each(".contexts"),
            each(".visits"),
        )
        mobility = np.concatenate([self._changed_share(name) * (not self.frozen) for name in job.graph.nodes])
        return write_walks(
            job, refreshed(job.graph, start, mobility, job.recipe.metapath, job.recipe.seed, job.runtime), folder
        )

    def _changed_share(self, node_type: str) -> np.ndarray:
        """How many of each node's neighbours have come or gone, as a share of them."""
        graph = self.job.graph
        changed, total = np.zeros((2, len(graph.nodes[node_type])))
        for step in graph.schema.steps_from(node_type):
            now, then, starts = graph.adjacency(step).tocoo(), self.before.adjacency(step), self.earlier_rows[node_type]
            rows, columns = starts[now.row], self.earlier_rows[step.end][now.col]
            stayed = (rows >= 0) & (columns >= 0) & (then[np.maximum(rows, 0), np.maximum(columns, 0)] > 0)
            both = np.bincount(now.row, minlength=len(total)) + self._laid_out(node_type, np.diff(then.indptr))
            changed += both - 2 * np.bincount(now.row, stayed, len(total))
            total += both
        return changed / np.maximum(total, 1)

    def _compose(self, plan: Plan, earlier: Result, folder: Path) -> dict[str, Any]:
        info, drift = plan.compose(folder, fitted=earlier.folder), {}
        for name, rows in self.earlier_rows.items():
            old, new = MaskedMatrix.load(earlier.folder / name), np.load(folder / f"{name}.npy", mmap_mode="r+")
            kept = np.flatnonzero((rows >= 0) & old.present[rows])
            if self.frozen:
                new[kept] = old.values[rows[kept]]
                new.flush()
            few = kept[sample_rows(len(kept), 0)]
            distances = np.square(unit_rows(new[few]) - unit_rows(old.values[rows[few]])).sum(axis=1) / 2
            drift[name] = {
                "new": int((rows < 0).sum()),
                "removed": len(old.present) - int((rows >= 0).sum()),
                "mean_cosine_distance": float(distances.mean()) if len(few) else 0.0,
            }
        return info | {"space": earlier.info["space"], "drift": drift, "frozen": self.frozen}

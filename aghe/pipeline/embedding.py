"""Stage 3 in the workspace: a composition for every node type."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.compose.composition import blocks_of, canonical
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError, check_choice
from aghe.io.files import digest_of
from aghe.io.state import load_state, save_state
from aghe.pipeline.features import Part, features_key, features_result, load_features, parts_of
from aghe.pipeline.footprint import check_footprint
from aghe.pipeline.job import Job
from aghe.pipeline.walks import WALKS, walks_key, walks_result
from aghe.store.workspace import Result

if TYPE_CHECKING:
    from aghe.compose.inputs import CompositionInputs

MAX_DIM = 4096


@dataclass(frozen=True, eq=False)
class Embedding(Mapping[str, np.ndarray]):
    """A float32 matrix for each node type, with rows in the order of the graph's ids."""

    composition: str
    result: Result

    @property
    def info(self) -> dict[str, Any]:
        return {"composition": self.composition, **self.result.info}

    def block(self, node_type: str) -> MaskedMatrix:
        check_choice("node type", node_type, list(self))
        return MaskedMatrix.load(self.result.folder / node_type)

    def __getitem__(self, node_type: str) -> np.ndarray:
        return self.block(node_type).values

    def __contains__(self, node_type: object) -> bool:
        return node_type in self.result.info["dims"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.result.info["dims"])

    def __len__(self) -> int:
        return len(self.result.info["dims"])


@dataclass(frozen=True)
class Plan:
    """What a composition is made of."""

    job: Job
    blocks: list[str]
    dim: int | None
    parts: list[Part]
    walks: bool

    @classmethod
    def of(cls, job: Job, composition: str, dim: int | None) -> "Plan":
        blocks, recipe = blocks_of(composition), job.recipe
        if dim is not None and not 1 <= dim <= MAX_DIM:
            raise AgheError(f"--dim must be from 1 to {MAX_DIM}, not {dim}.")
        parts = parts_of(job, "nodes") if set(blocks) - {"metapath", "edges"} else []
        parts += parts_of(job, "edges") if {"edges", "full"} & set(blocks) else []
        walks = bool(job.outline["edges"]) and ("metapath" in blocks or ("full" in blocks and recipe.full.metapath > 0))
        if not parts and not walks:
            raise AgheError(f'"{composition}" has nothing to work with: {_lacking(blocks[0])}.')
        return cls(job, blocks, dim or (recipe.full.dim if blocks == ["full"] else None), parts, walks)

    def settings(self) -> list[Any]:
        recipe, sehgnn = self.job.recipe, self.job.recipe.sehgnn
        own = {"sehgnn": [sehgnn.hops, sehgnn.max_paths, sehgnn.memory_gb], "full": recipe.full.model_dump()}
        return [self.blocks, self.dim, recipe.seed, recipe.scaling, [own.get(block) for block in self.blocks]]

    def inputs(self) -> dict[str, str]:
        keys = {part.space: features_key(self.job, part) for part in self.parts}
        return keys | ({WALKS: walks_key(self.job)} if self.walks else {})

    def key(self) -> str:
        return self.job.workspace.key("embedding", [self.settings(), self.job.structure, self.inputs()])

    def composer(self) -> "CompositionInputs":
        from aghe.compose.inputs import CompositionInputs

        job = self.job
        nodes, edges = (
            load_features(job, [part for part in self.parts if part.kind == kind]) for kind in ("nodes", "edges")
        )
        vectors = (
            {name: MaskedMatrix.load(walks_result(job).folder / name) for name in job.graph.nodes} if self.walks else {}
        )
        job.runtime.limit_numba_threads()
        return CompositionInputs(
            job.graph, job.recipe, nodes, edges, vectors, {p.space: p.modality for p in self.parts}
        )

    def compose(self, folder: Path, fitted: Path | None = None) -> dict[str, Any]:
        """Write each type's vectors and fitted state. With `fitted`, the state in that folder is used instead."""
        from aghe.compose.compose import JOINED, SCALERS, compose, notes_on

        job, blocks, composer = self.job, self.blocks, self.composer()
        info: dict[str, Any] = {"dims": {}, "empty": {}, "pieces": {}, "notes": []}
        for name in job.graph.nodes:
            stems = {step: f"{name}.{step}.state" for step in (*blocks, JOINED, SCALERS)}
            states = {
                step: load_state(fitted / stem)
                for step, stem in stems.items()
                if fitted and (fitted / f"{stem}.json").exists()
            }
            block = compose(composer, blocks, name, self.dim, states)
            block.save(folder / name)
            for step, state in states.items():
                save_state(state, folder / stems[step])
            info["dims"][name], info["empty"][name] = block.values.shape[1], int((~block.present).sum())
            del block  # It may be gigabytes, and the next type needs the room.
            info["pieces"][name] = {step: [piece["name"] for piece in states[step]["pieces"]] for step in blocks}
            info["notes"] += notes_on(composer, blocks, name, states)
        if "full" in blocks:
            found = {"features": any(part.kind == "nodes" for part in self.parts), "metapath": bool(job.graph.edges)}
            info["notes"] += [f"full goes without {step}, as {_lacking(step)}" for step in found if not found[step]]
        return info | {
            "encoders": {part.space: features_result(job, part).info for part in self.parts},
            "metapath": walks_result(job).info if self.walks else None,
            "inputs": self.inputs(),
            "settings": digest_of(self.settings()),
            "space": self.key().rpartition("-")[2],
            "drift": None,
        }


def embed(job: Job, composition: str, dim: int | None = None) -> Embedding:
    """Reuses every stored result that still fits. A repeated call imports no model."""
    plan = Plan.of(job, composition, dim)
    if not job.workspace.stored(key := plan.key()):
        check_footprint(job, plan.parts, plan.walks, plan.dim)
    return Embedding(canonical(composition), job.workspace.result(key, plan.compose))


def _lacking(block: str) -> str:
    return {
        "metapath": "there are no edges to walk",
        "edges": "there are no edges with features",
        "full": "there are no edges, and no text, images, numbers, categories or vectors",
    }.get(block, "there are no text, images, numbers, categories or vectors within reach")

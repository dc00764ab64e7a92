"""Stage 3 in the workspace: MetaPath2Vec, and compositions for every node type."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aghe.block import Block, State, save_state
from aghe.compose.composition import blocks_of, canonical
from aghe.errors import AgheError, check_choice
from aghe.graph.schema import path_name
from aghe.pipeline.features import Part, features_key, features_result, parts_of
from aghe.pipeline.job import Job
from aghe.workspace import Result

log = logging.getLogger(__name__)

MAX_DIM = 4096


@dataclass(frozen=True, eq=False)
class Embedding(Mapping[str, np.ndarray]):
    """A float32 matrix for each node type, with rows in the order of the graph's ids."""

    composition: str
    result: Result

    @property
    def info(self) -> dict[str, Any]:
        return {"composition": self.composition, **self.result.info}

    def block(self, node_type: str) -> Block:
        check_choice("node type", node_type, list(self))
        return Block.load(self.result.folder / node_type)

    def __getitem__(self, node_type: str) -> np.ndarray:
        return self.block(node_type).values

    def __contains__(self, node_type: object) -> bool:
        return node_type in self.result.info["dims"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.result.info["dims"])

    def __len__(self) -> int:
        return len(self.result.info["dims"])


def embed(job: Job, composition: str, dim: int | None = None) -> Embedding:
    """Reuses every stored result that still fits. A repeated call imports no model."""
    composition = canonical(composition)
    blocks, recipe = blocks_of(composition), job.recipe
    if dim is not None and not 1 <= dim <= MAX_DIM:
        raise AgheError(f"--dim must be from 1 to {MAX_DIM}, not {dim}.")
    if blocks == ["full"]:
        dim = dim or recipe.full.dim
    parts = parts_of(job, "nodes") if set(blocks) - {"metapath", "edges"} else []
    parts += parts_of(job, "edges") if {"edges", "full"} & set(blocks) else []
    walks = bool(job.outline["edges"]) and ("metapath" in blocks or ("full" in blocks and recipe.full.metapath > 0))
    inputs = [
        [blocks, dim, recipe.seed, job.structure, walks and _walks_key(job)],
        {part.space: features_key(job, part) for part in parts},
        [getattr(recipe, block).model_dump() for block in blocks if block in ("sehgnn", "full")],
    ]
    key = job.workspace.key("embedding", inputs)
    return Embedding(
        composition, job.workspace.result(key, lambda folder: _compose(job, blocks, dim, parts, walks, folder))
    )


def _compose(
    job: Job, blocks: list[str], dim: int | None, parts: Sequence[Part], walks: bool, folder: Path
) -> dict[str, Any]:
    from aghe.compose.blocks import Composer, Ingredients
    from aghe.compose.compose import compose

    if not parts and not walks:
        raise AgheError(f'"{"+".join(blocks)}" has nothing to work with: {_lacking(blocks[0])}.')
    encoded = {part.space: features_result(job, part) for part in parts}
    features: dict[str, dict[str, dict[str, Block]]] = {"nodes": {}, "edges": {}}
    for part in parts:
        features[part.kind].setdefault(part.owner, {})[part.space] = Block.load(encoded[part.space].folder / "features")
    walked = walks_result(job) if walks else None
    vectors = {name: Block.load(walked.folder / name) for name in job.graph.nodes} if walked else {}
    modalities = {part.space: str(part.modality) for part in parts}
    composer = Composer(job.graph, Ingredients(features["nodes"], features["edges"], vectors, modalities), job.recipe)

    job.runtime.limit_numba_threads()
    info: dict[str, Any] = {"dims": {}, "empty": {}, "pieces": {}, "notes": []}
    for name in job.graph.nodes:
        states: dict[str, State] = {}
        block = compose(composer, blocks, name, dim, states)
        block.save(folder / name)
        for step, state in states.items():
            save_state(state, folder / f"{name}.{step}.state")
        info["dims"][name], info["empty"][name] = block.values.shape[1], int((~block.present).sum())
        info["pieces"][name] = {step: [piece["name"] for piece in states[step]["pieces"]] for step in blocks}
        info["notes"] += [
            f"{name}: {step} is skipped, as {_lacking(step)}" for step in blocks if not states[step]["pieces"]
        ]
    if "full" in blocks:
        found = {"features": any(features["nodes"].values()), "metapath": bool(job.graph.edges)}
        info["notes"] += [f"full goes without {step}, as {_lacking(step)}" for step in found if not found[step]]
    return info | {
        "encoders": {space: result.info for space, result in encoded.items()},
        "metapath": walked and walked.info,
    }


def _lacking(block: str) -> str:
    return {
        "metapath": "there are no edges to walk",
        "edges": "there are no edges with features",
        "full": "there are no edges, and no text, images, numbers, categories or vectors",
    }.get(block, "there are no text, images, numbers, categories or vectors within reach")


def _walks_key(job: Job) -> str:
    return job.workspace.key("metapath2vec", [job.structure, job.recipe.metapath.model_dump(), job.recipe.seed])


def walks_result(job: Job) -> Result:
    def compute(folder: Path) -> dict[str, Any]:
        from aghe.compose.metapath2vec import metapath2vec, walk_cycles

        settings = job.recipe.metapath
        trained = metapath2vec(job.graph, settings, job.recipe.seed, job.runtime)
        for name in job.graph.nodes:
            trained.vectors[name].save(folder / name)
            np.save(folder / f"{name}.contexts.npy", trained.contexts[name].values)
        return settings.model_dump() | {
            "paths": [path_name(path) for path in walk_cycles(job.graph.schema, settings)],
            "steps": trained.steps,
            "isolated": {name: int((~block.present).sum()) for name, block in trained.vectors.items()},
        }

    return job.workspace.result(_walks_key(job), compute)

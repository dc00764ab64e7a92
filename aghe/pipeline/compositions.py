"""Stage 3 as stored results: a composition for every node type."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe.compose.change import GraphChange
from aghe.compose.composition import RETRIEVAL, blocks_of, lacking, needs_of, setting_keys
from aghe.compose.embedded import FeatureBlock
from aghe.compose.footprint import check_footprint
from aghe.compute.matrix import MaskedMatrix
from aghe.errors import AgheError
from aghe.io.result import Result, Stage
from aghe.io.state import State, load_state, save_state
from aghe.pipeline.features import key_of_features, resolved_settings
from aghe.pipeline.walks import WALKS, key_of_walks
from aghe.recipe.fitted import settings_in
from aghe.recipe.recipe import Recipe
from aghe.store.keys import key_of

if TYPE_CHECKING:
    from aghe.compose.inputs import CompositionInputs
    from aghe.pipeline.pipeline import Pipeline

COMPOSITION = Stage("embedding")
MAX_DIM = 4096


@dataclass(frozen=True)
class Plan:
    """What a composition is made of, in one pipeline."""

    pipeline: "Pipeline"
    name: str
    dim: int | None
    features: list[FeatureBlock]
    walks: bool

    @classmethod
    def of(cls, pipeline: "Pipeline", name: str, dim: int | None) -> "Plan":
        if name == RETRIEVAL:
            from aghe.pipeline.retrieval import RetrievalPlan

            return RetrievalPlan.of_graph(pipeline, dim)
        if dim is not None and not 1 <= dim <= MAX_DIM:
            raise AgheError(f"--dim must be from 1 to {MAX_DIM}, not {dim}.")
        blocks = blocks_of(name)
        needs = needs_of(blocks, pipeline.recipe)
        features = pipeline.blocks("nodes") if needs.node_features else []
        features += pipeline.blocks("edges") if needs.edge_features else []
        walks = needs.walks and bool(pipeline.outline.edges)
        if not features and not walks:
            raise AgheError(f'"{name}" has nothing to work with: {lacking(blocks[0])}.')
        return cls(pipeline, name, dim, features, walks)

    @property
    def width(self) -> int | None:
        return width_of(self.name, self.dim, self.pipeline.recipe)

    def settings(self) -> dict[str, Any]:
        """Every setting that the composition depends on, by its dotted key, less those that the space has already."""
        pipeline = self.pipeline
        settings = self._own_settings()
        if self.walks:
            settings |= settings_in(pipeline.recipe, ["metapath"])
        for block in self.features:
            if not pipeline.held_features(block):
                encoder = resolved_settings(pipeline, block.modality)
                settings |= {f"{block.modality}.{key}": value for key, value in encoder.items()}
        return settings

    def fit(self) -> Result:
        """Reuses every stored result that still fits, so a repeated call imports no model."""
        pipeline = self.pipeline
        keys = self._input_keys()
        key = key_of(COMPOSITION, [self.name, self.width, self._own_settings(), pipeline.outline.structure, keys])
        if not pipeline.find(key):
            to_compute = {name for name, input_key in keys.items() if not pipeline.find(input_key)}
            check_footprint(pipeline, self.features, self.walks, self.width, to_compute, pipeline.workspace.path)
        return pipeline.fit(key, self._fit_into)

    def place(self, fitted: Result, change: GraphChange, frozen: bool) -> Result:
        """Compose today's graph with the state in `fitted`. With `frozen`, earlier nodes keep their vectors exactly."""

        def write(folder: Path) -> dict[str, Any]:
            info = self._place_into(folder, fitted, change)
            drift = {}
            for name in info["dims"]:
                old = MaskedMatrix.load(fitted.folder / name)
                new = np.load(folder / f"{name}.npy", mmap_mode="r+")
                if frozen:
                    kept = change.kept_rows(name, old)
                    new[kept] = old.values[change.earlier_rows[name][kept]]
                    new.flush()
                drift[name] = change.drift(name, old, new)
            return info | {"drift": drift, "frozen": frozen}

        inputs = [fitted.key, self._input_keys(), self.pipeline.built.key, frozen]
        return self.pipeline.fit(key_of(COMPOSITION, inputs), write)

    def inputs(self) -> "CompositionInputs":
        from aghe.compose.inputs import CompositionInputs

        pipeline = self.pipeline
        node_features = pipeline.load_features(block for block in self.features if block.of == "nodes")
        edge_features = pipeline.load_features(block for block in self.features if block.of == "edges")
        walk_vectors = {}
        if self.walks:
            folder = pipeline.walks().folder
            walk_vectors = {name: MaskedMatrix.load(folder / name) for name in pipeline.graph.nodes}
        modalities = {block.name: block.modality for block in self.features}
        pipeline.runtime.limit_numba_threads()
        return CompositionInputs(
            pipeline.graph, pipeline.recipe, node_features, edge_features, walk_vectors, modalities
        )

    def _own_settings(self) -> dict[str, Any]:
        return settings_in(self.pipeline.recipe, ["seed", "scaling", *setting_keys(blocks_of(self.name))])

    def _input_keys(self) -> dict[str, str]:
        pipeline = self.pipeline
        keys = {}
        for block in self.features:
            held = pipeline.held_features(block)
            keys[block.name] = held.key if held else key_of_features(pipeline, block)
        if self.walks:
            held = pipeline.held_walks()
            keys[WALKS.name] = held.key if held else key_of_walks(pipeline)
        return keys

    def _fit_into(self, folder: Path) -> dict[str, Any]:
        return self._compose(folder, fitted=None)

    def _place_into(self, folder: Path, fitted: Result, change: GraphChange) -> dict[str, Any]:
        return self._compose(folder, fitted.folder)

    def _encoders(self) -> dict[str, Any]:
        return {"encoders": {block.name: self.pipeline.features(block).info for block in self.features}}

    def _compose(self, folder: Path, fitted: Path | None) -> dict[str, Any]:
        """Write each type's vectors and state. The state is read from the folder `fitted`, or else fitted now."""
        from aghe.compose.compose import compose, notes_on

        pipeline = self.pipeline
        blocks = blocks_of(self.name)
        inputs = self.inputs()
        info: dict[str, Any] = {"dims": {}, "empty": {}, "pieces": {}, "notes": []}
        for name in pipeline.graph.nodes:
            states = _load_states(fitted, name) if fitted else {}
            vectors = compose(inputs, blocks, name, self.width, states)
            vectors.save(folder / name)
            for step, state in states.items():
                save_state(state, folder / f"{name}.{step}.state")
            info["dims"][name] = vectors.values.shape[1]
            info["empty"][name] = int((~vectors.present).sum())
            del vectors  # It may be gigabytes, and the next type needs the memory.
            info["pieces"][name] = {block: [piece["name"] for piece in states[block]["pieces"]] for block in blocks}
            info["notes"] += notes_on(inputs, blocks, name, states)
        info["notes"] = list(dict.fromkeys(info["notes"]))
        info |= self._encoders()
        info["metapath"] = pipeline.walks().info if self.walks else None
        info["inputs"] = self._input_keys()
        return info


def width_of(composition: str, dim: int | None, recipe: Recipe) -> int | None:
    """A composition's number of dimensions, where `--dim` or the recipe fixes it."""
    if dim is None and composition == "full":
        return recipe.full.dim
    return dim


def space_id_of(fit: Result) -> str:
    """The same fit gives the same id, in any workspace."""
    return fit.key.removeprefix(f"{COMPOSITION.name}-")


def _load_states(folder: Path, node_type: str) -> dict[str, State]:
    """By the step of the composition that each belongs to."""
    stems = [path.with_suffix("") for path in sorted(folder.glob(f"{node_type}.*.state.json"))]
    return {stem.name.split(".")[-2]: load_state(stem) for stem in stems}

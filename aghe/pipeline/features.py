"""Stage 2 in the workspace: one stored result for each encoder's output."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import WITHOUT_DOWNLOAD, encode, encoder_settings, make_encoder
from aghe.encode.hub import identify
from aghe.graph.graph import Content, Modality
from aghe.io.files import digest_of
from aghe.io.state import State, save_state
from aghe.pipeline.images import images_to_encode
from aghe.pipeline.job import Job
from aghe.store.graphs import table_digest
from aghe.store.workspace import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """One encoder's input. `kind` is "nodes" or "edges", and `owner` the type or relation."""

    kind: str
    owner: str
    name: str
    modality: Modality
    digest: str
    content: Callable[[], Content]

    @property
    def space(self) -> str:
        return f"{self.owner}.{self.name}" if self.kind == "nodes" else f"{self.owner}.edge_{self.name}"


def parts_of(job: Job, kind: str) -> list[Part]:
    def stored(owner: str, name: str) -> Content:
        return getattr(job.graph, kind)[owner].content[name]

    parts = []
    for owner, about in job.outline[kind].items():
        for name, part in about["content"].items():
            if part["modality"] in job.hidden:
                continue
            if part["modality"] == "numbers" and any(hidden.startswith(f"{owner}.") for hidden in job.hidden):
                columns = stored(owner, name).columns
                if shown := [column for column in columns.column_names if f"{owner}.{column}" not in job.hidden]:
                    numbers = Content("numbers", columns.select(shown))
                    parts.append(
                        Part(kind, owner, name, "numbers", table_digest([numbers.columns]), partial(_same, numbers))
                    )
            elif part["modality"] != "image":
                parts.append(Part(kind, owner, name, part["modality"], part["digest"], partial(stored, owner, name)))
            elif (images := images_to_encode(job, owner).content).filled().any():
                digest = digest_of(images.columns["digest"].to_pylist())
                parts.append(Part(kind, owner, name, "image", digest, partial(_same, images)))
        node = job.recipe.nodes.get(owner) if kind == "nodes" else None
        if node and node.subgraph and node.subgraph.relations and "subgraph" not in job.hidden:
            digest = digest_of([job.structure, owner, node.subgraph.model_dump()])
            parts.append(Part(kind, owner, "subgraph", "subgraph", digest, partial(_neighbourhoods, job, owner)))
    return parts


def _same(content: Content) -> Content:
    return content


def _neighbourhoods(job: Job, node_type: str) -> Content:
    from aghe.graph.neighbourhoods import neighbourhoods

    spec = job.recipe.nodes[node_type].subgraph
    assert spec
    return neighbourhoods(job.graph, node_type, spec.relations, spec.hops, job.recipe.subgraph.max_nodes)


def encoder_of(job: Job, modality: Modality) -> dict[str, Any]:
    """The encoder's settings, with the exact revision of its model."""
    settings = encoder_settings(modality, job.recipe)
    if settings.get("encoder") in (None, WITHOUT_DOWNLOAD.get(modality)):
        return settings
    model = job.once(modality, lambda: identify(settings["encoder"], settings["revision"], job.runtime.offline))
    return settings | {"revision": model.revision}


def features_key(job: Job, part: Part) -> str:
    return job.workspace.key("features", [part.modality, part.digest, encoder_of(job, part.modality), job.recipe.seed])


def features_result(job: Job, part: Part) -> Result:
    return job.workspace.result(features_key(job, part), partial(write_features, job, part, None))


def write_features(job: Job, part: Part, state: State | None, folder: Path) -> dict[str, Any]:
    log.info("Encoding %s", part.space)
    block, state = encode(make_encoder(part.modality, job.recipe, job.runtime), part.content(), state)
    block.save(folder / "features")
    save_state(state, folder / "state")
    counts = {"present": int(block.present.sum()), "missing": int((~block.present).sum())}
    return {**encoder_of(job, part.modality), "modality": part.modality, "width": block.values.shape[1], **counts}


def load_features(job: Job, parts: Iterable[Part]) -> dict[str, dict[str, MaskedMatrix]]:
    """By owner, then by space."""
    features: dict[str, dict[str, MaskedMatrix]] = {}
    for part in parts:
        features.setdefault(part.owner, {})[part.space] = MaskedMatrix.load(
            features_result(job, part).folder / "features"
        )
    return features

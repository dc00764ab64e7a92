"""Stage 5 from the workspace: gathering the data set and its manifest."""

import importlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aghe import __version__
from aghe.compose.composition import make_block
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.memory import check_disk
from aghe.errors import AgheError, check_choice
from aghe.export.card import write_card
from aghe.export.dataset import SPLIT_FORMATS, Benchmark, Dataset
from aghe.export.folder import publish
from aghe.export.tables import edge_table, node_table
from aghe.io.files import digest_of
from aghe.pipeline.context import Context, Names
from aghe.pipeline.embedding import Embedding, Plan, embed
from aghe.pipeline.features import load_features, parts_of
from aghe.pipeline.images import images_on_hand
from aghe.pipeline.job import Job
from aghe.pipeline.prediction import Predicted, predict
from aghe.pipeline.trials import fused_embedding

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    float16: bool = False
    fused: bool = False
    split: str | None = None
    all_links: bool = False


def export(context: Context, formats: Sequence[str], compositions: Names, out: Path, options: Options) -> list[Path]:
    if (options.split or options.all_links) and not set(formats) & set(SPLIT_FORMATS):
        raise AgheError(f"--split and --all-links apply to the formats with a split: {', '.join(SPLIT_FORMATS)}.")
    paths = []
    with context.working() as job:
        for name in formats:
            dataset, manifest, keys = _gather(context, job, compositions, options, name)

            def write(folder: Path, name: str = name, dataset: Dataset = dataset, manifest: Any = manifest) -> None:
                if name not in (*SPLIT_FORMATS, "sehgnn"):
                    floats = sum(values.size for found in dataset.embeddings.values() for values in found.values())
                    size = floats * np.dtype(dataset.float_type).itemsize
                    check_disk("The export", size, out, "Use --float16 or another --out.")
                importlib.import_module(f"aghe.export.{name}").write(dataset, folder)
                write_card(name, manifest, folder)

            with job.workspace.lock("export"):
                paths += publish(out, name, digest_of([manifest, keys]), manifest, write)
    return list(dict.fromkeys(reversed(paths)))[::-1]


def frame(context: Context, name: str, compositions: Names) -> "pd.DataFrame":
    with context.working() as job:
        dataset = _gather(context, job, compositions, Options(), "parquet")[0]
    check_choice("node type or relation", name, [*dataset.graph.nodes, *dataset.relations])
    return (node_table if name in dataset.graph.nodes else edge_table)(dataset, name, slice(None)).to_pandas()


def hetero_data(context: Context, compositions: Names) -> Any:
    from torch_geometric.data import HeteroData

    from aghe.export.pyg import stores

    with context.working() as job:
        return HeteroData.from_dict(stores(_gather(context, job, compositions, Options(), "pyg")[0]))


def _gather(
    context: Context, job: Job, compositions: Names, options: Options, export_format: str
) -> tuple[Dataset, dict[str, Any], list[Any]]:
    benchmark = None
    if export_format in SPLIT_FORMATS:
        training, benchmark = _benchmark(job, options)
        embeddings = [embed(training, name, context.dim(name)) for name in context.compositions(compositions)]
    else:
        embeddings = context.embeddings(job, compositions)
        context.publish(job, embeddings)
    embeddings += [fused_embedding(job)] if options.fused else []
    choice = context.workspace.state().get("predicted")
    predicted = predict(job, dim=context.dim(choice["composition"]), **choice) if choice else Predicted()
    flags = {name: _flags(job, name, embeddings[0]) for name in job.graph.nodes}
    dataset = Dataset(
        name=job.recipe.name,
        graph=job.graph,
        embeddings={embedding.composition: embedding for embedding in embeddings},
        flags=flags,
        predictions=predicted.labels,
        clusters=predicted.clusters,
        predicted_edges=predicted.links,
        float_type=np.float16 if options.float16 else np.float32,
        benchmark=benchmark,
        tensors=partial(_tensors, job),
    )
    manifest = _manifest(job, embeddings) | {"predictions": choice and choice | {"links": list(predicted.links)}}
    manifest |= {"float16": options.float16, "split": benchmark and benchmark.about}
    keys = [job.built.key, [embedding.result.key for embedding in embeddings], predicted.keys]
    return dataset, manifest, [*keys, [[int(flag.sum()) for flag in own.values()] for own in flags.values()]]


def _benchmark(job: Job, options: Options) -> tuple[Job, Benchmark]:
    """A tenth of the links to test, a tenth to validate, and the job that sees only the rest."""
    from aghe.pipeline.links import default_split, held_out
    from aghe.pipeline.totals import without_totals
    from aghe.recommend.links import Links, Target
    from aghe.recommend.splits import LinkSplit

    target = Target.of(job.graph.schema, job.recipe.recommend)
    kind = options.split or default_split(job, target)
    check_choice("split for an export", kind, ("time", "date", "random"))
    rest, parts = job, {}
    for part, share in (("test", 0.1), ("valid", 1 / 9)):
        rest, held = held_out(rest, target, LinkSplit(kind, share, job.recipe.seed))
        parts[part] = held.answers
        if not held.answers.nnz or target.main not in rest.graph.edges:
            raise AgheError(f"{target.main} has too few links for a training, a validation and a test part by {kind}.")
    rest, totals = without_totals(rest, target)
    parts["train"] = Links.of(rest.graph, replace(target, relations={target.main: 1})).matrix
    about = {
        "relation": target.main,
        "by": kind,
        "vectors_from": "all links" if options.all_links else "training links",
        "left_out": totals,
    }
    own = [part for part in parts_of(rest, "nodes") if part.owner == target.items]
    features = {
        modality: list(
            load_features(rest, [part for part in own if part.modality == modality]).get(target.items, {}).values()
        )
        for modality in ("text", "image")
    }
    return job if options.all_links else rest, Benchmark(target, parts, rest.graph, features, about)


def _tensors(job: Job, node_type: str) -> Iterator[tuple[str, MaskedMatrix]]:
    pieces = make_block("sehgnn", job.recipe).pieces(Plan.of(job, "sehgnn", None).composer(), node_type, {})
    return ((piece.name, piece.matrix) for piece in pieces)


def _flags(job: Job, node_type: str, embedding: Embedding) -> Mapping[str, np.ndarray]:
    flags: dict[str, np.ndarray] = {}
    for content in job.graph.nodes[node_type].content.values():
        usable = images_on_hand(job, node_type).content if content.modality == "image" else content
        name = f"has_{content.modality}"
        flags[name] = flags.get(name, False) | usable.filled()
    return flags | {"has_embedding": embedding.block(node_type).present, "isolated": job.graph.isolated(node_type)}


def _manifest(job: Job, embeddings: Sequence[Embedding]) -> dict[str, Any]:
    about_data = {"name", "tables", "nodes", "edges", "graph", "recommend"}
    encoders = [encoder for embedding in embeddings for encoder in embedding.info["encoders"].values()]
    nodes, edges = job.outline["nodes"], job.outline["edges"]
    return {
        "aghe": __version__,
        "recipe": job.recipe.model_dump(include=about_data, exclude_defaults=True),
        # Download addresses may hold a key, so they stay out.
        "settings": job.recipe.model_dump(exclude={*about_data, "fetch", "tmdb"}),
        "models": {
            e["modality"]: {"name": e["encoder"], "revision": e["revision"]} for e in encoders if "encoder" in e
        },
        "inputs": job.built.info["inputs"],
        "nodes": {name: {key: about[key] for key in ("count", "classes")} for name, about in nodes.items()},
        "edges": {
            name: {key: about[key] for key in ("source", "target", "count", "undirected")}
            for name, about in edges.items()
        },
        "space": embeddings[0].info["space"],
        "drift": embeddings[0].info["drift"],
        "embeddings": [embedding.info for embedding in embeddings],
    }

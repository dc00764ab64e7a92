"""Stage 5: gathering the data set and its manifest, and writing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aghe import __version__
from aghe.classify.experiment import fused_embedding
from aghe.compose.composition import canonical, make_block
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.memory import check_disk
from aghe.errors import AgheError, check_choice
from aghe.evaluate.prediction import Predicted, PredictionChoice, predict
from aghe.export.card import write_card
from aghe.export.dataset import Benchmark, Dataset
from aghe.export.folder import publish
from aghe.export.formats import SPLIT_FORMATS, load_format
from aghe.export.manifest import Manifest, Model, NodeType, Relation, Split
from aghe.io.files import digest_of

LAYOUT = 4  # Raise it when a format's files change, so that earlier exports are written again.
TEST_SHARE = 0.1
ABOUT_DATA = {"name", "about", "tables", "nodes", "edges", "graph", "recommend"}


@dataclass(frozen=True)
class ExportOptions:
    """`Project.export` explains each field. `predictions` is what `predict` was last asked for."""

    compositions: Sequence[str] = ()
    predictions: PredictionChoice | None = None
    float16: bool = False
    fused: bool = False
    split: str | None = None
    all_links: bool = False


@dataclass(frozen=True)
class Gathered:
    dataset: Dataset
    manifest: Manifest
    key: str  # Equal keys mean equal files.


def gather(source: EmbeddedGraph, options: ExportOptions, with_split: bool) -> Gathered:
    """All that an export holds. One `with_split` gets vectors of the training links alone."""
    embedded = source
    benchmark = None
    if with_split:
        embedded, benchmark = _benchmark(source, options)
    names = dict.fromkeys(map(canonical, options.compositions or [source.default_composition]))
    embeddings = [embedded.embedding(name) for name in names]
    if options.fused:
        embeddings.append(fused_embedding(source))
    predicted = predict(source, options.predictions)[0] if options.predictions else Predicted()
    flags = {name: _flags(source, name, embeddings[0]) for name in source.graph.nodes}

    dataset = Dataset(
        name=source.recipe.name,
        graph=source.graph,
        embeddings={embedding.composition: embedding for embedding in embeddings},
        flags=flags,
        predictions=predicted.labels,
        clusters=predicted.clusters,
        predicted_edges=predicted.links,
        float_type=np.float16 if options.float16 else np.float32,
        benchmark=benchmark,
        tensors=partial(_tensors, source),
    )
    manifest = _manifest(source, embeddings, options, predicted, benchmark)
    flag_counts = [[int(flag.sum()) for flag in own.values()] for own in flags.values()]
    vectors = [embedding.result.key for embedding in embeddings]
    return Gathered(
        dataset, manifest, digest_of([LAYOUT, manifest, source.built.key, vectors, predicted.keys, flag_counts])
    )


def write_export(gathered: Gathered, export_format: str, out: Path) -> list[Path]:
    """Write the files into the folder `out`, unless they are there already, and return their paths."""
    dataset = gathered.dataset

    def write(folder: Path) -> None:
        if export_format not in (*SPLIT_FORMATS, "sehgnn"):
            floats = sum(values.size for embedding in dataset.embeddings.values() for values in embedding.values())
            size = floats * np.dtype(dataset.float_type).itemsize
            check_disk("The export", size, out, "Use --float16 or another --out.")
        load_format(export_format).write(dataset, folder)
        write_card(export_format, gathered.manifest, folder)

    return publish(out, export_format, gathered.key, gathered.manifest, write)


def _benchmark(source: EmbeddedGraph, options: ExportOptions) -> tuple[EmbeddedGraph, Benchmark]:
    """The view to embed; and a tenth of the links to test, a tenth to validate, and the rest to train."""
    from aghe.recommend.leaks import without_totals
    from aghe.recommend.splits import LinkSplit, default_kind, liked_pairs
    from aghe.recommend.target import Target

    target = Target.of(source.graph.schema, source.recipe.recommend)
    kind = options.split or default_kind(source.graph, target, TEST_SHARE)
    check_choice("split for an export", kind, ("time", "date", "last", "random"))
    rest = source
    parts = {}
    for part, share in (("test", TEST_SHARE), ("valid", TEST_SHARE / (1 - TEST_SHARE))):
        held = LinkSplit(kind, share, source.recipe.seed, at_least_one=True).apply(rest.graph, target)
        rest = rest.without_edges(held.masks)
        if target.main in rest.graph.edges:
            # A pair stands in one part only: the one in which it first came up.
            parts[part] = (held.answers > liked_pairs(rest.graph, target)).tocsr()
        if part not in parts or not parts[part].nnz:
            raise AgheError(f"{target.main} has too few links for a training, a validation and a test part by {kind}.")
    rest, left_out = without_totals(rest, target)
    parts["train"] = liked_pairs(rest.graph, target)

    vectors_from = "all links" if options.all_links else "training links"
    links = {part: parts[part].nnz for part in ("train", "valid", "test")}
    about = Split(relation=target.main, by=kind, links=links, vectors_from=vectors_from, left_out=left_out)
    features = {}
    for modality in ("text", "image"):
        blocks = [block for block in rest.blocks() if (block.owner, block.modality) == (target.items, modality)]
        features[modality] = list(rest.load_features(blocks).get(target.items, {}).values())
    return source if options.all_links else rest, Benchmark(target, parts, rest.graph, features, about)


def _tensors(source: EmbeddedGraph, node_type: str) -> Iterator[tuple[str, MaskedMatrix]]:
    for piece in make_block("sehgnn", source.recipe).pieces(source.composition_inputs("sehgnn"), node_type, {}):
        yield piece.name, piece.matrix


def _flags(source: EmbeddedGraph, node_type: str, embedding: Embedding) -> dict[str, np.ndarray]:
    """Each (nodes,): what a node has, and whether it has no edge."""
    flags: dict[str, np.ndarray] = {}
    for content in source.graph.nodes[node_type].content.values():
        usable = source.images(node_type).content if content.modality == "image" else content
        name = f"has_{content.modality}"
        flags[name] = flags.get(name, False) | usable.filled()
    if node_type in embedding:
        flags["has_embedding"] = embedding.block(node_type).present
    else:  # `retrieval` has vectors for users and items only.
        flags["has_embedding"] = np.zeros(len(source.graph.nodes[node_type]), bool)
    flags["isolated"] = source.graph.isolated(node_type)
    return flags


def _manifest(
    source: EmbeddedGraph,
    embeddings: Sequence[Embedding],
    options: ExportOptions,
    predicted: Predicted,
    benchmark: Benchmark | None,
) -> Manifest:
    encoders = [encoder for embedding in embeddings for encoder in embedding.info["encoders"].values()]
    models = {
        one["modality"]: Model(name=one["encoder"], revision=one["revision"]) for one in encoders if "encoder" in one
    }
    predictions: dict[str, Any] | None = None
    if options.predictions:
        predictions = options.predictions.model_dump() | {"links": list(predicted.links)}
    return Manifest(
        aghe=__version__,
        recipe=source.recipe.model_dump(include=ABOUT_DATA, exclude_defaults=True),
        # Download addresses may hold a key, so they stay out.
        settings=source.recipe.model_dump(exclude={*ABOUT_DATA, "fetch", "tmdb"}),
        models=models,
        inputs=source.built.info["inputs"],
        nodes={
            name: NodeType(count=nodes.count, classes=nodes.classes) for name, nodes in source.outline.nodes.items()
        },
        edges={
            name: Relation(source=edges.source, target=edges.target, count=edges.count, undirected=edges.undirected)
            for name, edges in source.outline.edges.items()
        },
        space=embeddings[0].space,
        drift=embeddings[0].info["drift"],
        embeddings=[dict(embedding.info) for embedding in embeddings],
        predictions=predictions,
        float16=options.float16,
        split=benchmark.about if benchmark else None,
    )

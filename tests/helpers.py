import io
import json
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from typer.testing import CliRunner

from aghe.build.build import build_graph
from aghe.cli.main import app
from aghe.graph.graph import Edges, Graph, Labels, Nodes
from aghe.io.tables.prepare import Tables
from aghe.recipe.load import validate

# Quick settings for tests that are not about images or walks.
LIGHT = {"nodes.concert.image": [], "metapath.walks_per_node": 2}
QUICK_SEHGNN = {"sehgnn.width": 16, "sehgnn.epochs": 40, "sehgnn.batch": 32}


@contextmanager
def working_in(folder):
    """A current folder and a cache for a module's fixture, which is set up before a test has its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("AGHE_CACHE", str(folder.with_name(f"{folder.name}-cache")))
        yield patch


def learn_posters_roughly(patch):
    """For tests that need vectors of images, but not good ones. It saves seconds a fit."""
    patch.setattr("aghe.encode.pixels.MAX_STEPS", 20)


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def build(recipe, files=None):
    """The graph of a recipe over files in the current folder, and its notes as one text."""
    write_files(files or {})
    tables = Tables(validate({"name": "test", **tomllib.loads(recipe)}), Path.cwd())
    graph = build_graph(tables)
    return graph, "\n".join(f"{note['about']}: {note['text']}" for note in tables.notes.entries)


def pairs(graph, relation):
    edges = graph.edges[relation]
    source, target = (graph.nodes[name].ids.to_pylist() for name in (edges.source_type, edges.target_type))
    return [(source[s], target[t]) for s, t in zip(edges.source, edges.target, strict=True)]


def nodes(count, labels=None, **more):
    ids = pa.array(map(str, range(count)), pa.large_string())
    if labels is not None:
        labels = np.asarray(labels)
        labels = Labels([f"c{n}" for n in range(labels.shape[1] if labels.ndim == 2 else labels.max() + 1)], labels)
    return Nodes(ids, ids, labels=labels, **more)


def graph_of(sizes, **relations):
    """Each relation is (source type, target type, pairs), with weights as an optional fourth."""
    edges = {}
    for name, (source, target, links, *weights) in relations.items():
        ends = np.array(links, np.int32).reshape(-1, 2).T
        edges[name] = Edges(source, target, *ends, weight=np.array(weights[0], float) if weights else None)
    return Graph({name: nodes(count) for name, count in sizes.items()}, edges)


def picture(seed=0, size=(24, 36), format="PNG"):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(file, format)
    return file.getvalue()


def neighbour_accuracy(vectors, classes):
    """How often a row's nearest other row has its class."""
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag(np.full(len(vectors), np.inf))
    return (np.asarray(classes)[distances.argmin(axis=1)] == classes).mean()

"""MetaPath2Vec (Dong, Chawla and Swami 2017): walks along metapaths, then skip-gram."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aghe.compose.skipgram import SkipGram
from aghe.compose.walks import Walker
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Schema
from aghe.recipe.settings import MetapathSettings

REFRESH_ROUNDS = 60


@dataclass(frozen=True)
class NodeVectors:
    """Both skip-gram matrices, and how often a round of walks visits each node, by node type.

    A node that no walk reached is not `present`.
    """

    vectors: dict[str, MaskedMatrix]
    contexts: dict[str, np.ndarray]
    visits: dict[str, np.ndarray]
    steps: int = 0


def walk_cycles(schema: Schema, settings: MetapathSettings) -> list[Metapath]:
    return [schema.cycle(names) for names in settings.paths] or schema.derived_cycles()


def metapath2vec(graph: Graph, settings: MetapathSettings, seed: int, runtime: Runtime) -> NodeVectors:
    runtime.limit_numba_threads()
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    length = settings.walk_length
    # On a large graph one round of shorter walks already visits each node many times.
    rounds = int(np.clip(settings.max_steps // max(1, walker.walks_per_round() * length), 1, settings.walks_per_node))
    length = int(
        np.clip(settings.max_steps // max(1, walker.walks_per_round()), min(length, 2 * settings.window), length)
    )
    # Every node that can be reached starts a walk in each round, so one round gives the frequencies.
    visits = np.zeros(walker.type_starts[-1] + 1, np.int64)
    for walks in walker.walks(1, length, seed):
        visits += np.bincount(walks.ravel() + 1, minlength=len(visits))
    model = _model(visits[1:], walker, settings.model_copy(update={"walk_length": length}), seed, runtime)
    rounds *= settings.epochs
    reached, steps = _train(model, walker.walks(rounds, length, seed), rounds * walker.walks_per_round(), runtime)
    return _by_type(graph, model, reached, visits[1:], steps)


def refreshed(
    graph: Graph, earlier: NodeVectors, mobility: np.ndarray, settings: MetapathSettings, seed: int, runtime: Runtime
) -> NodeVectors:
    """Go on from `earlier`, laid out for this graph. Short walks from the nodes that may move train only those."""
    runtime.limit_numba_threads()
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    settings = settings.model_copy(update={"walk_length": min(settings.walk_length, 2 * settings.window)})
    known = np.concatenate([block.present for block in earlier.vectors.values()])
    visits = np.concatenate(list(earlier.visits.values()))
    visits = np.where(known, visits, np.quantile(visits[known], 0.25) if known.any() else 1)
    model = _model(visits, walker, settings, seed, runtime)
    model.vectors[known] = np.concatenate([block.values for block in earlier.vectors.values()])[known]
    model.contexts[:], model.mobility[:] = np.concatenate(list(earlier.contexts.values())), np.where(known, mobility, 1)
    walks = walker.walks(REFRESH_ROUNDS, settings.walk_length, seed, model.mobility)
    reached, steps = _train(model, walks, REFRESH_ROUNDS * walker.walks_per_round(model.mobility), runtime)
    return _by_type(graph, model, reached | known, visits, steps)


def _model(visits: np.ndarray, walker: Walker, settings: MetapathSettings, seed: int, runtime: Runtime) -> SkipGram:
    if settings.kernel == "numba":
        return SkipGram(visits, walker.type_starts, settings, seed)
    if not importlib.util.find_spec("triton"):
        raise AgheError('metapath.kernel = "triton" needs Triton, which comes with torch for CUDA on Linux.')
    from aghe.compose.skipgram_triton import TritonSkipGram

    return TritonSkipGram(visits, walker.type_starts, settings, seed, runtime)


def _train(model: SkipGram, chunks: Iterator[np.ndarray], total: float, runtime: Runtime) -> tuple[np.ndarray, int]:
    """Returns which nodes were visited, and the number of steps."""
    reached, done, steps = np.zeros(len(model.mobility) + 1, bool), 0, 0
    with runtime.progress("MetaPath2Vec", round(total), "walks") as bar:
        for walks in chunks:
            model.train(walks, done / total, (done + len(walks)) / total)
            reached[walks] = True
            steps += int(np.count_nonzero(walks >= 0))
            done += len(walks)
            bar.update(len(walks))
    model.finish()
    if not np.isfinite(model.vectors).all():
        raise AgheError("MetaPath2Vec diverged. Lower metapath.learning_rate.")
    return reached[:-1], steps


def _by_type(graph: Graph, model: SkipGram, reached: np.ndarray, visits: np.ndarray, steps: int) -> NodeVectors:
    model.vectors[~reached] = 0
    starts = np.cumsum([0, *map(len, graph.nodes.values())])
    spans = dict(zip(graph.nodes, map(slice, starts, starts[1:]), strict=True))
    return NodeVectors(
        {name: MaskedMatrix(model.vectors[span], reached[span]) for name, span in spans.items()},
        {name: model.contexts[span] for name, span in spans.items()},
        {name: visits[span] for name, span in spans.items()},
        steps,
    )

"""Training MetaPath2Vec on a graph, from the start or onwards after the graph has changed."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aghe.compose.metapath2vec.skipgram import SkipGram
from aghe.compose.metapath2vec.walks import Walker, walk_cycles
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.recipe.settings import MetapathSettings

REFRESH_ROUNDS = 60
NEW_NODE_QUANTILE = 0.25  # A new node is taken to be visited as often as this quantile of the known ones.


@dataclass(frozen=True)
class NodeVectors:
    """A trained model, by node type.

    Attributes:
        vectors: (nodes, dim). A node that no walk reached is not `present`.
        contexts: Skip-gram's second matrix, (nodes, dim).
        visits: How often a round of walks visits each node, (nodes,).
        steps: The number of positions trained on.
    """

    vectors: dict[str, MaskedMatrix]
    contexts: dict[str, np.ndarray]
    visits: dict[str, np.ndarray]
    steps: int = 0


def metapath2vec(graph: Graph, settings: MetapathSettings, seed: int, runtime: Runtime) -> NodeVectors:
    """Train a vector for each node of the graph. The same `seed` gives the same bytes on any number of threads."""
    runtime.limit_numba_threads()
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    settings = _within_max_steps(settings, int(walker.walks_per_round()))
    visits = _count_visits(walker, settings.walk_length, seed)
    model = _make_model(visits, walker, settings, seed, runtime)

    rounds = settings.walks_per_node * settings.epochs
    walks = walker.walks(rounds, settings.walk_length, seed)
    reached, steps = _train(model, walks, rounds * walker.walks_per_round(), runtime)
    return _by_type(graph, model, reached, visits, steps)


def refreshed(
    graph: Graph, earlier: NodeVectors, mobility: np.ndarray, settings: MetapathSettings, seed: int, runtime: Runtime
) -> NodeVectors:
    """Train on after the graph has changed. Short walks from the nodes that may move train only those.

    Args:
        earlier: The model so far, with its rows laid out for `graph`. New nodes are not `present` in it.
        mobility: The share of its updates that each known node takes, from 0 to 1. (nodes,), type after type.
    """
    runtime.limit_numba_threads()
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    settings = settings.model_copy(update={"walk_length": _shortest_length(settings)})

    known = np.concatenate([matrix.present for matrix in earlier.vectors.values()])
    visits = np.concatenate(list(earlier.visits.values()))
    new_node_visits = np.quantile(visits[known], NEW_NODE_QUANTILE) if known.any() else 1
    visits = np.where(known, visits, new_node_visits)

    model = _make_model(visits, walker, settings, seed, runtime)
    model.vectors[known] = np.concatenate([matrix.values for matrix in earlier.vectors.values()])[known]
    model.contexts[:] = np.concatenate(list(earlier.contexts.values()))
    model.mobility[:] = np.where(known, mobility, 1)

    walks = walker.walks(REFRESH_ROUNDS, settings.walk_length, seed, model.mobility)
    reached, steps = _train(model, walks, REFRESH_ROUNDS * walker.walks_per_round(model.mobility), runtime)
    return _by_type(graph, model, reached | known, visits, steps)


def _within_max_steps(settings: MetapathSettings, walks_per_round: int) -> MetapathSettings:
    """Fewer rounds, and then shorter walks. On a large graph one short round already visits each node many times."""
    rounds = settings.max_steps // max(1, walks_per_round * settings.walk_length)
    length = settings.max_steps // max(1, walks_per_round)
    return settings.model_copy(
        update={
            "walks_per_node": int(np.clip(rounds, 1, settings.walks_per_node)),
            "walk_length": int(np.clip(length, _shortest_length(settings), settings.walk_length)),
        }
    )


def _shortest_length(settings: MetapathSettings) -> int:
    return min(settings.walk_length, 2 * settings.window)


def _count_visits(walker: Walker, length: int, seed: int) -> np.ndarray:
    """Every node that can be reached starts a walk in each round, so one round gives the frequencies."""
    counts = np.zeros(walker.type_starts[-1] + 1, np.int64)  # The first place counts the -1 of dead ends.
    for walks in walker.walks(1, length, seed):
        counts += np.bincount(walks.ravel() + 1, minlength=len(counts))
    return counts[1:]


def _make_model(
    visits: np.ndarray, walker: Walker, settings: MetapathSettings, seed: int, runtime: Runtime
) -> SkipGram:
    if settings.kernel == "numba":
        return SkipGram(visits, walker.type_starts, settings, seed)
    if not importlib.util.find_spec("triton"):
        raise AgheError('metapath.kernel = "triton" needs Triton, which comes with torch for CUDA on Linux.')
    from aghe.compose.metapath2vec.skipgram_triton import TritonSkipGram

    return TritonSkipGram(visits, walker.type_starts, settings, seed, runtime)


def _train(model: SkipGram, chunks: Iterator[np.ndarray], total: float, runtime: Runtime) -> tuple[np.ndarray, int]:
    """Train on `total` walks in all. Returns which nodes they reached, and their number of positions."""
    reached = np.zeros(len(model.mobility) + 1, bool)  # The last place takes the -1 of dead ends.
    done = 0
    steps = 0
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
    trained = NodeVectors({}, {}, {}, steps)
    first = 0
    for node_type, nodes in graph.nodes.items():
        span = slice(first, first + len(nodes))
        trained.vectors[node_type] = MaskedMatrix(model.vectors[span], reached[span])
        trained.contexts[node_type] = model.contexts[span]
        trained.visits[node_type] = visits[span]
        first = span.stop
    return trained

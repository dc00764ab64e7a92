"""MetaPath2Vec (Dong, Chawla and Swami 2017): walks along metapaths, then skip-gram."""

from dataclasses import dataclass

import numpy as np

from aghe.block import Block
from aghe.compose.skipgram import SkipGram
from aghe.compose.walks import Walker
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Schema
from aghe.recipe.settings import MetapathSettings
from aghe.runtime import Runtime


@dataclass(frozen=True)
class NodeVectors:
    """Both skip-gram matrices by node type. A node that no walk reached is not `present`."""

    vectors: dict[str, Block]
    contexts: dict[str, Block]
    steps: int


def walk_cycles(schema: Schema, settings: MetapathSettings) -> list[Metapath]:
    return [schema.cycle(names) for names in settings.paths] or schema.derived_cycles()


def metapath2vec(graph: Graph, settings: MetapathSettings, seed: int, runtime: Runtime) -> NodeVectors:
    runtime.limit_numba_threads()
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    rounds = settings.walks_per_node * settings.epochs
    # Every node that can be reached starts a walk in each round, so one round gives the frequencies.
    counts = np.zeros(walker.type_starts[-1] + 1, np.int64)
    for walks in walker.walks(1, settings.walk_length, seed):
        counts += np.bincount(walks.ravel() + 1, minlength=len(counts))

    model = SkipGram(counts[1:], walker.type_starts, settings, seed)
    reached = np.zeros(len(counts), bool)
    total, done, steps = rounds * walker.walks_per_round, 0, 0
    with runtime.progress("MetaPath2Vec", total, "walks") as bar:
        for walks in walker.walks(rounds, settings.walk_length, seed):
            model.train(walks, done / total, (done + len(walks)) / total)
            reached[walks] = True
            steps += int(np.count_nonzero(walks >= 0))
            done += len(walks)
            bar.update(len(walks))
    if not np.isfinite(model.vectors).all():
        raise AgheError("MetaPath2Vec diverged. Lower metapath.learning_rate.")

    def by_type(matrix: np.ndarray) -> dict[str, Block]:
        spans = map(slice, walker.type_starts, walker.type_starts[1:])
        return {
            name: Block(np.where(reached[span, None], matrix[span], np.float32(0)), reached[span])
            for name, span in zip(graph.nodes, spans, strict=True)
        }

    return NodeVectors(by_type(model.vectors), by_type(model.contexts), steps)

"""Walks and skip-gram, against the same compiled walks fed to gensim and against PyG's MetaPath2Vec.

Small is imdb-paper; large is a generated graph of a million nodes with hubs. Quality is Micro-F1 of the vectors.
"""

import time

import numpy as np
from common import DATA, Run, apart, compare, timed
from generated import links

PYG_SECONDS = 20


def problem(large: bool):
    import pyarrow as pa

    from aghe import Project
    from aghe.graph.graph import Edges, Graph, Labels, Nodes
    from aghe.recipe.settings import MetapathSettings

    if not large:
        graph = Project.build("imdb-paper", data=DATA / "movies").graph
        tour = ["directed_by", "rev_directed_by", "stars", "rev_stars"]
        return graph, MetapathSettings(paths=[tour], walks_per_node=4)
    movie, actor = links(600_000, 400_000, 4_000_000, groups=8)
    actor[:200_000] = 0
    movies, actors = (pa.array(np.arange(count)).cast(pa.string()) for count in (600_000, 400_000))
    labels = Labels(list("abcdefgh"), np.arange(600_000) % 8)
    nodes = {"movie": Nodes(movies, movies, labels=labels), "actor": Nodes(actors, actors)}
    graph = Graph(nodes, {"stars": Edges("movie", "actor", movie, actor)})
    return graph, MetapathSettings(walks_per_node=1, walk_length=40)


def micro_f1(graph, vectors: np.ndarray) -> float:
    from aghe.classify.exact_svm import exact_svm
    from aghe.classify.folds import CrossValidation, sampled
    from aghe.classify.svm import scaled_gamma

    movies = sampled(graph.nodes["movie"], 5000, 0)
    folds = CrossValidation(5, 10).split(movies, 0)
    said = np.concatenate(
        [found.labels for found in exact_svm(vectors, movies.labels, folds, 1, scaled_gamma(vectors, 1), 2)]
    )
    return float(np.mean(said == movies.labels.values[np.concatenate([fold.test for fold in folds])]))


def f1(graph, vectors: np.ndarray) -> str:
    return f"Micro-F1 {100 * micro_f1(graph, vectors):.1f}"


def ours(large: bool, kernel: str) -> Run:
    from aghe import Runtime
    from aghe.compose.metapath2vec import metapath2vec

    graph, settings = problem(large)
    settings = settings.model_copy(update={"kernel": kernel})
    metapath2vec(graph, settings.model_copy(update={"walk_length": 2, "walks_per_node": 1}), 0, Runtime())
    seconds, trained = timed(lambda: metapath2vec(graph, settings, 0, Runtime()))
    score = micro_f1(graph, trained.vectors["movie"].values)
    return Run(seconds, f"Micro-F1 {100 * score:.1f}, {trained.steps:,} steps", score=score)


def gensim(large: bool) -> Run:
    """Writing the corpus file and counting its words are left out of its time.

    It keeps its own rate of 0.025. On two threads that falls only to half, so its mean is about the same as ours.
    """
    from gensim.models import Word2Vec

    from aghe import Runtime
    from aghe.compose.metapath2vec import walk_cycles
    from aghe.compose.metapath2vec.walks import Walker

    graph, settings = problem(large)
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    next(walker.walks(1, 2, 0))
    walking, walks = timed(lambda: np.concatenate(list(walker.walks(settings.walks_per_node, settings.walk_length, 0))))
    np.savetxt("walks.txt", walks, "%d")
    sizes = {"vector_size": settings.dim, "window": settings.window, "negative": settings.negatives}
    model = Word2Vec(sg=1, sample=0, min_count=1, workers=Runtime().threads, **sizes)
    model.build_vocab_from_freq({str(node): count for node, count in enumerate(np.bincount(walks.ravel())) if count})
    seconds, _ = timed(lambda: model.train(corpus_file="walks.txt", total_words=walks.size, epochs=1))
    return Run(walking + seconds, f1(graph, model.wv[list(map(str, range(len(graph.nodes["movie"]))))]))


def pyg(large: bool) -> Run:
    """One pass over as many walk positions as ours."""
    import torch
    from torch_geometric.nn import MetaPath2Vec

    from aghe.compose.metapath2vec import walk_cycles
    from aghe.compose.metapath2vec.walks import Walker

    graph, settings = problem(large)
    (cycle,), device = walk_cycles(graph.schema, settings), "cuda" if torch.cuda.is_available() else "cpu"
    edges = {(s.start, s.name, s.end): torch.tensor(np.array(graph.adjacency(s).nonzero())).long() for s in cycle}
    sizes = (settings.dim, list(edges), settings.walk_length - 1, settings.window + 1, 1, settings.negatives)
    model = MetaPath2Vec(edges, *sizes, sparse=True).to(device)
    optimiser, done, start = torch.optim.SparseAdam(model.parameters(), 0.01), 0, time.perf_counter()
    walks = Walker(graph, [cycle]).walks_per_round() * settings.walks_per_node
    while done < walks and time.perf_counter() - start < PYG_SECONDS:
        optimiser.zero_grad()
        loss = model.loss(
            *(part.to(device) for part in model._sample(torch.randint(len(graph.nodes["movie"]), (128,))))
        )
        loss.backward()
        optimiser.step()
        done += 128 * bool(loss.isfinite())
    seconds = time.perf_counter() - start
    return Run(seconds, f1(graph, model("movie").detach().cpu().numpy()) if done >= walks else "", done / walks)


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main(large: bool) -> None:
    title, peer = f"MetaPath2Vec on {'a million nodes' if large else 'imdb-paper'}", apart(pyg, large)
    compare(title, apart(ours, large, "numba"), {"gensim": apart(gensim, large), "PyG": peer})
    if apart(has_gpu):
        compare(f"{title}, in Triton", apart(ours, large, "triton"), {"PyG": peer})

"""Walks and skip-gram, against the same compiled walks fed to gensim and against PyG's MetaPath2Vec.

Small is imdb-paper; large is a generated graph of a million nodes with hubs. Quality is Micro-F1 of the vectors.
"""

import time

import numpy as np
import pyarrow as pa
from common import DATA, Run, apart, compare, timed
from generated import links

from aghe import Project, Runtime
from aghe.classify.folds import CrossValidation, sampled
from aghe.graph.graph import Edges, Graph, Labels, Nodes
from aghe.recipe.settings import MetapathSettings

PYG_SECONDS = 20
PYG_BATCH = 128
SCORED_MOVIES = 5000


def prepare(large: bool) -> tuple[Graph, MetapathSettings]:
    if large:
        return generated_graph(), MetapathSettings(walks_per_node=1, walk_length=40)
    tour = ["directed_by", "rev_directed_by", "stars", "rev_stars"]
    return Project.build("imdb-paper", data=DATA / "movies").graph, MetapathSettings(paths=[tour], walks_per_node=4)


def generated_graph(movies: int = 600_000, actors: int = 400_000, groups: int = 8) -> Graph:
    movie, actor = links(movies, actors, 4_000_000, groups)
    actor[: movies // 3] = 0  # A hub.
    movie_ids = pa.array(np.arange(movies)).cast(pa.string())
    actor_ids = pa.array(np.arange(actors)).cast(pa.string())
    labels = Labels(list(map(str, range(groups))), np.arange(movies) % groups)
    nodes = {"movie": Nodes(movie_ids, movie_ids, labels=labels), "actor": Nodes(actor_ids, actor_ids)}
    return Graph(nodes, {"stars": Edges("movie", "actor", movie, actor)})


def micro_f1(graph: Graph, vectors: np.ndarray) -> float:
    """Of an SVM on the movies' `vectors`, 5x10."""
    from aghe.classify.exact_svm import exact_svm
    from aghe.classify.svm import scaled_gamma

    movies = sampled(graph.nodes["movie"], SCORED_MOVIES, 0)
    folds = CrossValidation(5, 10).split(movies, 0)
    by_fold = exact_svm(vectors, movies.labels, folds, c=1, gamma=scaled_gamma(vectors, 1), threads=Runtime().threads)
    predicted = np.concatenate([predictions.labels for predictions in by_fold])
    truth = np.concatenate([movies.labels.values[fold.test] for fold in folds])
    return float(np.mean(predicted == truth))


def ours(large: bool, kernel: str) -> Run:
    from aghe.compose.metapath2vec import metapath2vec

    graph, settings = prepare(large)
    settings = settings.model_copy(update={"kernel": kernel})
    warm_up = settings.model_copy(update={"walk_length": 2, "walks_per_node": 1})
    metapath2vec(graph, warm_up, 0, Runtime())
    seconds, trained = timed(lambda: metapath2vec(graph, settings, 0, Runtime()))
    score = micro_f1(graph, trained.vectors["movie"].values)
    return Run(seconds, f"Micro-F1 {100 * score:.1f}, {trained.steps:,} steps", score=score)


def gensim(large: bool) -> Run:
    """Writing the corpus file and counting its words are left out of its time.

    It keeps its own rate of 0.025. On two threads that falls only to half, so its mean is about the same as ours.
    """
    from gensim.models import Word2Vec

    from aghe.compose.metapath2vec.walks import Walker, walk_cycles

    graph, settings = prepare(large)
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    next(walker.walks(rounds=1, length=2, seed=0))  # Loads the kernel.
    chunks = walker.walks(settings.walks_per_node, settings.walk_length, seed=0)
    walking, walks = timed(lambda: np.concatenate(list(chunks)))
    np.savetxt("walks.txt", walks, "%d")

    model = Word2Vec(
        sg=1,
        sample=0,
        min_count=1,
        workers=Runtime().threads,
        vector_size=settings.dim,
        window=settings.window,
        negative=settings.negatives,
    )
    model.build_vocab_from_freq({str(node): count for node, count in enumerate(np.bincount(walks.ravel())) if count})
    training, _ = timed(lambda: model.train(corpus_file="walks.txt", total_words=walks.size, epochs=1))
    vectors = model.wv[[str(node) for node in range(len(graph.nodes["movie"]))]]
    return Run(walking + training, f"Micro-F1 {100 * micro_f1(graph, vectors):.1f}")


def pyg(large: bool) -> Run:
    """One pass over as many walk positions as ours, or as much of it as PYG_SECONDS allow."""
    import torch
    from torch_geometric.nn import MetaPath2Vec

    from aghe.compose.metapath2vec.walks import Walker, walk_cycles

    graph, settings = prepare(large)
    (cycle,) = walk_cycles(graph.schema, settings)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    edges = {
        (step.start, step.name, step.end): torch.tensor(np.array(graph.adjacency(step).nonzero())).long()
        for step in cycle
    }
    model = MetaPath2Vec(
        edges,
        settings.dim,
        metapath=list(edges),
        walk_length=settings.walk_length - 1,
        context_size=settings.window + 1,
        num_negative_samples=settings.negatives,
        sparse=True,
    ).to(device)
    optimiser = torch.optim.SparseAdam(model.parameters(), 0.01)
    walks = Walker(graph, [cycle]).walks_per_round() * settings.walks_per_node

    done = 0
    start = time.perf_counter()
    while done < walks and time.perf_counter() - start < PYG_SECONDS:
        positives, negatives = model._sample(torch.randint(len(graph.nodes["movie"]), (PYG_BATCH,)))
        optimiser.zero_grad()
        loss = model.loss(positives.to(device), negatives.to(device))
        loss.backward()
        optimiser.step()
        loss.item()  # Waits for the GPU.
        done += PYG_BATCH
    seconds = time.perf_counter() - start
    if done < walks:
        return Run(seconds, share=done / walks)
    return Run(seconds, f"Micro-F1 {100 * micro_f1(graph, model('movie').detach().cpu().numpy()):.1f}")


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main(large: bool) -> None:
    title = f"MetaPath2Vec on {'a million nodes' if large else 'imdb-paper'}"
    with_pyg = apart(pyg, large)
    compare(title, apart(ours, large, "numba"), {"gensim": apart(gensim, large), "PyG": with_pyg})
    if apart(has_gpu):
        compare(f"{title}, in Triton", apart(ours, large, "triton"), {"PyG": with_pyg})

"""Skip-gram against gensim, on the same walks over imdb-paper with the same settings and threads."""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA, compare, timed
from gensim.models import Word2Vec

from aghe import Project, Runtime
from aghe.compose.metapath2vec import walk_cycles
from aghe.compose.skipgram import SkipGram
from aghe.compose.walks import Walker
from aghe.recipe.settings import MetapathSettings, SvmSettings
from aghe.tasks.folds import CrossValidation
from aghe.tasks.predictions import Predictions
from aghe.tasks.scores import score
from aghe.tasks.svm import svm

with tempfile.TemporaryDirectory() as folder:
    graph, threads = Project.build("imdb-paper", data=DATA / "movies", workspace=folder).graph, Runtime().threads
    settings, movies = MetapathSettings(), graph.nodes["movie"]
    walker = Walker(graph, walk_cycles(graph.schema, settings))
    walks = np.concatenate(list(walker.walks(settings.walks_per_node, settings.walk_length, 0)))
    corpus = Path(folder, "walks.txt")
    np.savetxt(corpus, walks, "%d")

    def ours(walks=walks):
        model = SkipGram(np.bincount(walks.ravel(), minlength=walker.type_starts[-1]), walker.type_starts, settings, 0)
        model.train(walks, 0, 1)
        return model.vectors[: len(movies)]

    def f1(vectors):
        folds = CrossValidation(5, 10).split(movies, 0)
        predictions = Predictions.joined(list(svm(vectors, movies.labels, folds, SvmSettings(), threads)))
        return 100 * score([predictions], movies.labels, folds)[0]["micro_f1"]

    print(f"{walks.size:,} steps on {threads} threads. Loading the kernel: {timed(lambda: ours(walks[:8]))[0]:.1f} s")
    seconds, vectors = timed(ours)
    peer = Word2Vec(
        vector_size=settings.dim,
        window=settings.window,
        negative=settings.negatives,
        sg=1,
        sample=0,
        min_count=1,
        workers=threads,
    )
    peer.build_vocab(corpus_file=str(corpus))
    peer_seconds, _ = timed(lambda: peer.train(corpus_file=str(corpus), total_words=walks.size, epochs=1))
    quality = f"Micro-F1 {f1(vectors):.2f} against {f1(peer.wv[list(map(str, range(len(movies))))]):.2f}"
    compare("Skip-gram", seconds, "gensim", peer_seconds, quality)

"""Text without a download: TF-IDF, its principal axes, then the autoencoder."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from aghe.compute.linalg import principal_axes, sample_rows, unit_rows
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.words import words
from aghe.io.state import State

MAX_WORDS = 30_000


@dataclass
class TfidfEncoder(Autoencoder):
    def read(self, rows: pa.Table) -> list[str]:
        return rows["text"].to_pylist()

    def fit(self, inputs: list[str]) -> State:  # type: ignore[override]
        sample = [inputs[row] for row in sample_rows(len(inputs), self.seed)]
        spread = Counter(word for text in sample for word in set(words(text)))
        # A word in one text alone relates it to nothing, but a tiny catalogue may have no others.
        shared = [word for word, count in spread.items() if count > 1] or list(spread) or [""]
        vocabulary = sorted(shared, key=lambda word: (-spread[word], word))[:MAX_WORDS]
        idf = np.log((1 + len(sample)) / (1 + np.array([spread[word] for word in vocabulary], np.float32))) + 1
        state: State = {"vocabulary": vocabulary, "idf": idf}
        matrix = _tfidf(state, sample)
        state["word_axes"] = principal_axes(matrix, self.settings.dim * 3 // 2, self.seed)
        return state | super().fit(unit_rows(matrix @ state["word_axes"]))

    def transform(self, state: State, inputs: list[str]) -> np.ndarray:  # type: ignore[override]
        return super().transform(state, unit_rows(_tfidf(state, inputs) @ state["word_axes"]))


def _tfidf(state: State, texts: list[str]) -> sparse.csr_array:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    matrix = sparse.csr_array(
        CountVectorizer(analyzer=words, vocabulary=state["vocabulary"], dtype=np.float32).transform(texts)
    )
    matrix.data = (1 + np.log(matrix.data)) * state["idf"][matrix.indices]
    return normalize(matrix)

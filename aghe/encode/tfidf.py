"""Text without a download: TF-IDF, its principal axes, then the autoencoder."""

import numpy as np
import pyarrow as pa

from aghe.compute.linalg import principal_axes, sample_rows, unit_rows
from aghe.encode.autoencoder import Autoencoder
from aghe.encode.encoder import Encoder
from aghe.encode.words import Tfidf
from aghe.io.state import State
from aghe.recipe.settings import TextSettings

MAX_WORDS = 30_000


class TfidfEncoder(Encoder[TextSettings, list[str]]):
    def read(self, rows: pa.Table) -> list[str]:
        return rows["text"].to_pylist()

    def fit(self, inputs: list[str]) -> State:
        sample = [inputs[row] for row in sample_rows(len(inputs), self.seed)]
        # A word in one text alone relates it to nothing.
        tfidf = Tfidf.fit(sample, min_texts=2, max_words=MAX_WORDS)
        weights = tfidf.transform(sample)
        axes = principal_axes(weights, self.settings.dim * 3 // 2, self.seed)
        state = {"vocabulary": tfidf.vocabulary, "idf": tfidf.idf, "word_axes": axes}
        return state | self._autoencoder().fit(unit_rows(weights @ axes))

    def transform(self, state: State, inputs: list[str]) -> np.ndarray:
        weights = Tfidf(state["vocabulary"], state["idf"]).transform(inputs)
        return self._autoencoder().transform(state, unit_rows(weights @ state["word_axes"]))

    def _autoencoder(self) -> Autoencoder:
        return Autoencoder(self.settings, self.seed, self.runtime)

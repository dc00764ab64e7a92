"""Cutting text into words, and weighing them by TF-IDF."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Chinese and Japanese put no spaces between words, so each character counts as one. Indic vowel signs are not \w.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")


def words(text: str) -> list[str]:
    """The words of `text`, in lower case."""
    return _WORD.findall(text.casefold())


def document_frequencies(texts: Iterable[str]) -> Counter[str]:
    """How many of `texts` each word occurs in."""
    return Counter(word for text in texts for word in set(words(text)))


@dataclass(frozen=True)
class Tfidf:
    """TF-IDF with logarithmic counts and smoothed inverse document frequencies, one for each word of `vocabulary`."""

    vocabulary: list[str]
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], min_texts: int = 1, max_words: int | None = None) -> Self:
        """Learn the vocabulary, with its commonest word first.

        Args:
            texts: The documents.
            min_texts: Leave out the words that occur in fewer texts, unless that would leave none.
            max_words: Keep only this many of the commonest words.
        """
        frequencies = document_frequencies(texts)
        common = [word for word, count in frequencies.items() if count >= min_texts]
        candidates = common or list(frequencies) or [""]
        vocabulary = sorted(candidates, key=lambda word: (-frequencies[word], word))[:max_words]
        counts = np.array([frequencies[word] for word in vocabulary], np.float32)
        return cls(vocabulary, np.log((1 + len(texts)) / (1 + counts)) + 1)

    def transform(self, texts: Sequence[str]) -> "csr_array":
        """(texts, vocabulary). A row has length 1, or is empty where the text has no known word."""
        from scipy.sparse import csr_array
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        counter = CountVectorizer(analyzer=words, vocabulary=self.vocabulary, dtype=np.float32)
        matrix = csr_array(counter.transform(texts))
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        return normalize(matrix)

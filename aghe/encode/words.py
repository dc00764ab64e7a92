"""Cutting text into words, and weighing them by TF-IDF."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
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

        column_of = {word: column for column, word in enumerate(self.vocabulary)}
        rows = [[column_of[word] for word in words(text) if word in column_of] for text in texts]
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        matrix = csr_array((np.ones(len(columns), np.float32), columns, starts), (len(texts), len(column_of)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        lengths = np.sqrt(matrix.power(2).sum(axis=1))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix

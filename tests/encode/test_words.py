import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from aghe.encode.words import Tfidf, words

TEXTS = ["Red red kettle", "a red 猫", "jazz, jazz and a kettle", ""]


def test_tfidf_is_that_of_scikit_learn():
    tfidf = Tfidf.fit(TEXTS)
    expected = TfidfVectorizer(analyzer=words, sublinear_tf=True, vocabulary=tfidf.vocabulary).fit_transform(TEXTS)
    np.testing.assert_allclose(tfidf.transform(TEXTS).toarray(), expected.toarray(), atol=1e-6)


def test_rare_words_are_left_out_unless_there_are_no_others():
    assert Tfidf.fit(TEXTS, min_texts=2).vocabulary == ["a", "kettle", "red"]
    assert Tfidf.fit(["one", "two"], min_texts=2).vocabulary == ["one", "two"]
    assert Tfidf.fit(["!"]).transform(["?"]).nnz == 0

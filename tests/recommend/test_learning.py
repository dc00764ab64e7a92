import numpy as np
import pytest
from scipy.special import expit

from aghe.io.state import load_state, save_state
from aghe.recommend.examples import Examples
from aghe.recommend.learning import fit_ranker
from aghe.recommend.ranker import Ranker


def examples_by(merit, lists, seed=0):
    """In each list, the candidate with the greatest `merit` was taken."""
    features = np.random.default_rng(seed).normal(size=(lists, 20, 3))
    merits = merit(features)
    hits = merits == merits.max(axis=1, keepdims=True)
    return Examples(["a", "b", "c"], features.astype(np.float16), np.ones(hits.shape, bool), hits)


def accuracy(ranker, examples):
    return (examples.scores(ranker).argmax(axis=1) == examples.hits.argmax(axis=1)).mean()


def test_the_network_learns_what_a_weighted_sum_cannot(tmp_path):
    def product(features):
        return features[..., 0] * features[..., 1]

    test = examples_by(product, 300, seed=1)
    ranker = fit_ranker(examples_by(product, 1500), {}, seed=0)
    assert accuracy(ranker, test) > 0.7
    assert expit(test.scores(ranker)).sum(axis=1).mean() == pytest.approx(1, abs=0.2)
    save_state(ranker.state(), tmp_path / "ranker")
    np.testing.assert_array_equal(test.scores(Ranker.restored(load_state(tmp_path / "ranker"))), test.scores(ranker))


def test_a_few_examples_move_the_prior_a_little_and_many_overrule_it():
    def second(features):
        return features[..., 1]

    few, many = (fit_ranker(examples_by(second, lists), {"a": 1.0}, seed=0) for lists in (3, 790))
    assert few.weights[0] > 2 * few.weights[1] > 0
    assert not few.layers
    assert accuracy(many, examples_by(second, 300, seed=1)) > 0.9

import numpy as np
import pytest
from helpers import nodes
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import shapiro
from sklearn.metrics import f1_score
from sklearn.svm import SVC

from aghe import AgheError
from aghe.classify.classify import classify
from aghe.classify.f1 import f1_scores
from aghe.classify.folds import CrossValidation, Fold, GivenSplit, HoldOut
from aghe.classify.predictions import Predictions, soft_vote
from aghe.classify.problem import Problem
from aghe.compute.runtime import Runtime
from aghe.evaluate.scores import score
from aghe.evaluate.statistics import normality
from aghe.graph.graph import Graph
from aghe.recipe.load import locate, read_recipe, validate, with_overrides

METHODS = {
    "svm": ("svm", {}),
    "nystrom": ("svm", {"svm.exact_rows": 10}),
    "xgboost": ("xgboost", {"xgboost.rounds": 40}),
}


def blobs(classes, count=300, spread=1.0):
    rng = np.random.default_rng(classes)
    labels = np.arange(count) % classes
    return (2.5 * np.eye(classes, 8)[labels] + rng.normal(0, spread, (count, 8))).astype(np.float32), labels


def run(method, features, members, folds):
    classifier, settings = METHODS[method]
    recipe = validate(with_overrides(read_recipe(locate("imdb")), settings))
    return Predictions.joined(
        classify(classifier, Problem(Graph({"n": members}, {}), "n", features), folds, recipe, Runtime())[0]
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_predicts_as_scikit_learn_does(classes):
    features, labels = blobs(classes, spread=2)
    members = nodes(300, labels)
    folds = [*CrossValidation(1, 5).split(nodes(250, labels[:250]), 0), Fold(np.arange(250), np.arange(250, 300))]
    plain = SVC(gamma=1 / features.var(axis=0).sum())
    expected = [plain.fit(features[fold.train], labels[fold.train]).predict(features[fold.test]) for fold in folds]
    assert run("svm", features, members, folds).labels.tolist() == np.concatenate(expected).tolist()


@pytest.mark.parametrize("method", METHODS)
def test_planted_classes_are_found_with_honest_confidence(method):
    features, labels = blobs(3, count=900)
    members = nodes(900, labels)
    folds = CrossValidation(1, 3).split(members, 0)
    predictions = run(method, features, members, folds)
    accuracy = score([predictions], members.labels, folds)[0]["micro_f1"]
    assert accuracy > 0.85
    assert predictions.confidence().mean() == pytest.approx(accuracy, abs=0.12)


@pytest.mark.parametrize("method", METHODS)
def test_several_labels_a_node(method):
    labels = np.random.default_rng(0).random((300, 3)) < 0.5
    features = np.repeat(labels, 4, axis=1) + np.random.default_rng(1).normal(0, 0.3, (300, 12))
    members = nodes(300, labels)
    folds = CrossValidation(1, 2).split(members, 0)
    assert (
        score([run(method, features.astype(np.float32), members, folds)], members.labels, folds)[0]["micro_f1"] > 0.95
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_test_nodes_label_changes_no_prediction(method):
    features, labels = blobs(3)
    folds, changed = [Fold(np.arange(200), np.arange(200, 300))], np.where(np.arange(300) < 200, labels, 0)
    before, after = (run(method, features, nodes(300, values), folds) for values in (labels, changed))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)


@pytest.mark.parametrize("method", METHODS)
def test_a_class_that_training_lacks_is_never_predicted(method):
    features, labels = blobs(3)
    predictions = run(method, features, nodes(300, labels), [Fold(np.flatnonzero(labels != 1), np.arange(300))])
    assert set(predictions.labels) == {0, 2}


def test_the_soft_vote_follows_the_surer_member():
    members = [Predictions.likeliest(np.array([probabilities]), False) for probabilities in ([0.55, 0.45], [0.1, 0.9])]
    assert soft_vote(members).labels.tolist() == [1]


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 30)), min_size=25, max_size=80), st.integers(0, 99))
def test_folds_cover_the_labelled_nodes_and_never_part_an_item(rows, seed):
    labels, groups = np.array([*rows, *((0, 100 + n) for n in range(4))]).T
    members = nodes(len(labels), labels, groups=groups)
    folds = CrossValidation(1, 4).split(members, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == np.flatnonzero(labels >= 0).tolist()
    for fold in [*folds, *HoldOut(0.25).split(members, seed)]:
        assert len(fold.test) and len(fold.train) + len(fold.test) == (labels >= 0).sum()
        assert not set(groups[fold.train]) & set(groups[fold.test])


def test_folds_are_stratified_and_repeats_differ():
    labels = np.repeat([0, 1, 2], [50, 30, 20])
    folds = CrossValidation.parse("2x10").split(nodes(100, labels), 0)
    assert all(np.bincount(labels[fold.test]).tolist() == [5, 3, 2] for fold in folds)
    assert len({tuple(fold.test) for fold in folds}) == 20
    assert np.bincount(labels[HoldOut(0.2).split(nodes(100, labels), 0)[0].test]).tolist() == [10, 6, 4]


def test_a_given_split_does_not_train_on_a_test_item():
    members = nodes(4, [0, 1, 0, 1], groups=np.array([0, 1, 2, 1]), given_split=np.array([0, 0, 1, 2]))
    (fold,) = GivenSplit().split(members, 0)
    assert (fold.train.tolist(), fold.test.tolist()) == ([0], [3])


def test_too_few_items_are_refused():
    with pytest.raises(AgheError, match="at least 10 labelled items, and there are 4"):
        CrossValidation(5, 10).split(nodes(4, [0, 1, 0, 1]), 0)


@given(st.integers(0, 999), st.booleans())
def test_f1_agrees_with_scikit_learn(seed, multilabel):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.random((2, 40, 4)) < 0.5 if multilabel else rng.integers(4, size=(2, 12))
    assert f1_scores(truth, predicted, 5) == pytest.approx(
        [f1_score(truth, predicted, average=a) for a in ("micro", "macro")]
    )


def test_normality_is_said_in_words():
    normal = np.random.default_rng(0).normal(size=50)
    assert normality(normal)["shapiro_p"] == shapiro(normal).pvalue
    assert "consistent with a normal" in normality(normal)["normality"]
    assert "do not look normal" in normality(np.exp(3 * normal))["normality"]
    assert normality(np.ones(50))["shapiro_w"] is None

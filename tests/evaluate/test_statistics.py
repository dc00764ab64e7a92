import numpy as np
import pytest
from helpers import nodes
from scipy import stats
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from aghe.classify.folds import CrossValidation, HoldOut
from aghe.classify.predictions import Predictions
from aghe.evaluate.scores import score
from aghe.evaluate.statistics import Sample, holm, paired_tests


def test_without_overlap_it_is_the_plain_paired_test():
    one, other = np.random.default_rng(0).normal([[0.3], [0]], 1, (2, 40))
    (found,), plain = paired_tests([Sample(one) - Sample(other)]), stats.ttest_rel(one, other)
    assert [found["p"], *found["interval"]] == pytest.approx([plain.pvalue, *plain.confidence_interval()])


def test_overlap_widens_it_as_nadeau_and_bengio_say():
    differences = np.random.default_rng(0).normal(0.01, 0.02, 50)
    t = differences.mean() / np.sqrt((1 / 50 + 1 / 9) * differences.var(ddof=1))
    assert Sample(differences, 1 / 9).p_value() == pytest.approx(2 * stats.t.sf(t, 49))
    assert Sample(np.zeros(5), 1 / 9).p_value() == 1


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(("protocol", "units", "overlap"), [(CrossValidation(2, 10), 20, 1 / 9), (HoldOut(0.2), 20, 0)])
def test_scores_by_class_agree_with_scikit_learn(protocol, units, overlap):
    rng = np.random.default_rng(0)
    members = nodes(100, rng.integers(3, size=100))
    folds = protocol.split(members, 0)
    truth = np.concatenate([members.labels.values[fold.test] for fold in folds])
    guesses = Predictions.likeliest(rng.random((len(truth), 3)), False)
    report, sample = score([guesses], members.labels, folds)
    assert report["confusion"] == confusion_matrix(truth, guesses.labels).tolist()
    ours = [[found[key] for found in report["per_class"].values()] for key in ("precision", "recall", "f1")]
    np.testing.assert_allclose(ours, precision_recall_fscore_support(truth, guesses.labels)[:3])
    assert (len(sample.values), sample.overlap, sample.values.mean()) == pytest.approx(
        (units, overlap, report["micro_f1"])
    )


def test_an_interval_agrees_with_its_corrected_p_value():
    rng = np.random.default_rng(0)
    families = [paired_tests([Sample(rng.normal(0.4, 1, 30)) for _ in range(6)]) for _ in range(50)]
    tests = [test for family in families for test in family]
    assert any(test["p"] < 0.05 and not test["significant"] for test in tests)
    assert all((low > 0 or high < 0) == test["significant"] for test in tests for low, high in [test["interval"]])

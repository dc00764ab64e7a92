import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from aghe.evaluate.ranking_metrics import catalogue_metrics, list_metrics


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(40)
    truth = rng.permutation(40) < rng.integers(1, 15)
    top = np.argsort(-scores)[:10]
    ndcg, recall, mrr = list_metrics(top, np.flatnonzero(truth), 10)
    assert ndcg == pytest.approx(ndcg_score([truth], [scores], k=10))
    assert [recall, mrr] == pytest.approx([truth[top].sum() / truth.sum(), (truth[top] / np.arange(1, 11)).max()])
    for values in (scores, scores.round()):
        expected = (roc_auc_score(truth, values), average_precision_score(truth, values))
        assert catalogue_metrics(np.append(values, -np.inf), np.flatnonzero(truth)) == pytest.approx(expected)


def test_equal_scores_earn_nothing_for_free():
    assert catalogue_metrics(np.zeros(100), np.array([50, 99])) == (0.5, 0.02)

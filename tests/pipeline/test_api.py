import numpy as np
import pandas as pd
import pytest
import torch
from helpers import neighbour_accuracy
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch_geometric.data import HeteroData

import aghe


@pytest.fixture
def data():
    """Shaped like ogbn-mag: a column of labels, masks, a type without features, and reverse edges."""
    rng, data = np.random.default_rng(0), HeteroData()
    papers = np.repeat(np.arange(90), 3)
    data["paper"].update(
        {
            "x": torch.randn(90, 4),
            "y": (torch.arange(90) % 3)[:, None],
            "train_mask": torch.arange(90) < 60,
            "test_mask": torch.arange(90) >= 60,
        }
    )
    data["author"].num_nodes = 31
    data["author", "writes", "paper"].edge_index = torch.tensor(
        np.stack([papers % 3 + 3 * rng.integers(10, size=270), papers])
    )
    data["paper", "rev_writes", "author"].edge_index = data["writes"].edge_index.flip(0)
    return data


def test_a_hetero_data_goes_in_and_comes_out(data):
    project = aghe.Project.build(graph=data)
    assert project.summary()["edges"] == {"writes": 270}
    assert project.evaluate("metapath", split="given")["results"][0]["micro_f1"] == 1
    enriched = project.hetero_data()
    assert enriched.validate() and enriched["author"].x.shape == (31, 256) and enriched["author"].isolated[30]
    assert torch.equal(enriched["paper"].test_mask, data["paper"].test_mask)
    np.testing.assert_array_equal(np.stack(project.frame("paper").embedding), enriched["paper"].x)


def test_a_bad_or_pickled_graph_is_refused(data):
    torch.save(data, "pickled.pt")
    with pytest.raises(aghe.AgheError, match="could run code"):
        aghe.Project.build({"name": "x", "graph": {"path": "pickled.pt"}})
    data["author"].num_nodes = 5
    for use in (lambda: aghe.Project.build(graph=data), lambda: aghe.metapath2vec(data, [data.edge_types])):
        with pytest.raises(aghe.AgheError, match="points at author 0 to 29, and there are 5"):
            use()


@pytest.mark.parametrize("stated", [False, True])
def test_metapath2vec_alone(data, stated):
    vectors = aghe.metapath2vec(data, [data.edge_types] if stated else [], dim=16)
    assert vectors["author"].shape == (31, 16) and not vectors["author"][30].any()
    assert neighbour_accuracy(vectors["paper"].numpy(), np.arange(90) % 3) == 1


def test_propagation_alone(data):
    counts = torch.zeros(31, 90).index_put_(tuple(data["writes"].edge_index), torch.ones(270), accumulate=True)
    expected = (counts.T / 3) @ (counts / counts.sum(1, keepdim=True).clamp(min=1)) @ data["paper"].x
    torch.testing.assert_close(aghe.propagate(data, "paper"), {"rev_writes>writes": expected})


def test_the_embedder_works_in_a_scikit_learn_pipeline(catalogue):
    table = pd.read_csv("catalogue/concerts.csv").dropna()
    rows, labels = table.drop(columns="style"), table["style"]
    embedder = aghe.Embedder(
        text="blurb", numbers=["price"], links={"musicians": "|"}, dim=32, settings={"text.encoder": "tfidf"}
    )
    assert cross_val_score(make_pipeline(embedder, SVC()), rows, labels, cv=3).mean() > 0.5
    fitted = embedder.fit_transform(rows[:80])
    np.testing.assert_array_equal(embedder.transform(rows[70:])[:10], fitted[70:])

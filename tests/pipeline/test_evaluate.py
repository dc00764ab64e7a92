import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LIGHT, QUICK_SEHGNN, cli, cli_json
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

from aghe import AgheError, Project
from aghe.demo import write_catalogue


@pytest.fixture
def project(catalogue):
    return Project.build(catalogue, settings=LIGHT | QUICK_SEHGNN)


def test_ablation_shows_which_input_carries_the_label():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "kind": np.arange(200) % 2,
            "noise": rng.random(200),
            "colour": rng.integers(3, size=200),
            "shop": rng.integers(20, size=200),
        }
    )
    frame["maker"] = frame.kind + 2 * rng.integers(8, size=200)
    edges = {
        name: {"table": "t", "source": {"type": "n"}, "target": {"type": name, "column": name}}
        for name in ("maker", "shop")
    }
    recipe = {
        "name": "x",
        "nodes": {"n": {"table": "t", "numbers": "noise", "categories": "colour", "label": "kind"}},
        "edges": edges,
    }
    Project.build(recipe, frames={"t": frame}).embed("features+metapath")
    rows = {row["change"]: row for row in cli_json("evaluate", "--ablate", "--cv", "2x5")["ablations"]}
    assert set(rows) == {
        "without numbers",
        "without categories",
        "without the relation maker",
        "without the relation shop",
        "blocks not scaled",
        "rows of length 1",
    }
    assert rows["without the relation maker"]["difference"] < -0.2 and rows["without the relation maker"]["significant"]
    assert all(row["difference"] > -0.1 for change, row in rows.items() if "maker" not in change)
    assert "worse" in cli("evaluate", "--ablate", "--cv", "2x5", "--details").stdout


def test_seeds_embed_again_on_the_same_folds(project):
    (row,) = cli_json("evaluate", "--composition", "metapath", "--seeds", "2", "--cv", "1x4")["results"]
    assert len(list(Path("artifacts/demo").glob("[!.]*/metapath2vec-*"))) == 2
    assert row["seeds"] == [0, 1] and row["micro_f1"] == pytest.approx(np.mean(row["seed_scores"]))
    assert row["seed_scores"][0] == project.evaluate("metapath", cv="1x4")["results"][0]["micro_f1"]


def test_tuning_mends_a_bad_setting_without_seeing_test_labels(catalogue):
    fold = [(np.setdiff1d(np.arange(80), np.arange(0, 80, 10)), np.arange(81, 90))]

    def result(**options):
        return Project.build(catalogue, settings=LIGHT | {"svm.c": 0.2}).evaluate(**options)["results"][0]

    assert result(cv="1x4", tune=True)["micro_f1"] > result(cv="1x4")["micro_f1"] + 0.05
    before, table = result(cv=fold, tune=True), pd.read_csv("catalogue/concerts.csv")
    table.loc[81:89, "style"] = "jazz"
    table.to_csv("catalogue/concerts.csv", index=False)
    after = result(cv=fold, tune=True)
    assert after["tuned"] == before["tuned"]
    assert np.sum(after["confusion"], axis=0).tolist() == np.sum(before["confusion"], axis=0).tolist()


def test_a_rare_class_gets_a_message(catalogue):
    table = pd.read_csv("catalogue/concerts.csv")
    table.loc[1, "style"] = "polka"
    table.to_csv("catalogue/concerts.csv", index=False)
    Project.build(catalogue, settings=LIGHT)
    assert "polka (1)" in cli("evaluate", "--cv", "1x5").stderr


def test_ones_own_encoder_classifier_and_folds(catalogue):
    project = Project.build(
        catalogue,
        settings=LIGHT,
        encoders={"text": lambda texts: [[text.count(c) for c in "aeiouxz"] for text in texts]},
    )
    assert project.embed().info["encoders"]["concert.own_text"]["width"] == 7
    labels, vectors = project.graph.nodes["concert"].labels, project.embed()["concert"]
    expected = cross_val_score(
        LogisticRegression(), vectors[labels.known], labels.values[labels.known], cv=StratifiedKFold(3)
    )
    assert Project.open().evaluate(classifier=LogisticRegression(), cv=StratifiedKFold(3))["results"][0][
        "scores"
    ] == pytest.approx(expected)
    with pytest.raises(AgheError, match="in both its training and test rows"):
        project.evaluate(cv=[([1, 2], [2, 3])])


def test_the_fused_vector_is_marked_and_never_scored(project):
    project.export(out="out", fused=True)
    assert len(pd.read_parquet("out/nodes/concert.parquet").embedding_fused_saw_labels[0]) == 16
    assert json.loads(Path("out/manifest.json").read_text())["embeddings"][1]["saw_labels"]
    assert "has seen the labels" in cli("evaluate", "--composition", "fused", status=2).stderr


def test_an_hgb_archive_is_scored_over_five_seeds():
    rng = np.random.default_rng(0)
    links = [(paper, 120 + paper % 2 + 2 * rng.integers(5)) for paper in range(120)]
    info = {
        "node.dat": {"node type": {"0": "paper", "1": "author"}},
        "link.dat": {"link type": {"0": {"start": "0", "end": "1"}, "1": {"start": 1, "end": 0}}},
        "label.dat": {"node type": {"0": {"0": "even", "1": "odd"}}},
    }
    with zipfile.ZipFile("IMDB.zip", "w") as archive:
        archive.writestr("IMDB/info.dat", json.dumps(info))
        archive.writestr(
            "IMDB/node.dat",
            "".join(f'{n}\t"p\t0\t{rng.random()},1\n' if n < 120 else f"{n}\t\t1\n" for n in range(130)),
        )
        archive.writestr("IMDB/link.dat", "".join(f"{a}\t{b}\t0\t1.0\n{b}\t{a}\t1\t1.0\n" for a, b in links))
        for name, papers in (("label.dat", range(70)), ("label.dat.test", range(70, 110))):
            archive.writestr(f"IMDB/{name}", "".join(f"{n}\t\t0\t{n % 2}\n" for n in papers))
    project = Project.build("hgb-imdb", data=".", settings=QUICK_SEHGNN | {"sehgnn.members": 1, "sehgnn.hops": 2})
    assert project.summary()["edges"] == {"paper_author": 120}
    (row,) = cli_json("evaluate", "--split", "given", "--classifier", "sehgnn")["results"]
    assert len(row["scores"]) == 5 and row["micro_f1"] > 0.9 and np.sum(row["confusion"]) == 5 * 40
    Path("IMDB.zip").write_bytes(Path("IMDB.zip").read_bytes()[:200])
    assert "not a whole HGB data set" in cli("build-graph", "hgb-imdb", "--data", ".", status=2).stderr


def test_clusters_are_scored_and_described():
    project = Project.build(write_catalogue(Path("catalogue")), settings=LIGHT)
    (row,) = project.evaluate(task="cluster")["results"]
    assert row["count"] == 4 and row["nmi"] > 0.2 and row["ari"] > 0.15
    assert sum(found["size"] for found in row["clusters"]) == 400
    assert all(found["words"] and len(found["typical"]) == 5 for found in row["clusters"])
    (row,) = Project.build("catalogue/aghe.toml", settings={"nodes.concert.label": None}).evaluate(task="cluster", k=3)[
        "results"
    ]
    assert row["nmi"] is None and row["silhouette"] > 0


def test_a_large_labelled_set_is_sampled_and_says_so(catalogue):
    project = Project.build(catalogue, settings=LIGHT | {"evaluate.max_nodes": 60})
    (row,) = project.evaluate("features", cv="1x3")["results"]
    assert np.sum(row["confusion"]) == 60 and "a sample of 60" in row["notes"][0]
    assert project.predict()["labels"]["concert"]["labelled"] == 108


def test_a_try_with_other_settings_loses_no_score(catalogue):
    project = Project.build(catalogue, settings=LIGHT)
    rows = project.evaluate("features", cv="1x3")["results"]
    Project.open(settings={"text.dim": 4}).evaluate("features", cv="1x2")
    project.clean()
    assert project.info()["results"] == rows

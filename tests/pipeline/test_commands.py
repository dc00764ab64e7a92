import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LIGHT, cli, cli_json, learn_posters_roughly, write_files

from aghe import Project
from aghe.classify import classify
from aghe.demo import write_catalogue

COMPOSITIONS = ["features", "agg", "metapath", "sehgnn", "full", "features+metapath", "agg+metapath"]


def stored(kind):
    return {path.name for path in Path("artifacts/demo").glob(f"[!.]*/{kind}-*")}


def edit(path, change):
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False)


def test_the_commands_keep_their_json_contract(catalogue):
    built = cli_json("build-graph", catalogue)
    assert built["nodes"]["concert"] == 120 and built["edges"]["attended"] == 600
    walks = cli_json("embed", "--composition", "agg+metapath", "--set", "metapath.window=3")["metapath"]
    assert (walks["dim"], walks["window"], walks["negatives"]) == (128, 3, 5) and walks["steps"] > 0

    (row,) = cli_json("evaluate", "--cv", "2x5")["results"]
    assert (row["composition"], row["classifier"], len(row["scores"])) == ("agg+metapath", "svm", 10)
    assert (row["micro_f1"], row["micro_f1_std"]) == pytest.approx(
        (np.mean(row["scores"]), np.std(row["scores"], ddof=1))
    )
    assert all(0 < row[key] <= 1 for key in ("macro_f1", "macro_f1_std", "shapiro_w", "shapiro_p"))
    assert len(stored("metapath2vec")) == 1


def test_one_call_gives_the_papers_table_and_the_ensemble_fits_nothing(catalogue, monkeypatch):
    fitted, fit = [], classify.classify
    monkeypatch.setattr(classify, "classify", lambda name, *rest: fitted.append(name) or fit(name, *rest))
    project = Project.build(catalogue, settings=LIGHT | {"xgboost.rounds": 10})
    report = project.evaluate(["metapath", "agg"], ["ensemble", "svm", "xgboost"], cv="1x3", holdout=0.2)
    assert len(report["results"]) == 12 and sorted(fitted) == ["svm"] * 4 + ["xgboost"] * 4
    assert [(row["classifier"], row["protocol"]) for row in report["baselines"]] == [
        ("majority", "holdout 0.2"),
        ("majority", "cv 1x3"),
    ]
    project.evaluate("features", cv="1x3")
    assert len(pd.read_csv("artifacts/demo/evaluation.csv")) == 15
    assert json.loads(Path("artifacts/demo/evaluation.json").read_text())["results"][:12] == report["results"]


def test_with_shuffled_labels_every_composition_scores_at_chance(monkeypatch):
    learn_posters_roughly(monkeypatch)
    recipe = write_catalogue(Path("catalogue"), concerts=600)
    real = Project.build(recipe, settings={"recommend": {}}).evaluate(COMPOSITIONS, cv="1x5")
    embeddings = stored("embedding")
    rng, scores = np.random.default_rng(1), []
    for _ in range(4):
        edit("catalogue/concerts.csv", lambda table: table.assign(style=rng.permutation(table["style"].tolist())))
        project = Project.open()
        rows = project.evaluate(COMPOSITIONS, cv="1x5")["results"]
        scores.append([*(row["micro_f1"] for row in rows), project.predict()["labels"]["concert"]["agreement"]])
    assert stored("embedding") == embeddings
    assert all(row["micro_f1"] > 0.55 for row in real["results"])
    assert np.mean(scores, axis=0) == pytest.approx(0.25, abs=0.04)


def test_a_change_recomputes_what_depends_on_it_and_nothing_else(catalogue):
    Project.build(catalogue).embed()
    kinds = ("features", "metapath2vec", "embedding")

    def new_results(change):
        before = [len(stored(kind)) for kind in kinds]
        change()
        Project.open().embed()
        return [len(stored(kind)) - count for kind, count in zip(kinds, before, strict=True)]

    folder = catalogue.parent
    assert new_results(lambda: catalogue.write_text(catalogue.read_text() + "[full]\ndim = 8\n")) == [0, 0, 1]
    assert new_results((folder / "posters/c001.png").touch) == [0, 0, 0]
    assert new_results(lambda: shutil.copy(folder / "posters/c002.png", folder / "posters/c001.png")) == [1, 0, 1]
    assert new_results(lambda: edit(folder / "concerts.csv", lambda table: table.assign(price=range(120)))) == [1, 0, 1]
    assert new_results(lambda: edit(folder / "visits.csv", lambda table: table[1:])) == [0, 1, 1]


def test_a_workspace_outlives_its_data_and_can_be_moved(catalogue):
    vectors = np.array(Project.build(catalogue).embed()["concert"])
    shutil.rmtree(catalogue.parent)
    shutil.move("artifacts/demo", "elsewhere")
    assert "no longer in" in cli("export", "-w", "elsewhere", "--out", "out").stderr
    exported = pd.read_parquet("out/nodes/concert.parquet")
    np.testing.assert_array_equal(np.stack(exported.embedding), vectors)
    assert exported.has_image.sum() == 118


def test_a_cut_off_result_is_computed_again(catalogue):
    embedding = Project.build(catalogue, settings=LIGHT).embed("metapath")
    vectors = np.array(embedding["concert"])
    (embedding.result.folder / "concert.npy").write_bytes(b"cut")
    np.testing.assert_array_equal(Project.open().embed()["concert"], vectors)


def test_later_commands_follow_the_last_embed(catalogue):
    Project.build(catalogue, settings=LIGHT)
    cli("embed", "--composition", "agg + metapath", "--dim", 12, "--seed", 3)
    cli("export", "--out", "out")
    assert len(pd.read_parquet("out/nodes/musician.parquet").embedding[0]) == 12
    assert json.loads(Path("out/manifest.json").read_text())["settings"]["seed"] == 3
    assert len(stored("embedding")) == 1


def test_repeating_a_command_imports_no_model(catalogue):
    cli("run", catalogue, "--cv", "1x3", "--format", "pyg")
    script = (
        "import sys; from aghe.cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "print({'torch', 'numba', 'sklearn', 'transformers', 'pyarrow'} & set(sys.modules))"
    )
    for arguments, loaded in (
        (["--help"], "set()"),
        (["run", catalogue, "--cv", "1x3", "--format", "pyg"], "{'pyarrow'}"),
        (["search", "banjo"], "{'pyarrow'}"),
    ):
        assert subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).endswith(loaded + "\n")


def test_a_repeated_search_encodes_nothing(catalogue, monkeypatch):
    Project.build(catalogue, settings=LIGHT)
    first = cli("search", "banjo ballads").stdout
    with monkeypatch.context() as patch:
        patch.setattr("aghe.search.text.encode", None)
        assert cli("search", "banjo ballads").stdout == first
    Project.open().search("swing")
    assert len(stored("query")) == 1


def test_the_api_prints_nothing(catalogue, capfd):
    Project.build(catalogue, settings=LIGHT).run(cv="1x3")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('nodes.n = { table = "t", id = "a", numbers = "x" }', "no edges to walk"),
        (
            'edges.r = { table = "t", source = { type = "n", column = "a" }, target = { type = "m", column = "b" } }',
            "no text, images",
        ),
    ],
)
def test_a_bare_catalogue_runs_and_says_what_it_skipped(keys, said):
    write_files(
        {"t.csv": "a,b,x\n1,p,5\n2,p,7\n3,q,9\n", "aghe.toml": f'name = "bare"\ntables.t.path = "t.csv"\n{keys}'}
    )
    output = cli("run").stdout
    assert said in output and "No node type has a label" in output
    assert np.stack(pd.read_parquet("artifacts/bare/export/nodes/n.parquet").embedding).std(axis=0).max() > 0.1


def test_edge_features_and_subgraphs_join_a_composition():
    rings = {0: "ab bc ca de ef fd", 1: "ab bc cd de ef fa"}
    write_files({
        "films.csv": "id,blurb,kind\n" + "".join(f"f{n},the same words,k{n % 2}\n" for n in range(40)),
        "scenes.csv": "film,one,other\n" + "".join(f"f{n},{a},{b}\n" for n in range(40) for a, b in rings[n % 2].split()),
        "views.csv": "user,film,device\n" + "".join(f"u{n // 4},f{n},d{n % 2}\n" for n in range(40)),
        "aghe.toml": """
            name = "shapes"
            tables = { films.path = "films.csv", scenes.path = "scenes.csv", views.path = "views.csv" }
            text.encoder = "tfidf"
            nodes.film = { table = "films", id = "id", text = "blurb", label = "kind" }
            [edges.saw]
            table = "views"
            source = { type = "user", column = "user" }
            target = { type = "film", column = "film" }
            categories = "device"
        """,
    })  # fmt: skip

    def f1(composition, subgraph=None):
        project = Project.build(settings={"nodes.film.subgraph": subgraph} if subgraph else {})
        return project.evaluate(composition, cv="1x5")["results"][0]["micro_f1"]

    assert f1("features") < 0.6
    assert f1("features", {"relations": ["saw"], "hops": 2}) < 0.6
    assert f1("features", {"table": "scenes", "owner": "film", "source": "one", "target": "other"}) == 1
    assert f1("edges") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "no aghe.toml here"),
        ("embed -w nowhere", "holds no graph"),
        ("embed --composition agg+metapth", 'Did you mean "metapath"'),
        ("embed --composition edges", "no edges with features"),
        ("embed --dim 0", "--dim must be"),
        ("embed --device gpu", 'no device "gpu"'),
        ("embed --threads 0", "1 or more"),
        ("evaluate --cv 5x1", "REPEATSxFOLDS"),
        ("evaluate --holdout 20", "between 0 and 1"),
        ("evaluate --split given", "no given split"),
        ("evaluate --classifier svn", 'Did you mean "svm"'),
        ("export --format parqet", 'Did you mean "parquet"'),
        ("build-graph catalogue/aghe.toml --data nowhere", "There is no concerts.csv"),
        ("build-graph catalogue/aghe.toml -w catalogue/concerts.csv", "did not write"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(catalogue, arguments, message):
    Project.build(catalogue, settings=LIGHT)
    result = cli(*arguments.split(), status=2)
    assert message in result.stderr.splitlines()[-1] and not result.stdout


def test_a_newer_workspace_is_refused():
    write_files({"w/workspace.json": '{"aghe_workspace_format": 99}'})
    assert "Upgrade aghe" in cli("info", "-w", "w", status=2).stderr

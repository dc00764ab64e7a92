"""A space changes only when its user asks for a new one."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from helpers import cli, cli_json, picture
from processes import start, status_of
from shops import append, edit, exported, item, items, mean_cosine, write_shop

import aghe
from aghe import AgheError, Project
from aghe.io.result import Stage
from aghe.pipeline import compositions, features, source
from aghe.recipe.settings import FullSettings


def embedded(photos=False):
    write_shop(photos=photos)
    cli("build-graph")
    cli("embed")
    return exported()


def assert_same(before, after):
    assert before[1] == after[1]
    np.testing.assert_array_equal(np.stack(before[0].embedding), np.stack(after[0].embedding[before[0].index]))


def assert_followed(before, after):
    assert before[1] == after[1] and mean_cosine(before[0], after[0]) > 0.97


def add(rows, status=0):
    rows.to_csv("new.csv", index=False)
    return cli("add", "new.csv", status=status)


@pytest.mark.parametrize("command", ["export", "embed", "run --cv 1x2", "similar p1", "evaluate --cv 1x2", "report"])
def test_any_command_follows_a_new_row_within_the_space(command):
    before = embedded()
    append("items.csv", items([40]))
    assert "following them" in cli(*command.split()).stderr
    assert "Nothing has changed" in cli("update").stdout
    after = exported()
    assert_followed(before, after)
    assert after[0].has_embedding["p40"]


def test_a_mended_label_and_clean_keep_the_space():
    before = embedded()
    add(items([40]))
    cli("update")
    updated = exported()
    edit("items.csv", lambda table: table.assign(kind=["k1", *table.kind[1:]]))
    assert "Nothing has changed" not in cli("update").stdout
    Path("artifacts/shop/results/.DS_Store").write_text("")
    cli("clean")
    assert_same(updated, exported())
    assert before[1] == updated[1]


def test_deleting_the_cache_loses_nothing(monkeypatch, tmp_path):
    embedded(photos=True)
    cli("predict")
    add(items([40]))
    before = exported()
    shutil.rmtree("artifacts/shop/results")
    monkeypatch.setenv("AGHE_CACHE", str(tmp_path / "empty"))
    after = exported()
    assert_same(before, after)
    assert before[0].cluster.equals(after[0].cluster)


def test_images_are_followed_and_a_missing_folder_is_not():
    first = embedded(photos=True)
    add(items([40]))
    Path("photos/p40.png").write_bytes(picture(40, (8, 8)))
    before = exported()
    assert_followed(first, before)
    assert before[0].has_image.all()

    Path("photos").rename("away")
    assert "images are no longer in" in cli("export").stderr
    assert_same(before, exported())
    assert "images are no longer in" in cli("update", status=2).stderr
    assert "images are no longer in" in add(items([41]), status=2).stderr

    Path("away").rename("photos")
    Path("photos/p3.png").unlink()
    assert not exported()[0].has_image["p3"]


def test_settings_on_other_commands_leave_the_space_alone():
    write_shop()
    cli("build-graph", "--set", "metapath.dim=4", "--set", "nodes.item.numbers=[]")
    cli("embed")
    before = exported()
    assert exported("--seed", 5)[1] != before[1]
    cli("build-graph")
    cli("embed", "--fresh", "--dim", 0, status=2)
    add(items([40]))
    assert_same(before, exported())
    assert "Keeping the space's metapath.dim=4" in cli("embed").stderr
    assert_same(before, exported())


def test_an_override_that_no_fit_depends_on_ends_with_the_next_build():
    write_shop()
    items(range(30)).to_csv("sample.csv", index=False)
    cli("build-graph", "--set", "tables.items.path=sample.csv")
    cli("embed")
    before = exported()
    cli("build-graph")
    after = exported()
    assert (len(before[0]), len(after[0]), after[1]) == (30, 36, before[1])


def test_another_composition_joins_the_space():
    before = embedded()
    append("items.csv", items([40]))
    followed = exported()
    assert cli_json("embed", "--composition", "agg+metapath", "--dim", 4)["space"] == before[1]
    assert cli_json("embed")["dims"]["item"] == 4
    assert_same(followed, exported("--composition", "full"))
    add(items([41]))
    assert exported()[0].has_embedding["p41"]


def test_the_retrieval_vectors_join_the_space_and_stay_in_it():
    write_shop()
    cli("build-graph", "--set", "recommend.relation=bought", "--set", "retrieval.max_steps=20")
    space = cli_json("embed")["space"]
    cli("recommend", "u1")
    before = exported("--composition", "retrieval")
    for name in ("npy", "csv", "pyg", "graphml"):
        cli("export", "--composition", "retrieval", "--format", name, "--out", name)
    assert (
        "brand"
        in Project.build({"name": "back", "graph": {"format": "parquet", "path": "out"}}, workspace="w").graph.nodes
    )
    cli("build-graph")
    assert before[1] == space and cli_json("info")["composition"] == "full"
    add(items([40]))
    shutil.rmtree("artifacts/shop/results")
    assert_same(before, exported("--composition", "retrieval"))
    append("orders.csv", pd.DataFrame({"user": ["new"], "item": ["p40"]}))
    assert "Fitting" not in cli("recommend", "new").stderr
    after = exported("--composition", "retrieval")
    tastes = [np.stack(table.embedding[before[0].index])[:, :-1] for table, _ in (before, after)]
    assert after[1] == space and np.allclose(*tastes, atol=1e-5)


@pytest.mark.parametrize("options", ["--fresh", "--seed 1", "--dim 4", "--set full.peers=0.1"])
def test_a_new_space_is_announced_and_the_old_one_stays_until_clean(options):
    before = embedded()
    assert "new space" in cli("embed", *options.split()).stderr
    after = exported()
    assert after[1] != before[1] and cli_json("info")["spaces"] == [before[1], after[1]]
    cli("use", before[1])
    assert_same(before, exported())
    assert cli_json("clean")["spaces"] == [after[1]]
    assert "no space" in cli("use", after[1], status=2).stderr
    assert_same(before, exported())


def test_an_edited_recipe_takes_effect_with_embed_only():
    before = embedded()
    Path("aghe.toml").write_text(Path("aghe.toml").read_text().replace("full.dim = 8", "full.dim = 4"))
    assert "recipe has changed in full.dim" in cli("export").stderr
    add(items([40]))
    assert_same(before, exported())
    assert "as full.dim changed" in cli("embed").stderr
    assert len(exported()[0].embedding["p40"]) == 4


def test_an_upgrade_moves_no_space(monkeypatch):
    before = embedded()
    for module, name in ((source, "GRAPH"), (features, "FEATURES"), (compositions, "COMPOSITION")):
        monkeypatch.setattr(module, name, Stage(getattr(module, name).name, version=99))
    monkeypatch.setattr(FullSettings, "model_dump", lambda self: {**self.__dict__, "a_new_setting": 1})
    cli("embed")
    assert_same(before, exported())


def test_a_sample_replaced_by_the_whole_table_stops_until_the_user_chooses():
    before = embedded()
    items(range(120)).to_csv("items.csv", index=False)
    for command in ("export", "embed"):
        message = cli(command, status=2).stderr
        assert "aghe update" in message and "aghe embed --fresh" in message
    assert cli_json("update")["embeddings"][0]["drift"]["item"]["new"] == 84
    assert exported()[1] == before[1]


def test_a_missing_table_is_said_and_stops_changes():
    before = embedded()
    Path("orders.csv").unlink()
    assert "orders.csv are no longer in" in cli("export").stderr
    assert "no longer in" in cli("update", status=2).stderr
    assert "no longer in" in add(items([40]), status=2).stderr
    assert_same(before, exported())


def test_an_optional_table_that_was_there_is_missed_too():
    write_shop()
    cli("build-graph", "--set", "tables.orders.optional=true")
    cli("embed")
    Path("orders.csv").unlink()
    assert "no longer in" in cli("update", status=2).stderr
    assert "user" not in cli_json("embed", "--fresh")["dims"]


def test_two_adds_at_once_both_land():
    before = embedded()
    for number in (40, 41):
        items([number]).to_csv(f"{number}.csv", index=False)
    both = [start("add", f"{number}.csv") for number in (40, 41)]
    assert [status_of(process) for process in both] == [0, 0]
    after = exported()
    assert_same(before, after)
    assert after[0].has_embedding[["p40", "p41"]].all()


def test_two_recipes_of_one_name_share_nothing():
    for shop in ("a", "b"):
        write_shop(Path(shop))
    one = Project.build("a/aghe.toml")
    one.embed()
    one.add(items([40]))
    other = Project.build("b/aghe.toml")
    assert other.workspace != one.workspace and other.summary()["nodes"]["item"] == 36
    assert Project.build("a/aghe.toml").workspace == one.workspace
    with pytest.raises(AgheError, match="rows that were added to"):
        Project.build("b/aghe.toml", workspace=one.workspace)
    other.embed()
    with pytest.raises(AgheError, match="are those of"):
        Project.build("a/aghe.toml", workspace=other.workspace).export()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_reads_its_own_tables(carry, monkeypatch, tmp_path):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    before = embedded()
    carry(tmp_path / "first", tmp_path / "second")
    monkeypatch.chdir(tmp_path / "second")
    append("items.csv", items([41]))
    cli("update")
    add(items([40]))
    after = exported()
    assert_followed(before, after)
    assert after[0].has_embedding[["p40", "p41"]].all()
    Path("orders.csv").unlink()
    cli("update", status=2)


def test_a_project_built_from_frames_takes_items_when_opened_again():
    write_shop()
    frames = {"items": pd.read_csv("items.csv"), "orders": pd.read_csv("orders.csv")}
    before = Project.build(frames=frames, workspace="w").embed()
    Path("items.csv").unlink()
    (after,) = Project.open("w").add(items([40]))
    np.testing.assert_array_equal(after["item"][:36], before["item"])
    assert after["item"][36].any() and after.space == before.space


def test_the_table_wins_over_an_added_item_for_good():
    embedded()
    add(items([40]))
    append("items.csv", pd.DataFrame([item(41, id="p40")]))
    assert exported()[0].title["p40"] == item(41)["title"]
    edit("items.csv", lambda table: table[:-1])
    cli("update")
    assert "p40" not in exported()[0].index


def test_an_added_item_can_be_withdrawn():
    before = embedded()
    add(items([40, 41]))
    assert "not among the added rows" in cli("withdraw", "p40", "p1", status=2).stderr
    cli("withdraw", "p40")
    assert exported()[0].index[36:].tolist() == ["p41"]
    add(items([40]))
    cli("withdraw", *cli_json("info")["additions"])
    after = exported()
    assert len(after[0]) == 36
    assert_same(before, after)


def test_added_rows_with_one_id_are_one_item_and_are_withdrawn_together():
    before = embedded()
    add(pd.DataFrame([item(40), item(41), item(42, id="p40")]))
    added = exported()[0][36:]
    assert added.name.to_dict() == {"p40": item(40)["title"], "p41": item(41)["title"]}
    cli("withdraw", "p40", "p41")
    after = exported()
    assert len(after[0]) == 36
    assert_same(before, after)


def test_a_refused_add_leaves_no_trace():
    embedded()
    assert 'Did you mean "title"' in add(items([40]).rename(columns={"title": "titel"}), status=2).stderr
    assert "in the graph already: p1" in add(items([1]), status=2).stderr
    assert "adds nothing" in add(pd.DataFrame({"user": ["u1"], "item": ["nowhere"]}), status=2).stderr
    assert not list(Path("artifacts/shop/additions").glob("*/*")) and not cli_json("info")["additions"]


def test_scores_are_shown_only_while_they_hold():
    embedded()
    cli("evaluate", "--cv", "1x3")
    cli("embed", "--composition", "agg")
    assert cli_json("info")["results"]
    edit("items.csv", lambda table: table.assign(kind=table.kind + "x"))
    assert not cli_json("info")["results"]
    assert list(cli_json("evaluate", "--cv", "1x3")["results"][0]["per_class"]) == ["k0x", "k1x", "k2x"]
    assert len(json.loads(Path("artifacts/shop/evaluation.json").read_text())["results"]) == 1
    cli("embed", "--dim", 2)
    assert not cli_json("info")["results"] and not Path("artifacts/shop/evaluation.csv").exists()


def damage(path):
    content = bytearray(path.read_bytes())
    content[-9] ^= 0x55
    path.write_bytes(content)


def test_damage_at_the_same_size_is_mended():
    embedded()
    cli("predict")
    before = exported()
    folders = sorted(Path("artifacts/shop").glob("[rs][ep]*/[!.]*"))
    assert len(folders) > 10
    for number, folder in enumerate(folders):
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        damage(files[number % len(files)])
        after = exported()
        assert_same(before, after)
        assert before[0].predicted_label.equals(after[0].predicted_label)


def test_damage_that_cannot_be_mended_is_named_and_fresh_goes_on():
    embedded()
    rows = items([40])
    (embedding,) = Project.open().add(rows)
    damage(embedding.result.folder / "item.npy")
    assert "is damaged" in cli("export", status=2).stderr
    cli("clean")
    cli("embed", "--fresh")
    assert exported()[0].has_embedding["p40"]


def test_a_damaged_addition_is_never_read_as_other_rows():
    embedded()
    add(items([40]))
    before = exported()
    damage(Path("artifacts/shop/additions/items/00001-new.csv"))
    assert_same(before, exported())
    for command in ("update", "build-graph"):
        assert "items/00001-new.csv are damaged" in cli(command, status=2).stderr
    cli("withdraw", "items/00001-new.csv")
    assert len(exported()[0]) == 36


def test_a_project_that_does_not_follow_keeps_to_its_vectors():
    embedded()
    pinned = Project.open(follow=False)
    assert not pinned.is_stale()
    append("items.csv", items([40]))
    cli("update")
    assert pinned.is_stale() and len(pinned.frame("item")) == 36


def test_a_full_disk_under_safetensors_is_one_message(monkeypatch):
    def no_room(*_):
        raise safetensors.SafetensorError("No space left on device (os error 28)")

    write_shop()
    cli("build-graph")
    monkeypatch.setattr(safetensors.numpy, "save_file", no_room)
    assert "No space left" in cli("embed", status=2).stderr


def test_a_pickled_embedder_works_in_another_process():
    rows = items(range(40))
    settings = {"text.encoder": "tfidf", "text.autoencoder": False}
    embedder = aghe.Embedder(text="title", links={"brand": None}, dim=4, settings=settings).fit(rows[:30])
    expected = embedder.transform(rows[25:])
    Path("model.pickle").write_bytes(pickle.dumps((embedder, rows[25:])))
    del embedder
    script = (
        "import numpy, pickle; e, rows = pickle.load(open('model.pickle', 'rb')); numpy.save('v', e.transform(rows))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    np.testing.assert_array_equal(np.load("v.npy"), expected)


def test_a_new_status_is_asked_about_and_listing_it_keeps_the_space():
    write_shop()
    orders = pd.read_csv("orders.csv").assign(status="delivered")
    orders.to_csv("orders.csv", index=False)
    cli("build-graph")
    cli("embed")
    space = Project.open().space
    orders.loc[0, "status"] = "lost"
    orders.to_csv("orders.csv", index=False)

    rule = cli("update", status=2).stderr.partition("as in ")[2]
    Path("aghe.toml").write_text(Path("aghe.toml").read_text() + rule)
    cli("update")
    project = Project.open()
    assert project.space == space and project.graph.liked("bought").tolist() == [False] + [True] * (len(orders) - 1)

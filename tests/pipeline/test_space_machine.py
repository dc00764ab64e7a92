"""Random runs of commands, edits, moves, kills and deleted caches. AGHE_MACHINE_RUNS makes it longer."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import cli, cli_json, picture
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from kills import killed_at
from shops import append, edit, exported, items, mean_cosine, write_shop

from aghe import Project

RUNS = int(os.environ.get("AGHE_MACHINE_RUNS", 2))
KEEPING = [
    "build-graph",
    "build-graph --set svm.c=2",
    "embed",
    "embed --composition agg",
    "evaluate --cv 1x2",
    "evaluate --task cluster",
    "predict",
    "export",
    "export --seed 5 --out other",
    "similar p1",
    "search kettle",
    "recommend u1",
    "report",
    "info",
    "clean",
    "update",
    "run --cv 1x2",
]
RENEWING = ["embed --fresh", "embed --fresh --set metapath.dim=4", "embed --fresh --seed 2"]


class Shop(RuleBasedStateMachine):
    """`space` and `vectors` are what the user last saw. `added` are the items that only the workspace has."""

    start = None
    steps = 0

    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp(dir=self.start.parent))
        os.environ["AGHE_CACHE"] = str(self.home / "cache")
        os.chdir(shutil.copytree(self.start, self.home / "0"))
        self.vectors, self.space = self.look()
        self.added = set()
        self.next_item = 100
        self.edits = 0

    def teardown(self):
        os.chdir(self.start.parent)
        shutil.rmtree(self.home)

    def look(self):
        shutil.rmtree("out", ignore_errors=True)
        return exported("--composition", "full")

    def new_rows(self):
        self.next_item += 1
        return items([self.next_item])

    @rule(command=st.sampled_from(KEEPING), write=st.none() | st.integers(1, 60))
    def keep(self, command, write):
        run = lambda: cli(*command.split())  # noqa: E731
        killed_at(write, run) if write else run()

    @rule(command=st.sampled_from(RENEWING), write=st.none() | st.integers(1, 200))
    def renew(self, command, write):
        killed = killed_at(write or 10**6, lambda: cli(*command.split()))
        if not killed or cli_json("info")["space"] != self.space:
            vectors, space = self.look()
            assert space != self.space
            self.vectors, self.space, self.edits = vectors, space, 0

    @rule(write=st.none() | st.integers(1, 120))
    def add(self, write):
        rows = self.new_rows()
        rows.to_csv("new.csv", index=False)
        before = self.look()[0]
        killed = killed_at(write or 10**6, lambda: cli("add", "new.csv"))
        after = self.look()[0]
        if not killed or rows.id[0] in after.index:
            self.added.add(rows.id[0])
        np.testing.assert_array_equal(np.stack(after.embedding[before.index]), np.stack(before.embedding))

    @precondition(lambda self: self.added)
    @rule()
    def withdraw(self):
        cli("withdraw", min(self.added))
        self.added.remove(min(self.added))

    @precondition(lambda self: self.added)
    @rule()
    def enter_the_table(self):
        append("items.csv", items([int(max(self.added)[1:])]).assign(price=1))
        self.added.remove(max(self.added))
        cli("update")

    # A few edits at a time, since more would rightly stop the next command.
    @precondition(lambda self: self.edits < 4)
    @rule(kind=st.sampled_from(["item", "order", "label", "drop", "shuffle", "photo"]), number=st.integers(2, 17))
    def edit(self, kind, number):
        self.edits += 1
        if kind == "item":
            append("items.csv", self.new_rows())
        elif kind == "order":
            append("orders.csv", pd.DataFrame({"user": [f"u{number}"], "item": [f"p{number}"]}))
        elif kind == "label":
            edit("items.csv", lambda table: table.assign(kind=table.kind.mask(table.index == number, "k0")))
        elif kind == "drop" and len(pd.read_csv("items.csv")) > 30:
            edit("items.csv", lambda table: table[table.id != f"p{number}"])
        elif kind == "shuffle":
            edit("items.csv", lambda table: table.sample(frac=1, random_state=number))
        else:
            Path(f"photos/p{number}.png").write_bytes(picture(100 + number, (8, 8)))

    @rule(name=st.sampled_from(["photos", "orders.csv"]))
    def lose_for_a_while(self, name):
        before = self.look()[0]
        Path(name).rename("away")
        cli("update", status=2)
        np.testing.assert_array_equal(np.stack(self.look()[0].embedding), np.stack(before.embedding))
        Path("away").rename(name)

    @rule(carry=st.sampled_from([shutil.move, shutil.copytree]))
    def move(self, carry):
        os.chdir(carry(Path.cwd(), self.home / str(int(Path.cwd().name) + 1)))

    @rule()
    def delete_the_caches(self):
        shutil.rmtree("artifacts/shop/results", ignore_errors=True)
        shutil.rmtree(self.home / "cache", ignore_errors=True)

    @invariant()
    def the_space_stands_and_nothing_is_lost(self):
        Shop.steps += 1
        assert Project.open().info()["space"] == self.space
        # Looking follows the tables, so it is done on a copy: the next command must meet the edits itself.
        here = Path.cwd()
        os.chdir(shutil.copytree(here, self.home / "look"))
        vectors, space = self.look()
        os.chdir(here)
        shutil.rmtree(self.home / "look")

        assert space == self.space
        assert set(vectors.index) == set(pd.read_csv("items.csv").id) | self.added
        assert vectors.has_embedding.all() and mean_cosine(self.vectors, vectors) > 0.9
        self.vectors = vectors
        if Shop.steps % 5 == 0:
            self.look()
            self.edits = 0


def test_no_run_of_commands_loses_the_space_or_an_item(monkeypatch, tmp_path):
    write_shop(Path("start"), photos=True)
    monkeypatch.chdir("start")
    recommending = '[recommend]\nrelation = "bought"\n[retrieval]\ndim = 16\nmax_steps = 20\n'
    Path("aghe.toml").write_text(Path("aghe.toml").read_text() + recommending)
    cli("build-graph")
    cli("embed")
    Shop.start = tmp_path / "start"
    chosen = settings(max_examples=RUNS, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(Shop, settings=chosen)
    print(f"{Shop.steps} steps")
    assert Shop.steps >= 10 * (RUNS - 1)

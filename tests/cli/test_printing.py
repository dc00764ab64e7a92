import pandas as pd
from helpers import cli

from aghe import Project
from aghe.cli.layout import columns

TITLE_CHANGE = "\x1b]0;owned\x07\x9b2J"


def test_a_table_aligns_wide_letters_and_leaves_text_as_it_is():
    long = "[bold]" + "x" * 300
    assert columns([["Name", "N"], ["商品", "1,000"], [long, "2"]]).splitlines() == [
        "Name" + " " * 308 + "N",
        "商品" + " " * 304 + "1,000",
        long + "      2",
    ]


def test_escape_bytes_in_the_data_do_not_reach_the_terminal():
    kinds = ["common"] * 6 + ["other"] * 5 + [f"rare{TITLE_CHANGE}"]
    frame = pd.DataFrame(
        {"id": [f"a long enough id {n}{TITLE_CHANGE}" for n in range(12)], "kind": kinds, "n": range(12)}
    )
    recipe = {"name": "x", "nodes": {"item": {"table": "t", "id": "id", "numbers": "n", "label": "kind"}}}
    Project.build(recipe, frames={"t": frame}).embed("features")
    warning = cli("evaluate", "--cv", "1x2", "--details").output
    suggestion = cli("similar", "a long enough id 11 owned", status=2).output
    for printed, remark in ((warning, "fewer than 2"), (suggestion, "Did you mean")):
        assert remark in printed and "0;owned" in printed and not set(printed) & set("\x1b\x07\x9b")

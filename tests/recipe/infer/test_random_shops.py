import os
from pathlib import Path

from helpers import pairs
from random_shops import write_shop

import aghe
from aghe.build.build import build_graph
from aghe.io.tables.prepare import Tables
from aghe.recipe.load import read_recipe, validate

SHOPS = int(os.environ.get("AGHE_TEST_SHOPS", "40"))


def recovered_links(report):
    if report["recommend"] is None:
        return set()
    recipe = Path(report["recipe"])
    graph = build_graph(Tables(validate(read_recipe(recipe)), recipe.parent))
    relation = report["recommend"]["relation"]
    times = graph.edges[relation].time
    return {(*pair, None if times is None else times[row]) for row, pair in enumerate(pairs(graph, relation))}


def test_users_items_links_and_times_are_recovered_or_init_says_that_it_is_unsure():
    wrong, silent, needless = [], [], []
    for seed in range(SHOPS):
        shop = write_shop(seed)
        report = aghe.init(shop.files, out=f"{seed}/aghe.toml")
        is_right = recovered_links(report) == shop.links
        if not is_right:
            (wrong if report["unsure"] else silent).append(shop.about)
        elif report["unsure"]:
            needless.append(shop.about)
    print(
        f"Of {SHOPS}: {len(wrong)} wrong and unsure, {len(silent)} wrong in silence, {len(needless)} right and unsure"
    )
    assert not silent
    assert len(wrong) <= 0.05 * SHOPS, wrong
    # Doubts are of use only while they are rare.
    assert len(needless) <= 0.2 * SHOPS, needless

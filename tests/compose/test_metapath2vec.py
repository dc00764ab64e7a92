import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from helpers import graph_of, neighbour_accuracy
from hypothesis import given
from hypothesis import strategies as st

from aghe.compose.metapath2vec import metapath2vec
from aghe.compose.metapath2vec.random import alias_tables
from aghe.compose.metapath2vec.tiles import plan_tile
from aghe.compose.metapath2vec.walks import Walker
from aghe.compute.runtime import Runtime
from aghe.recipe.settings import MetapathSettings

LINKS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12)


def communities(hub=False):
    """Four groups of 60 films. Three of a film's four actors are from its own group."""
    rng = np.random.default_rng(0)
    groups = np.arange(240) % 4
    cast = [(film, group + 4 * rng.integers(20)) for film, group in enumerate(groups) for _ in range(3)]
    cast += [(film, 80 if hub else rng.integers(80)) for film in range(240)]
    return graph_of({"film": 241, "actor": 81}, stars=("film", "actor", cast)), groups


def all_walks(graph, names, rounds=2, length=9):
    return np.concatenate(list(Walker(graph, [graph.schema.cycle(path) for path in names]).walks(rounds, length, 0)))


@given(LINKS, LINKS)
def test_every_step_follows_the_metapath_along_a_real_edge(stars, sequels):
    graph = graph_of({"film": 6, "actor": 6}, stars=("film", "actor", stars), sequel=("film", "film", sequels))
    cycle = [{(f, a + 6) for f, a in stars}, {(a + 6, f) for f, a in stars}, set(sequels)]
    for walk in all_walks(graph, [["stars", "rev_stars", "sequel"]]):
        visited, phase = walk[walk >= 0].tolist(), int(walk[0] >= 6)
        assert (walk[: len(visited)] >= 0).all()
        assert all(hop in cycle[(phase + n) % 3] for n, hop in enumerate(pairwise(visited)))
        if len(visited) < len(walk):
            assert not any(start == visited[-1] for start, _ in cycle[(phase + len(visited) - 1) % 3])


def test_walks_choose_by_weight():
    graph = graph_of({"user": 1, "item": 4}, r=("user", "item", [(0, n) for n in range(4)], [1, 3, 0, 6]))
    visits = np.bincount(all_walks(graph, [["r", "rev_r"]], rounds=100, length=80).ravel(), minlength=5)[1:]
    assert visits / visits.sum() == pytest.approx([0.1, 0.3, 0, 0.6], abs=0.02)


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=20))
def test_alias_tables_give_each_slot_its_weight(weights):
    keep, alias = alias_tables(np.array([0, len(weights)]), np.array(weights, np.float32))
    probabilities = (keep + np.bincount(alias, 1 - keep, len(weights))) / len(weights)
    assert probabilities == pytest.approx(np.array(weights) / sum(weights), abs=1e-5)


@pytest.mark.parametrize("hub", [False, True])
@pytest.mark.parametrize("typed", [False, True])
def test_planted_groups_are_found(hub, typed):
    graph, groups = communities(hub)
    runs = [metapath2vec(graph, MetapathSettings(typed_negatives=typed), seed, Runtime()) for seed in range(5)]
    assert np.mean([neighbour_accuracy(run.vectors["film"].values[:240], groups) for run in runs]) > 0.9


def test_a_hub_does_not_blow_the_vectors_up():
    trained = metapath2vec(communities(hub=True)[0], MetapathSettings(learning_rate=0.15), 0, Runtime())
    assert all(np.linalg.norm(block.values, axis=1).max() < 10.01 for block in trained.vectors.values())


def test_an_isolated_node_is_flagged_and_steps_are_counted():
    trained = metapath2vec(communities(hub=True)[0], MetapathSettings(dim=12, walks_per_node=2, epochs=3), 0, Runtime())
    films = trained.vectors["film"]
    assert films.values.shape == (241, 12)
    assert np.flatnonzero(~films.present).tolist() == [240]
    assert not films.values[240].any()
    assert trained.steps == (240 + 81) * 2 * 3 * 80


def test_typed_negatives_have_the_type_of_their_context():
    starts, walk, rows = np.array([0, 50, 100]), np.array([1, 60, 2, 61, -1], np.int32), np.zeros(100, np.int64)
    _, plan = plan_tile(walk, (starts, *alias_tables(starts, np.ones(100, np.float32))), np.uint64(1), rows)
    for node, (_, first, count) in zip(walk, plan, strict=False):
        assert set(rows[first : first + count] // 2 // 50) == {node // 50}


def test_the_seed_alone_decides_the_vectors():
    script = """
import hashlib, runpy, sys
test = runpy.run_path(sys.argv[1])
for seed, threads in [(0, 1), (0, 2), (0, 5), (1, 2)]:
    trained = test["metapath2vec"](test["communities"](True)[0], test["MetapathSettings"](), seed, test["Runtime"](threads=threads))
    print(hashlib.sha256(trained.vectors["film"].values.tobytes()).hexdigest())
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "5", "PYTHONPATH": os.pathsep.join(sys.path)}
    one, two, five, other = subprocess.check_output([sys.executable, "-c", script, __file__], env=environment).split()
    assert one == two == five != other

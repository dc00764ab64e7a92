import numpy as np
import pytest
from helpers import graph_of
from hypothesis import given
from hypothesis import strategies as st

from aghe.compose.agreement import fit_agreement
from aghe.compose.compose import compose
from aghe.compose.composition import BLOCKS, make_block
from aghe.compose.inputs import CompositionInputs
from aghe.compose.propagate import peer_mean
from aghe.compute.matrix import MaskedMatrix
from aghe.recipe.load import locate, read_recipe, validate, with_overrides

SIZES = {"film": 7, "actor": 5, "agent": 3}


def inputs_of(graph, features, walks=None, **settings):
    recipe = validate(with_overrides(read_recipe(locate("imdb")), settings))
    blocks = {name: {f"{name}.x": block} for name, block in features.items()}
    return CompositionInputs(graph, recipe, node_features=blocks, walk_vectors=walks or {})


def whole(values):
    return MaskedMatrix(np.array(values, np.float32), np.ones(len(values), bool))


def pieces(inputs, block, node_type):
    return {piece.name: piece.matrix for piece in make_block(block, inputs.recipe).pieces(inputs, node_type, {})}


def random_graph(rng, density, complete):
    """With `complete`, every node has a neighbour under each relation. Also returns the dense matrices."""
    dense, relations = {}, {}
    for name, source, target in [("stars", "film", "actor"), ("cites", "film", "film"), ("hires", "actor", "agent")]:
        shape = (SIZES[source], SIZES[target])
        matrix = (rng.random(shape) < density) * rng.uniform(1, 5, shape)
        for index in range(max(shape) if complete else 1):
            matrix[index % shape[0], index % shape[1]] = 2
        dense[name], dense[f"rev_{name}"] = matrix, matrix.T
        relations[name] = (source, target, np.argwhere(matrix), matrix[matrix > 0])
    return graph_of(SIZES, **relations), dense


def row_normalised(matrix):
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-30)


@given(st.integers(0, 10_000), st.floats(0, 1), st.sampled_from(list(SIZES)))
def test_tensors_equal_the_product_of_row_normalised_matrices(seed, density, node_type):
    rng = np.random.default_rng(seed)
    graph, dense = random_graph(rng, density, complete=True)
    features = {name: whole(rng.normal(size=(count, 3))) for name, count in SIZES.items()}
    tensors = pieces(inputs_of(graph, features, **{"sehgnn.hops": 3}), "sehgnn", node_type)
    assert len(tensors) == 1 + len(list(graph.schema.paths_from(node_type, 3, SIZES)))
    for name, tensor in tensors.items():
        path, _, block = name.rpartition(":")
        product = np.eye(SIZES[node_type])
        for step in filter(None, path.split(">")):
            product = product @ row_normalised(dense[step])
        np.testing.assert_allclose(tensor.values, product @ features[block[:-2]].values, atol=1e-5)


@given(st.integers(0, 10_000), st.floats(0, 0.5))
def test_missing_rows_take_no_part_in_a_mean(seed, density):
    rng = np.random.default_rng(seed)
    graph, dense = random_graph(rng, density, complete=False)
    present = rng.random(7) < 0.6
    films = MaskedMatrix.spread(rng.normal(size=(present.sum(), 3)), present)
    tensor = pieces(inputs_of(graph, {"film": films}), "sehgnn", "actor")["rev_stars:film.x"]
    np.testing.assert_allclose(tensor.values, row_normalised(dense["rev_stars"] * present) @ films.values, atol=1e-5)
    assert (tensor.present == (dense["rev_stars"] @ present > 0)).all()


def test_agg_is_the_mean_of_a_node_and_its_neighbours():
    graph = graph_of({"film": 3, "actor": 2}, stars=("film", "actor", [(0, 0), (1, 0), (1, 1)]))
    borrowing = inputs_of(graph, {"film": whole([[0], [6], [9]])})
    assert pieces(borrowing, "features", "actor")["film.x"].values.ravel().tolist() == [3, 6]
    assert pieces(borrowing, "agg", "film")["film.x"].values.ravel().tolist() == [1.5, 5, 9]

    two_spaces = pieces(
        inputs_of(graph, {"film": whole([[0], [6], [9]]), "actor": whole([[1, 1], [3, 5]])}), "agg", "film"
    )
    assert two_spaces["film.x"].values.ravel().tolist() == [0, 6, 9]
    assert two_spaces["actor.x"].values.tolist() == [[1, 1], [2, 3], [0, 0]]
    assert two_spaces["actor.x"].present.tolist() == [True, True, False]


def test_metapath_averages_over_the_nodes_reached():
    graph = graph_of({"film": 2, "actor": 1}, stars=("film", "actor", [(0, 0), (1, 0)]))
    walked = inputs_of(graph, {}, {"film": whole([[0], [8]]), "actor": whole([[100]])})
    assert pieces(walked, "metapath", "film")["metapath"].values.ravel().tolist() == [2, 6]


@pytest.fixture
def rich():
    rng = np.random.default_rng(0)
    walks = {name: whole(rng.normal(size=(count, 4)) / 1000) for name, count in SIZES.items()}
    return inputs_of(
        random_graph(rng, 0.2, complete=True)[0], {"film": whole(rng.normal(50, 1000, size=(7, 10)))}, walks
    )


@pytest.mark.parametrize("block", sorted(set(BLOCKS) - {"edges"}))
@pytest.mark.parametrize("node_type", SIZES)
def test_every_type_gets_every_block_at_unit_scale(rich, block, node_type):
    vectors = compose(rich, [block], node_type, None, {})
    assert vectors.present.all()
    assert np.square(vectors.values).sum(axis=1).mean() == pytest.approx(1, abs=1e-4)


def test_a_node_is_not_its_own_peer():
    graph = graph_of({"film": 4, "actor": 2}, stars=("film", "actor", [(0, 0), (1, 0), (2, 1)]))
    there, back = map(graph.adjacency, graph.schema.steps)
    peers = peer_mean([], [(there, back)], np.array([[5], [10], [20], [40]], np.float32))
    assert peers.values.ravel().tolist() == pytest.approx([10 * 0.5 / 2.5, 5 * 0.5 / 2.5, 0, 0])
    assert peers.present.tolist() == [True, True, False, False]


def test_agreement_finds_what_two_views_share():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(3000, 1))
    views = {name: np.hstack([shared + rng.normal(0, 0.3, (3000, 1)), rng.normal(0, 2, (3000, 19))]) for name in "ab"}
    agreed = sum(views[name] @ projection for name, projection in fit_agreement(views, 0).items())
    assert abs(np.corrcoef(agreed[:, agreed.var(axis=0).argmax()], shared[:, 0])[0, 1]) > 0.9


def test_no_block_drowns_another(rich):
    variances = compose(rich, ["agg", "metapath"], "film", None, {}).values.var(axis=0)
    assert [variances[:10].sum(), variances[10:].sum()] == pytest.approx([0.5, 0.5], abs=1e-4)


def test_reducing_keeps_distances_and_the_state_repeats_it(rich):
    wide, states = compose(rich, ["agg", "metapath"], "film", None, {}).values, {}
    reduced = compose(rich, ["agg", "metapath"], "film", 32, states).values
    assert reduced.shape == (7, 32)
    np.testing.assert_allclose(reduced @ reduced.T, wide @ wide.T, atol=1e-4)
    np.testing.assert_array_equal(compose(rich, ["agg", "metapath"], "film", 32, states).values, reduced)

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aghe import AgheError
from aghe.graph.graph import Edges, Graph, Nodes
from aghe.io.tables.text import TEXT
from aghe.recipe.load import validate
from aghe.search.catalogue import Catalogue, RuleOptions
from aghe.search.index import build_index
from aghe.search.rules import Cap, Rules

COLUMNS = {
    "sku": ["1", "2", "3", "4", "1A"],
    "price": ["$9.50", "$50", "$1,200.00", None, "$49.99"],
    "brand": ["Acme", "ACME", "Big Co", None, "O'Neil"],
    "genres": ["Action|Comedy", "Comedy", "Drama", None, "Romantic Comedy"],
    "tags": ['["new", "sale"]', '["sale"]', "[]", None, '["new"]'],
    "In Stock": ["Yes", "no", "yes", None, "no"],
    "stock": ["3", "0", "12", None, "0"],
    "added": ["2024-01-31 18:00", "2024-01-30 09:00", "2024-02-01 00:00", None, "2023-06-01 12:00"],
    "model": ["sock", "sock", "hat", None, "sock"],
}


def catalogue(node_type="item", group=False, **recommend):
    ids = pa.array(COLUMNS["sku"], TEXT)
    source = pa.table({name: pa.array(cells, TEXT) for name, cells in COLUMNS.items()})
    items = Nodes(ids, ids, source, groups=np.array([0, 0, 1, 8, 0]) if group else None)
    graph = Graph(
        {"user": Nodes(ids, ids), "item": items}, {"bought": Edges("user", "item", np.zeros(1, int), np.zeros(1, int))}
    )
    spec = {
        "table": "t",
        "id": "sku",
        "categories": [{"column": "genres", "split": "|"}],
        "group": "model" if group else None,
    }
    ends = {"source": {"type": "user", "column": "user"}, "target": {"type": "item", "column": "sku"}}
    recipe = {"name": "shop", "tables": {"t": {}}, "nodes": {"item": spec}, "edges": {"bought": {"table": "t", **ends}}}
    return Catalogue(graph, validate(recipe | {"recommend": {"relation": "bought", **recommend}}), node_type)


def listed(catalogue, **options):
    """The ids that pass, when the items are ranked in their order."""
    ranking = catalogue.rules(RuleOptions(**options)).best(np.arange(5)[None], -np.arange(5.0)[None], 5)
    return " ".join(COLUMNS["sku"][row] for row in ranking.rows[0] if row >= 0)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("price<50", "1 1A"),
        ("PRICE <= 50", "1 2 1A"),
        ("price = 1200", "3"),
        ("price between 10 and 50", "2 1A"),
        ("not price < 50", "2 3 4"),
        ("price is empty", "4"),
        ("tags is not null", "1 2 1A"),
        ("brand = acme", "1 2"),
        ("brand != 'Acme'", "3 4 1A"),
        ("brand in ('Big Co', 'O''Neil')", "3 1A"),
        ('brand not in ["Acme",]', "3 4 1A"),
        ("genres = Comedy", "1 2"),
        ("genres contains comedy", "1 2 1A"),
        ("tags = sale and not tags = new", "2"),
        ("`In Stock`", "1 3"),
        ("'in stock' == false", "2 1A"),
        ("not `In Stock`", "2 4 1A"),
        ("stock", "1 3"),
        ("stock = 0.0", "2 1A"),
        ("added = 2024-01-31", "1"),
        ("added <= 2024-01-31", "1 2 1A"),
        ("added > '2024-01-31'", "3"),
        ("added >= '2024-01-31 18:00'", "1 3"),
        ("added in (2023-06-01, 2024-02-01)", "3 1A"),
        ("sku = 1", "1"),
        ("id in (1A, 3)", "3 1A"),
        ("stock > 5 or price < 10 and brand = nobody", "3"),
        ("(stock > 5 | price < 10) & brand = Acme", "1"),
    ],
)
def test_where(where, expected):
    assert listed(catalogue(), where=where) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prize < 50", 'no column "prize". Did you mean "price"?'),
        ("price <", "ends where a value should follow"),
        ("", "ends where a column should follow"),
        ("brand = Big Co", "Put quotes round a value"),
        ("brand = 'Big", "a quote is not closed"),
        ("(price < 5", r'ends where "\)" should follow'),
        ("brand > 5", 'needs a column of numbers, but its cells are such as "Acme"'),
        ("stock > 2024-01-01", "needs a column of dates"),
        ("added > 2024", "needs a column of numbers"),
        ("added > 2024-13-45", "takes a number, or a date"),
        ("brand", "needs a column of true and false"),
        ("'sale' in tags", "use COLUMN = X"),
        ("len(brand) > 3", "expected a comparison"),
        ("(" * 500, "nested more than"),
        ("stock or " * 200 + "stock", "more than 100 comparisons"),
        ("x" * 20_000, "up to 10,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_condition_is_refused_with_its_cause(where, message):
    with pytest.raises(AgheError, match=message):
        listed(catalogue(), where=where)


WORDS = [
    *COLUMNS,
    "and",
    "or",
    "not",
    "in",
    "is",
    "empty",
    "between",
    "contains",
    "true",
    "1e999",
    "9999-12-31",
    "5",
    "'",
    "\0",
    *"()[],<=>!",
]


@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join) | st.text())
def test_any_text_gives_a_mask_or_a_clear_error(where):
    try:
        assert catalogue().rules(RuleOptions(where=where)).allowed.shape == (5,)
    except AgheError as error:
        assert "--where" in str(error)


def test_available_where_and_among_all_hold_and_available_only_for_the_items():
    shop = catalogue(available="stock > 0 or brand = acme")
    assert listed(shop) == "1 2 3"
    assert listed(shop, where="price > 10") == "2 3"
    assert listed(shop, where="price > 10", among=[1, 3, "item:4"]) == "3"
    assert listed(catalogue("user", available="stock > 0")) == "1 2 3 4 1A"
    with pytest.raises(AgheError, match=r"recommend\.available: item has no column"):
        listed(catalogue(available="stocked"))


def test_caps_count_each_value_of_a_cell_and_leave_empty_cells_alone():
    assert listed(catalogue(), max_per={"brand": 1}) == "1 3 4 1A"
    assert listed(catalogue(), max_per={"tags": 1}) == "1 3 4"
    with pytest.raises(AgheError, match="1 or more"):
        listed(catalogue(), max_per={"brand": 0})


def test_a_group_appears_once_unless_its_column_is_given_another_cap():
    assert listed(catalogue(group=True)) == "1 3 4"
    assert listed(catalogue(group=True), where="price > 10") == "2 3"
    assert listed(catalogue(group=True), max_per={"Model": 2}) == "1 2 3 4"


@given(st.integers(0, 10_000), st.integers(1, 12), st.integers(1, 30), st.floats(0, 1))
def test_a_filled_list_is_the_one_that_ranking_every_item_gives(seed, k, brands, share):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(300, 3)).astype(np.float32)
    queries = rng.normal(size=(4, 3)).astype(np.float32)
    brand = np.minimum(rng.geometric(0.7, 300), brands) - 1
    colour = rng.integers(-1, 8, 300)
    rules = Rules(rng.random(300) < share, (Cap(brand[:, None], 2), Cap(colour[:, None], 1)))
    index = build_index(vectors)
    found = rules.fill(lambda numbers, width: index.search(queries[numbers], width), len(queries), k)

    for rows, scores in zip(found.rows, queries @ vectors.T, strict=True):
        expected, brands_taken, colours_taken = [], Counter(), {None}
        for row in np.argsort(-scores):
            if rules.allowed[row] and brands_taken[brand[row]] < 2 and colour[row] not in colours_taken:
                expected.append(row)
                brands_taken[brand[row]] += 1
                colours_taken.add(colour[row] if colour[row] >= 0 else None)
        assert rows[rows >= 0].tolist() == expected[:k]

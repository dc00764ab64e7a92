"""Keys, joins and logs, found from the values."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli

import aghe

RNG = np.random.default_rng


def links_of(log):
    return set(zip(log.iloc[:, 0].astype(str), log.iloc[:, 1].astype(str), strict=True))


def numbered(column, start=1):
    return column.str[1:].astype(int) + start


def test_a_log_of_names_needs_no_ids(infer, log, items):
    plays = log.merge(items)[["user_id", "title"]].set_axis(["user", "band name"], axis=1)
    found = infer({"plays.csv": plays.assign(plays=RNG(0).geometric(0.1, len(log)))})
    assert found.links == links_of(plays) and found.log["weight"] == "plays"


def test_names_in_an_unknown_language_work_alike(infer, log, items):
    goods = pd.DataFrame(
        {"tuote": numbered(items.product_id, 4000), "nimi": items.title, "hinta": np.arange(30) + 0.95}
    )
    sales = pd.DataFrame(
        {"asiakas": numbered(log.user_id, 100), "tuote": numbered(log.product_id, 4000), "aika": log.date}
    )
    found = infer(
        {
            "ostot.csv": sales[["aika", "tuote", "asiakas"]].assign(kpl=RNG(0).geometric(0.6, len(log))),
            "tuotteet.csv": goods,
        }
    )
    assert found.links == links_of(sales) and (found.log["time"], found.log["weight"]) == ("aika", "kpl")
    assert found.items.names.to_pylist() == items.title.tolist() and not found.report["unsure"]


def test_ranges_that_overlap_by_chance_are_no_join(infer, log, items):
    titles = [f"{title}, The (1988)" if n % 4 == 0 else f"{title} (1988)" for n, title in enumerate(items.title)]
    films = pd.DataFrame({"id": range(1, 31), "title": titles, "genres": ["Drama|War", "Comedy", "War"] * 10})
    people = pd.DataFrame({"id": range(1, 33), "sex": ["F", "M"] * 16, "zip": [f"{n:05}" for n in range(1, 33)]})
    ratings = pd.DataFrame({"user": numbered(log.user_id), "film": numbered(log.product_id)}).query("user <= 32")
    ratings = ratings.assign(stars=RNG(0).choice([1, 3, 4, 5, 5], len(ratings)), time=10**9 + np.arange(len(ratings)))
    found = infer({"a.dat": films, "b.dat": ratings, "c.dat": people})
    assert found.links == links_of(ratings) and found.items.names.to_pylist() == titles
    assert found.recipe["nodes"][found.log["source"]["type"]]["table"] == "c"
    assert found.log["feedback"] == "rating" and not any("join" in table for table in found.recipe["tables"].values())


def test_users_reach_items_through_their_orders(infer, log, items):
    log = log.assign(order_id=500 + log.index // 3, user_id=numbered(log.user_id), product_id=numbered(log.product_id))
    orders = (
        log[["order_id", "user_id"]]
        .drop_duplicates()
        .assign(order_number=[1, 2] * 40, order_hour=[f"{n % 24:02}" for n in range(80)])
    )
    lines = log[["order_id", "product_id"]].assign(
        add_to_cart_order=log.index % 3 + 1, reordered=RNG(0).integers(2, size=240)
    )
    found = infer(
        {
            "orders.csv": orders,
            "lines.csv": lines,
            "products.csv": items.assign(product_id=range(1, 31), aisle_id=[1, 2, 3] * 10),
        }
    )
    assert found.links == links_of(log) and "weight" not in found.log and found.log["time"] == "order_number"
    assert found.recipe["nodes"]["product"]["categories"] == ["aisle_id"]


def test_a_table_of_customers_is_no_log(infer, log, items):
    customers = pd.DataFrame(
        {"customer_id": log.user_id.unique(), "club": ["ACTIVE", "LEFT"] * 20, "age": range(20, 60)}
    )
    customers["postal_code"] = [f"{n % 35 * 7919**4:016x}" for n in range(40)]
    sales = log.rename(columns={"user_id": "customer_id", "date": "t_dat"}).assign(
        price=RNG(0).random(240), sales_channel_id=[1, 2] * 120
    )
    found = infer(
        {
            "customers.csv": customers,
            "transactions.csv": sales,
            "articles.csv": items.assign(product_type_no=[251, 252, 253] * 10),
        }
    )
    assert found.links == links_of(log) and "weight" not in found.log
    assert found.recipe["nodes"]["customer"]["numbers"] == ["age"]
    assert found.recipe["nodes"]["article"]["categories"] == ["product_type_no"]


def test_variants_lead_to_their_product(infer, log, items):
    variants = items.merge(pd.DataFrame({"Size": ["S", "L"]}), how="cross")
    variants = pd.DataFrame(
        {
            "Handle": variants.title.str.lower().str.replace(" ", "-"),
            "Title": variants.title.where(variants.Size == "S"),
            "Variant SKU": variants.product_id + variants.Size,
        }
    )
    orders = pd.DataFrame(
        {
            "Name": "#" + (1000 + log.index // 3).astype(str),
            "Email": log.user_id + "@shop.example",
            "Created at": log.date,
        }
    )
    orders["Lineitem sku"] = log.product_id + RNG(0).choice(["S", "L"], 240)
    found = infer({"orders.csv": orders, "products.csv": variants})
    handles = orders["Lineitem sku"].map(variants.set_index("Variant SKU").Handle)
    assert found.links == set(zip(orders.Email, handles, strict=True))
    assert found.items.names.to_pylist() == items.title.tolist() and "e-mail" in found.said


def test_the_column_that_meets_the_catalogue_is_the_item(infer, log, items):
    found = infer(
        {
            "reviews.jsonl": log.assign(asin=log.product_id.where(log.index % 3 > 0, "v" + log.product_id))[
                ["asin", *log]
            ],
            "meta.jsonl": items,
        }
    )
    assert found.links == links_of(log)


def test_users_with_one_order_each_are_still_users(infer, items):
    orders = pd.DataFrame(
        {"user_id": [f"u{n}" for n in range(8)], "product_id": items.product_id[:8], "date": "2024-01-02"}
    )
    found = infer({"orders.csv": orders, "products.csv": items[:8]})
    assert found.links == links_of(orders) and found.log["time"] == "date"


def test_tables_of_the_same_items_are_joined(infer, items):
    films = items.assign(product_id=range(101, 131)).rename(columns={"product_id": "id"})
    credits = pd.DataFrame(
        {
            "movie_id": films.id,
            "title": films.title,
            "crew": [f'[{{"job": "Editor", "name": "Ann {n % 4}"}}]' for n in range(30)],
        }
    )
    found = infer({"credits.csv": credits, "movies.csv": films})
    assert found.report["nodes"] == {"movie": 30, "crew": 4} and found.report["edges"] == {"crew": 30}


def test_files_with_the_same_columns_are_one_table(infer, log, items):
    found = infer({"shop.csv": log[:100], "web.csv": log[100:], "products.csv": items})
    assert found.links == links_of(log) and len(found.report["edges"]) == 1


def test_users_and_items_with_the_same_columns_are_two_tables(infer, log, items):
    users = pd.DataFrame({"id": log.user_id.unique(), "name": [f"Ann {n}" for n in range(40)]})
    found = infer({"users.csv": users, "products.csv": items.set_axis(["id", "name"], axis=1), "orders.csv": log})
    assert found.report["nodes"] == {"user": 40, "product": 30}


def test_each_kind_of_event_may_have_its_own_file(infer, log):
    found = infer({"views.csv": log, "purchases.csv": log[::3], "dislikes.csv": log[1::6]})
    assert found.recipe["recommend"] == {"relation": "purchases", "relations": {"purchases": 4, "views": 1}}
    assert found.recipe["edges"]["dislikes"]["feedback"] == "disliked"
    assert found.report["nodes"] == {"user": 40, "product": 30}


@pytest.mark.parametrize("test_has_labels", [True, False])
def test_train_and_test_are_one_type_with_a_given_split(infer, items, test_has_labels):
    table = items.assign(price=RNG(0).random(30), kind=RNG(1).choice(["a", "b"], 30))
    found = infer(
        {"test.csv": table[20:] if test_has_labels else table[20:].drop(columns="kind"), "train.csv": table[:20]},
        label="kind",
    )
    (nodes,) = found.graph.nodes.values()
    assert np.bincount(nodes.given_split).tolist() == [20, 0, 10]
    assert (nodes.labels.values >= 0).sum() == (30 if test_has_labels else 20)


def test_ids_saved_as_floats_meet(infer, log):
    log = log.assign(user_id=numbered(log.user_id, 17800))
    found = infer(
        {
            "orders.csv": log.astype({"user_id": float}),
            "users.csv": pd.DataFrame({"user_id": range(17800, 17840), "country": ["Peru", "Mali"] * 20}),
        }
    )
    assert found.links == links_of(log) and found.report["nodes"] == {"user": 40, "product": 30}


@pytest.mark.parametrize(
    ("spell", "cause"),
    [(lambda ids: "00" + ids.str[1:] + "77", "leading zeros"), (lambda ids: ids.str.upper(), "letter case")],
)
def test_ids_spelt_in_two_ways_meet_and_init_says_why(infer, log, items, spell, cause):
    own_ids = spell(items.product_id).str.lstrip("0").str.lower()
    found = infer(
        {"orders.csv": log.assign(product_id=spell(log.product_id)), "products.csv": items.assign(product_id=own_ids)}
    )
    assert len(found.links) == 240 and len(found.items) == 30 and cause in found.said
    assert found.report["recommend"]["rows_used"] == 240


def test_where_nothing_tells_users_from_items_both_readings_are_named(infer, log):
    table = pd.DataFrame({"a": numbered(log.user_id), "b": numbered(log.product_id, 500)})
    found = infer({"pairs.dat": table})
    assert found.links == links_of(table) and "--user column_2 --item column_1" in found.report["unsure"][0]
    found = infer({"pairs.dat": table}, user="column_2", item="pairs.column_1")
    assert found.links == links_of(table[["b", "a"]]) and not found.report["unsure"]


def test_options_overrule_what_is_inferred(infer, log):
    table = log.assign(
        shop=RNG(0).choice(["north", "south"], 240), paid=RNG(0).random(240), rating=RNG(0).integers(1, 6, 240)
    )
    found = infer({"orders.csv": table}, item="SHOP", weight="paid", time="none")
    assert found.links == links_of(table[["user_id", "shop"]])
    assert found.log["weight"] == "paid" and "time" not in found.log
    with pytest.raises(aghe.AgheError, match=r'no column "ratng" for --weight\. Did you mean "rating"'):
        infer({"orders.csv": table}, weight="ratng")


def test_init_ends_with_what_it_will_recommend(log, items):
    log.assign(user_id=log.user_id.where(log.index >= 6)).to_csv("orders.csv", index=False)
    items[1:].to_csv("products.csv", index=False)
    unknown = (log.product_id[6:] == "p00").sum()
    printed = cli("init", "orders.csv", "products.csv").stdout
    assert "Will recommend product (29, by product_id) to user (39, by user_id), from orders." in printed
    assert f"Rows used: {234 - unknown} of 240" in printed
    assert f"6 with no user, {unknown} with an unknown product" in printed


def test_a_log_that_mostly_misses_its_catalogue_is_doubted(infer, log, items):
    assert (
        "of the rows of orders give a link" in infer({"orders.csv": log, "products.csv": items[:8]}).report["unsure"][0]
    )


def test_a_table_of_measurements_is_no_log(infer):
    table = pd.DataFrame(RNG(0).integers(0, 60, (200, 6)), columns=list("abcdef"))
    found = infer({"samples.csv": table})
    assert found.report["recommend"] is None and found.recipe["nodes"]["sample"]["numbers"] == list("abcdef")


def test_a_large_table_is_read_once_with_the_same_result(infer, log, items, monkeypatch):
    tables = {"orders.csv": log.to_csv(index=False) + "u1,p1,2024-01-01,stray\n", "products.csv": items}
    small = infer(tables, skip_bad_rows=True).report
    monkeypatch.setattr("aghe.recipe.infer.init.READ_AGAIN_UP_TO", 0)
    assert infer(tables, skip_bad_rows=True).report == small and "row 242" in small["notes"][0]

"""What columns become, and the shapes and spellings that they come in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, picture, write_files

RNG = np.random.default_rng


@pytest.mark.parametrize(
    ("name", "values", "is_weight"),
    [
        ("price", RNG(0).integers(1, 6, 240), False),
        ("x", RNG(0).integers(100, 9999, 240) / 100, False),
        ("age", RNG(0).integers(1, 9, 240), False),
        ("transactionid", np.where(np.arange(240) % 9, np.nan, np.arange(240)), False),
        ("reordered", RNG(0).integers(2, size=240), False),
        ("discount_rate", RNG(0).random(240), False),
        ("value", RNG(0).integers(1, 6, 240), True),
        ("hours_played", RNG(0).random(240), True),
        ("clicked", RNG(0).integers(2, size=240), True),
        ("watch_seconds", RNG(0).random(240) * 900, True),
        ("x", RNG(0).geometric(0.05, 240), True),
        ("quantity", [-1, *RNG(0).integers(1, 4, 239)], True),
        ("rating", ["#DIV/0!", "tbd", *RNG(0).integers(1, 6, 238)], True),
    ],
)
def test_a_weight_is_a_rating_a_count_or_a_duration(infer, log, name, values, is_weight):
    assert infer({"orders.csv": log.assign(**{name: values})}).log.get("weight") == (name if is_weight else None)


def test_a_brand_that_titles_contain_is_kept_and_a_second_title_is_not(infer, items, log):
    table = items.assign(brand=items.title.str.split().str[0], sort_title=items.title.str.lower())
    report = infer({"items.csv": table, "orders.csv": log}).report["tables"]["items"]
    assert "brand" in report["used"]
    assert report["left_out"] == {"sort_title": "mostly repeats the name"}


def test_numbers_and_dates_as_spreadsheets_write_them(infer, items):
    table = items.assign(
        price=[f"{value:.3E}" for value in RNG(0).uniform(5, 900, 30)],
        margin=["#DIV/0!", "about 1234.5", *RNG(0).random(28)],
        date=45_000 + np.arange(30) * 3,
        embedding=[" ".join(f"{value:.3f}" for value in row) for row in RNG(0).normal(size=(30, 8))],
        gender=["Women", "Men"] * 15,
    )
    node = infer({"products.csv": table}).recipe["nodes"]["product"]
    assert (node["numbers"], node["dates"], node["vectors"]) == (["price", "margin"], ["date"], ["embedding"])
    assert node["text"] == ["title"]


def test_a_flat_log_names_items_by_their_usual_value_and_drops_charges(infer, log):
    nouns = [
        f"{one} {other}"
        for one in ("OAK", "TIN", "SILK", "CLAY", "WOOL")
        for other in ("LAMP", "RUG", "CUP", "BOX", "CARRIAGE", "HAT")
    ]
    number = log.product_id.str[1:].astype(int)
    sales = pd.DataFrame(
        {"Invoice": 9000 + log.index // 3, "StockCode": 21000 + number, "Description": np.array(nouns)[number]}
    )
    sales = sales.assign(Quantity=RNG(0).integers(1, 9, 240), Date=log.date, Price=number + 0.5, CustomerID=log.user_id)
    postage = sales[::6].assign(StockCode="POST", Description="POSTAGE")
    notes = pd.DataFrame(
        {
            "Invoice": [1, 2],
            "StockCode": [21000, 29999],
            "Description": ["damaged", None],
            "Quantity": -3,
            "Date": "2024-03-01",
        }
    )
    found = infer({"retail.csv": pd.concat([notes, sales, postage])})
    assert found.links == set(zip(sales.CustomerID, sales.StockCode.astype(str), strict=True))
    assert sorted(found.items.names.to_pylist()) == sorted(nouns) and "POST (POSTAGE)" in found.said
    assert found.recipe["nodes"]["item"]["numbers"] == ["Price"]
    assert found.items.source.column_names == ["StockCode", "Description", "Price"]


def test_a_flat_sample_in_which_few_items_repeat(infer, items):
    reviews = pd.concat([items, items[:5]]).assign(
        user_id=[f"u{n % 12}" for n in range(35)], rating=RNG(0).integers(1, 6, 35)
    )
    found = infer({"reviews.csv": reviews})
    assert found.items.names.to_pylist() == items.title.tolist() and len(found.links) == 35


@pytest.mark.parametrize(
    ("column", "values", "condition"),
    [
        ("is_hidden", ["true", "false"], "is_hidden != true"),
        ("In Stock", ["no", "yes"], '"In Stock" != no'),
        ("status", ["draft", "active"], "status != draft"),
        ("is_new", ["true", "false"], None),
    ],
)
def test_hidden_items_are_not_available(infer, log, items, column, values, condition):
    found = infer({"orders.csv": log, "products.csv": items.assign(**{column: values * 15})})
    assert found.recipe["recommend"].get("available") == condition and len(found.links) == 240


@pytest.mark.parametrize(("gap", "by"), [(np.nan, "user_id"), (0, "user_id"), (np.nan, "product_id")])
def test_a_matrix_gives_a_link_for_each_filled_cell(infer, log, gap, by):
    log = log.assign(rating=RNG(0).integers(3, 6, 240))
    other = "product_id" if by == "user_id" else "user_id"
    found = infer({"ratings.csv": log.pivot(index=by, columns=other, values="rating").fillna(gap).reset_index()})
    assert found.links == set(zip(log.user_id, log.product_id, strict=True))
    assert found.graph.edges["ratings"].weight.sum() == log.rating.sum()


def test_marked_lists_give_clicks_and_what_was_only_seen(infer, log, items):
    rows = [
        (user, f"2024-01-0{day} 10:{user[1:]}", " ".join(own[:2]), f"{own.iloc[2 * day]}-1 {own.iloc[2 * day + 1]}-0")
        for user, own in log.groupby("user_id").product_id
        for day in (1, 2)
    ]
    found = infer({"behaviors.dat": pd.DataFrame(rows).reset_index(), "news.dat": items})
    assert found.links == set(zip(log.user_id, log.product_id, strict=True))
    assert found.graph.liked("behaviors").sum() == 160 and len(found.graph.edges["behaviors"]) == 240


def test_recboles_files(infer, log, items):
    classes = ["Drama War", "Comedy", "War Comedy"] * 10
    found = infer(
        {
            "shop.inter": log.set_axis(["user_id:token", "item_id:token", "date:token"], axis=1),
            "shop.item": items.assign(kind=classes).set_axis(
                ["item_id:token", "title:token_seq", "class:token_seq"], axis=1
            ),
        }
    )
    assert found.report["nodes"] == {"item": 30, "user": 40, "class": 3} and found.items.names[0].as_py() == "Oak lamp"


def test_images_inside_objects(infer, items):
    images = [[{"thumb": f"https://img.example/{n}s.jpg", "large": f"https://img.example/{n}.jpg"}] for n in range(30)]
    nodes = infer({"products.jsonl": items.assign(images=images)}).graph.nodes["product"]
    assert nodes.content["image"].columns["reference"].to_pylist() == [[row[0]["large"]] for row in images]


def test_one_cut_cell_does_not_spoil_a_column_of_objects(infer, items):
    cells = [f'[{{"id": {n % 5}, "name": "tag {"abcde"[n % 5]}"}}]' for n in range(30)]
    found = infer({"products.csv": items.assign(keywords=[cells[0][:12], *cells[1:]])})
    assert (found.report["nodes"]["keyword"], found.report["edges"]["keywords"]) == (5, 29) and "row 2" in found.said


def test_images_in_subfolders(infer, items):
    write_files({f"photos/{n % 3}/deep/{name}.png": picture(n) for n, name in enumerate(items.product_id)})
    assert infer({"products.csv": items}, images="photos").recipe["nodes"]["product"]["image"] == [
        "photos/**/{product_id}"
    ]
    assert cli_json("build-graph")["content"]["product"]["image"] == 30


def test_an_encoding_other_than_utf8_goes_into_the_recipe(infer):
    names = [
        f"{one} {other}"
        for one in ("Белый", "Чёрный", "Большой", "Новый")
        for other in ("чайник", "стол", "ковёр", "стакан")
    ]
    data = pd.DataFrame({"id": range(16), "название": names}).to_csv(index=False).encode("cp1251")
    for options in ({}, {"encoding": "cp1251"}):
        found = infer({"products.csv": data}, **options)
        assert found.graph.nodes["product"].names.to_pylist() == names
        assert "1251" in found.recipe["tables"]["products"]["encoding"]


def test_a_separator_can_be_stated(infer, log):
    assert len(infer({"orders.txt": log.to_csv(index=False, sep="~")}, separator="~").links) == 240


def test_bad_rows_are_named_and_can_be_passed(items):
    Path("products.csv").write_text(items.to_csv(index=False).replace("Tin cup", "Tin cup, large"))
    refusal = cli("init", "products.csv", status=2).stderr
    assert "row 10" in refusal and "--skip-bad-rows" in refusal
    report = cli_json("init", "products.csv", "--skip-bad-rows")
    assert report["nodes"] == {"product": 29} and "row 10" in " ".join(report["notes"])


def test_dates_that_could_be_either_are_a_doubt_that_an_option_settles(infer, log):
    table = {"orders.csv": log.assign(date=["03/04/2024", "05/04/2024"] * 120)}
    assert "--day-first" in infer(table).report["unsure"][0]
    assert np.ptp(infer(table, day_first=True).graph.edges["orders"].time) == 2 * 86_400

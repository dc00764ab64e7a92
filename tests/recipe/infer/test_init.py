import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, picture, write_files

import aghe

WORDS = "warm light sturdy soft woven classic modern oak steel cotton handmade bright quiet small deep".split()  # noqa: SIM905


def products(count=60):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["lamp", "rug", "desk"], count)
    return pd.DataFrame({
        "SKU": [f"{n:04}" for n in range(count)],
        "Product Name": [f"{' '.join(rng.choice(WORDS, 2))} {n}" for n in range(count)],
        "Description": [f"<p>{', '.join(' '.join(rng.choice(WORDS, 4)) for _ in range(3))}.</p>" for _ in range(count)],
        "Price": [f"${price:,.2f}" for price in rng.uniform(5, 3000, count)],
        "Added": [f"{rng.integers(1, 29)} Mar 2024" for _ in range(count)],
        "Colour": rng.choice(["red", "blue", "green"], count),
        "Brand": rng.choice([f"Maker {letter}" for letter in "ABCDEFGH"], count),
        "Tags": ["; ".join(rng.choice(WORDS, rng.integers(1, 4), replace=False)) for _ in range(count)],
        "Kind": kinds,
    })  # fmt: skip


def inferred(tables, **options):
    for name, table in tables.items():
        table.to_csv(name, index=False)
    report = aghe.init(list(tables), **options)
    left_out = {name: why for table in report["tables"].values() for name, why in table["left_out"].items()}
    return tomllib.loads(Path("aghe.toml").read_text(encoding="utf-8")), report, left_out


def test_a_spreadsheet_and_a_folder_of_photos_run_in_two_commands():
    table = products()
    table.to_excel("Products.xlsx", index=False, startrow=2)
    write_files({f"photos/{sku}.{'png' if n % 2 else 'JPG'}": picture(n) for n, sku in enumerate(table.SKU[:50])})
    assert "Next: aghe run" in cli("init", "Products.xlsx", "--images", "photos", "--label", "kind").stdout
    assert tomllib.loads(Path("aghe.toml").read_text())["nodes"]["product"] == {
        "table": "products",
        "id": "SKU",
        "name": "Product Name",
        "label": "Kind",
        "text": ["Product Name", "Description"],
        "numbers": ["Price"],
        "dates": ["Added"],
        "categories": ["Colour", {"column": "Tags", "split": ";"}],
        "image": ["photos/{SKU}"],
    }
    report = cli_json("run", "--cv", "1x3", "--set", "text.encoder=tfidf", "--set", "image.encoder=pixels")
    assert report["edges"] == {"brand": 60, "tags": table.Tags.str.count(";").sum() + 60}
    assert report["content"]["product"]["image"] == 50


def test_columns_that_give_the_label_away_are_left_out():
    table = products(200)
    numbers = table.Kind.map({"lamp": 0, "rug": 1, "desk": 2})
    leaks = {
        "Aisle": numbers + 10,
        "Shelf": table.Kind.str[::-1] + (np.arange(200) % 4).astype(str),
        "Path": "Home > " + table.Kind + " > " + table["Product Name"],
        "Is rug": table.Kind == "rug",
        "Size": numbers + np.random.default_rng(1).random(200),
    }
    _, _, left_out = inferred({"p.csv": table.assign(**leaks)}, label="Kind")
    assert set(left_out) == set(leaks)
    assert all("gives the label away" in reason for reason in left_out.values())


def test_a_broken_name_a_mangled_id_and_personal_data_are_left_out():
    table = products().drop(columns="Product Name")
    table.insert(0, "ean", [f"{9.78e12 + n * 1e8:.5E}" for n in range(60)])
    table = table.assign(title=['<span class="x"'] * 56 + list("abcd"), email=[f"p{n}@example.org" for n in range(60)])
    recipe, _, left_out = inferred({"products.csv": table})
    assert recipe["nodes"]["product"]["id"] == "SKU" and "name" not in recipe["nodes"]["product"]
    assert set(left_out) == {"ean", "title", "email"}


def test_numbered_columns_are_one_relation_and_repeated_titles_share_a_fold():
    rng = np.random.default_rng(0)
    stars = {f"Star{n}": [f"Actor {letter}" for letter in rng.choice(list("ABCDEFGHIJ"), 30)] for n in (1, 2, 3)}
    recipe, _, _ = inferred(
        {"films.csv": pd.DataFrame({"Title": [f"Film, part {n % 29}" for n in range(30)], **stars})}
    )
    assert recipe["edges"]["star"]["target"] == {"type": "star", "column": list(stars)}
    assert recipe["nodes"]["film"]["group"] == "Title"


def test_keys_between_tables_and_interactions():
    rng = np.random.default_rng(0)
    tables = {
        "books.csv": pd.DataFrame(
            {
                "id": range(40),
                "title": [f"Book {n}" for n in range(40)],
                "author_id": np.arange(40) % 9,
                "pages": rng.integers(1, 40, 40),
            }
        ),
        "authors.csv": pd.DataFrame(
            {"id": range(9), "name": [f"Writer {n}" for n in range(9)], "born": range(1950, 1959)}
        ),
        "blurbs.csv": pd.DataFrame(
            {"book_id": range(35), "summary": [" ".join(rng.choice(WORDS, 9)) for _ in range(35)]}
        ),
        "reviews.csv": pd.DataFrame(
            {
                "review_id": range(300),
                "book_id": rng.integers(42, size=300),
                "customer_id": rng.integers(30, size=300),
                "stars": rng.integers(1, 6, 300),
                "created_at": 1_700_000_000 + np.arange(300),
            }
        ),
    }
    recipe, report, _ = inferred(tables)
    assert report["nodes"] == {"book": 40, "author": 9, "customer": 30}
    assert report["edges"] == {"reviews": (tables["reviews.csv"].book_id < 40).sum(), "author_id": 40}
    assert recipe["nodes"]["book"]["text"] == ["title", "summary"] and recipe["nodes"]["book"]["numbers"] == ["pages"]
    reviews = recipe["edges"]["reviews"]
    assert (reviews["source"]["type"], reviews["weight"], reviews["time"]) == ("customer", "stars", "created_at")
    assert recipe["recommend"] == {"relation": "reviews"}


def test_a_flat_export_is_split_into_items_and_links():
    rng = np.random.default_rng(0)
    orders = products(20)[["SKU", "Product Name", "Price", "Kind"]].sample(200, replace=True, random_state=0)
    orders = orders.assign(user_id=rng.integers(25, size=200), quantity=rng.integers(1, 4, 200))
    recipe, report, _ = inferred({"orders.csv": orders}, label="Kind")
    assert sorted(report["nodes"].values()) == [20, 25]
    (item,) = recipe["nodes"].values()
    assert (item["id"], item["name"], item["numbers"]) == ("SKU", "Product Name", ["Price"])
    assert recipe["edges"]["orders"]["weight"] == "quantity"


def test_files_without_headers_and_in_parts():
    ratings = [f"{n % 12 + 1}::{n * 7 % 40 + 1}::{n % 7 % 5 + 1}::{978300000 + n}\n" for n in range(200)]
    write_files({
        "data/movies.dat": "".join(f"{n + 1}::Film {n}, The (1995)::{'Drama|Comedy' if n % 2 else 'Action'}\n" for n in range(40)),
        "data/ratings-1.dat": "".join(ratings[:120]),
        "data/ratings-2.dat": "".join(ratings[120:]),
        "data/README.txt": "Notes, with a comma.\nAnd more.",
    })  # fmt: skip
    report = aghe.init("data")
    assert (report["nodes"]["movie"], report["nodes"]["user"], report["edges"]["ratings"]) == (40, 12, 200)
    assert (
        'weight = "column_3"' in Path("aghe.toml").read_text() and 'time = "column_4"' in Path("aghe.toml").read_text()
    )


@pytest.mark.parametrize(
    ("file", "template"),
    [
        ("img_{sku}.png", "img_{SKU}"),
        ("{sku}_{copy}.png", "{SKU}*"),
        ("{sku}/{copy}.png", "{SKU}"),
        ("{kind}/{sku}.png", "{Kind}/{SKU}"),
    ],
)
def test_ways_to_name_images(file, template):
    table = products(12)
    write_files({
        "photos/" + file.format(sku=row.SKU, kind=row.Kind, copy=copy): picture(2 * row.Index + copy)
        for row in table.itertuples()
        for copy in (1, 2)
    })  # fmt: skip
    Path("photos").rename(outside := Path.cwd().with_name(Path.cwd().name + "-photos"))
    recipe, _, _ = inferred({"products.csv": table}, images=outside, label="Kind")
    assert recipe["nodes"]["product"]["image"] == [f"../{outside.name}/{template}"]
    assert cli_json("build-graph")["content"]["product"]["image"] == 12


def test_a_status_in_unknown_words_is_written_out_to_be_confirmed():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user_id": rng.integers(20, size=200), "item_id": rng.integers(100, 140, 200)})
    log["status"] = ["zwrot", *["dostarczone"] * 9] * 20
    recipe, report, _ = inferred({"orders.csv": log})
    assert recipe["edges"]["orders"]["feedback"] == {"column": "status", "liked": ["dostarczone"], "seen": ["zwrot"]}
    assert any("dostarczone as liked, and zwrot as seen" in doubt for doubt in report["unsure"])


def test_so_is_a_second_status():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user_id": rng.integers(20, size=200), "item_id": rng.integers(100, 140, 200)})
    log["status"] = ["zwrot", *["dostarczone"] * 9] * 20
    log["payment_status"] = [*["oplacone"] * 7, "odrzucone"] * 25
    recipe, report, _ = inferred({"orders.csv": log})
    second = {"column": "payment_status", "liked": ["oplacone"], "seen": ["odrzucone"]}
    assert recipe["edges"]["orders"]["feedback"]["also"] == [second]
    assert any("oplacone as liked, and odrzucone as seen" in doubt for doubt in report["unsure"])


def test_odd_column_names_stay_text_and_other_scripts_get_a_multilingual_model():
    name = 'say "hi"\\\n[text]'
    table = pd.DataFrame(
        {"id": range(9), "name": [f"商品の名前 {n}" for n in range(9)], name: np.arange(9) / 2, "x\nseed = 5": ""}
    )
    recipe, _, _ = inferred({"商品.csv": table})
    assert recipe["nodes"]["商品"]["numbers"] == [name] and "seed" not in recipe
    assert "multilingual" in recipe["text"]["encoder"]


def test_a_recipe_is_not_overwritten_unasked():
    products().to_csv("p.csv", index=False)
    Path("aghe.toml").write_text("mine")
    assert "--force" in cli("init", "p.csv", status=2).stderr
    assert Path("aghe.toml").read_text() == "mine"
    assert 'Did you mean "Kind"' in cli("init", "p.csv", "--force", "--label", "kinds", status=2).stderr
    cli("init", "p.csv", "--out", "p.csv", "--force", status=2)
    cli("init", "p.csv", "--force")
    assert "[nodes." in Path("aghe.toml").read_text()


def test_a_comma_inside_a_url_does_not_make_a_list():
    urls = [f"https://example.org/{n}_CR0,0,67,98_.jpg" for n in range(60)]
    assert "image_split" not in inferred({"p.csv": products().assign(photo=urls)})[0]["nodes"]["p"]
    twice = products().assign(photo=[f"{url}|{url}?back" for url in urls])
    assert inferred({"p.csv": twice}, overwrite=True)[0]["nodes"]["p"]["image_split"] == "|"

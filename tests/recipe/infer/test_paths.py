from pathlib import Path

import pytest
from helpers import build, write_files

import aghe

PRODUCTS = "product_id,title\n" + "".join(f"p{n},Thing number {n}\n" for n in range(9))
OTHER = "product_id,colour\n" + "".join(f"p{n},{'red' if n % 2 else 'blue'}\n" for n in range(9))


def orders(day):
    return "user_id,product_id,date\n" + "".join(f"u{day}{n % 5},p{n % 9},2024-01-{day:02}\n" for n in range(30))


@pytest.mark.parametrize("folder", ["data", "da[t]a", "."])
@pytest.mark.parametrize(
    ("today", "tomorrow"),
    [
        (["orders_2024-01-31.csv"], "orders_2024-02-01.csv"),
        (["orders-8.csv", "orders-9.csv"], "orders-10.csv"),
        (["2024-01-31.csv"], "2024-02-01.csv"),
        (["orders_january.csv"], "orders_february.csv"),
        (["orders/day=2024-01-31/part-0-a1f.csv"], "orders/day=2024-02-01/part-0-77c.csv"),
        (["orders/first.csv"], "orders/second.csv"),
    ],
)
def test_a_folder_goes_on_giving_its_new_files(folder, today, tomorrow):
    files = {"products.csv": PRODUCTS, "colours.csv" if "january" in today[0] else "orders_colours.csv": OTHER}
    files |= {name: orders(day) for day, name in enumerate(today, start=1)}
    write_files({f"{folder}/{name}": text for name, text in files.items()})
    aghe.init(folder)
    graph, _ = build(Path("aghe.toml").read_text(), {f"{folder}/{tomorrow}": orders(20)})
    assert [len(edges) for edges in graph.edges.values()] == [30 * (len(today) + 1)]

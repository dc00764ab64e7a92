"""Shops of random shape, names, column order and format, with the links that their files hold."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

ROLES = "users items log orders lines user item order time weight price title text brand country age row".split()  # noqa: SIM905
# The last two are in no vocabulary of aghe's, so only their values can tell.
LANGUAGES = [
    "users products ratings orders order_lines user_id product_id order_id timestamp rating price title description brand country age id",
    "customers catalogue sales invoices invoice_items CustomerID SKU InvoiceNo InvoiceDate Quantity UnitPrice Name Details Vendor Region Age LineID",
    "members books loans baskets basket_books member book basket borrowed_on stars cost book_title blurb publisher city age loan_id",
    "kunden artikel verkauf bestellungen positionen Kundennummer Artikelnummer Bestellnummer Datum Menge Preis Bezeichnung Beschreibung Marke Land Alter Lfd",
    "asiakkaat tuotteet ostot tilaukset rivit asiakas tuote tilaus aika arvio hinta nimi kuvaus merkki maa ika rivi",
    "klienci towary zakupy zamowienia pozycje nabywca towar zamowienie kiedy ocena cena nazwa opis marka kraj wiek wpis",
]
SHAPES = ["log", "log and items", "log, items and users", "flat", "orders", "orders and users", "months and items"]
FORMATS = ["csv", "tsv", "semicolons", "csv.gz", "jsonl", "parquet", "headerless"]
ADJECTIVES = "amber slate ivory copper woven bright quiet sturdy small deep".split()  # noqa: SIM905
NOUNS = "kettle lamp rug spade flute racket basket mirror stool drum clock vase".split()  # noqa: SIM905


@dataclass(frozen=True)
class Shop:
    about: str
    files: list[str]
    links: set[tuple[str, str, float | None]]  # User, item and time.


def write_shop(seed: int) -> Shop:
    """Write the files into a folder named for the seed."""
    rng = np.random.default_rng(seed)
    shape, form = rng.choice(SHAPES), rng.choice(FORMATS)
    names = dict(zip(ROLES, LANGUAGES[rng.integers(len(LANGUAGES))].split(), strict=True))
    users, items = _users(rng), _items(rng)
    log = _log(rng, users, items, has_time=shape.startswith("orders") or rng.random() < 0.8)
    times = log.seconds.astype(float) if "time" in log else [None] * len(log)
    links = set(zip(log.user.astype(str), log.item.astype(str), times, strict=True))

    Path(str(seed)).mkdir()
    files = []
    orders: dict[str, list[str]] = {}
    for role, table in _tables(rng, shape, users, items, log.drop(columns="seconds")).items():
        kind, _, part = role.partition("-")
        shuffled = list(rng.permutation(table.columns)) if rng.random() < 0.6 else list(table.columns)
        table = table[orders.setdefault(kind, shuffled)].rename(columns=names)
        files.append(_write(table, f"{seed}/{names[kind]}{part}", form))
    return Shop(f"{seed}: {shape}, {form}, {names['user']}", list(rng.permutation(files)), links)


def _ids(rng, count, letter):
    styles = [
        np.arange(1, count + 1),
        rng.integers(1, 90) * 1000 + np.arange(count),
        np.sort(rng.choice(10**6, count, replace=False)),
        [f"{letter}{number:04}" for number in range(count)],
        [f"{number:016x}" for number in rng.integers(2**62, size=count)],
    ]
    return np.array(styles[rng.integers(len(styles))])


def _users(rng):
    count = rng.integers(25, 120)
    countries = rng.choice(["Chile", "Spain", "Kenya", "Japan"], count)
    return pd.DataFrame({"user": _ids(rng, count, "C"), "country": countries, "age": rng.integers(18, 70, count)})


def _items(rng):
    count = rng.integers(25, 120)
    titles = rng.choice([f"{one.title()} {other}" for one in ADJECTIVES for other in NOUNS], count, replace=False)
    columns = {
        "title": titles,
        "text": [f"A {title.lower()} that is {' and '.join(rng.choice(ADJECTIVES, 4))}." for title in titles],
        "price": rng.integers(100, 9999, count) / 100,
        "brand": rng.choice(["Velmor", "Quillo", "Marlup", "Tindra", "Oxwen"], count),
    }
    chosen = {name: values for name, values in columns.items() if name == "title" or rng.random() < 0.6}
    return pd.DataFrame({"item": _ids(rng, count, "P"), **chosen})


def _log(rng, users, items, has_time):
    """Orders of one to four lines. Both users and items differ in how many they have, items more so."""

    def shares(count, spread):
        weights = rng.lognormal(0, spread, count)
        return weights / weights.sum()

    count = rng.integers(200, 400)
    sizes = rng.integers(1, 5, count)
    buyers = rng.choice(users.user, count, p=shares(len(users), rng.uniform(0.2, 0.7)))
    popularity = shares(len(items), rng.uniform(0.6, 1.3))
    seconds = 1_700_000_000 + np.sort(rng.choice(200_000, count, replace=False)) * 60
    log = pd.DataFrame({"order": _ids(rng, count, "T"), "user": buyers, "seconds": seconds}).loc[
        np.arange(count).repeat(sizes)
    ]
    log["item"] = np.concatenate([rng.choice(items.item, size, replace=False, p=popularity) for size in sizes])
    log = log[["order", "user", "item", "seconds"]].reset_index(drop=True)
    if has_time:
        moments = pd.to_datetime(log.seconds, unit="s").dt
        spellings = [log.seconds, log.seconds * 1000, moments.strftime("%F %T"), moments.strftime("%d.%m.%Y %T")]
        log["time"] = spellings[rng.integers(len(spellings))]
    if rng.random() < 0.6:
        log["weight"] = rng.integers(1, 6, len(log))
    return log


def _tables(rng, shape, users, items, log):
    if shape.startswith("orders"):
        orders = log[["order", "user", "time"]].drop_duplicates()
        tables = {"orders": orders, "lines": log.drop(columns=["user", "time"]), "items": items}
        return tables | ({"users": users} if "users" in shape else {})
    if rng.random() < 0.7:
        log = log.drop(columns="order")
    if rng.random() < 0.2:
        log.insert(0, "row", np.arange(len(log)) + 1)
    return {
        "log": {"log": log},
        "log and items": {"log": log, "items": items},
        "log, items and users": {"log": log, "items": items, "users": users},
        "flat": {"log": log.merge(items)},
        "months and items": {"log-_01": log[:250], "log-_02": log[250:], "items": items},
    }[shape]


def _write(table, stem, form):
    if form == "parquet":
        table.to_parquet(path := f"{stem}.parquet", index=False)
    elif form == "jsonl":
        table.to_json(path := f"{stem}.jsonl", orient="records", lines=True)
    elif form == "semicolons":
        table.to_csv(path := f"{stem}.csv", index=False, sep=";", decimal=",")
    elif form in ("tsv", "headerless"):
        table.to_csv(path := f"{stem}.tsv", index=False, sep="\t", header=form == "tsv")
    else:
        table.to_csv(path := f"{stem}.{form}", index=False)
    return path

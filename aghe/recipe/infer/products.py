"""What a shop's tables hold besides things to recommend: charges that are booked as products, and hidden items."""

import re

import numpy as np
import pyarrow.compute as pc

from aghe.build.merging import usual_rows
from aghe.errors import some
from aghe.recipe.data import Filter
from aghe.recipe.infer import words
from aghe.recipe.infer.schema import Entity, Log, Schema
from aghe.recipe.infer.source import Source

_CHARGES = frozenset(
    "postage shipping carriage freight delivery fee charge surcharge commission discount coupon adjustment adjust "  # noqa: SIM905
    "tax vat tip refund manual handling versand versandkosten porto rabatt livraison envio".split()
)
_QUALIFIERS = frozenset(
    "and next day standard express bank packing packaging service cost sale flat rate free international".split()  # noqa: SIM905
)
_HIDDEN = {"hidden", "deleted", "discontinued", "archived", "disabled", "inactive", "unavailable", "delisted"}
_SHOWN = {"available", "active", "enabled", "visible", "published", "listed", "instock"}
_YES, _NO = {"true", "yes", "y", "1", "t"}, {"false", "no", "n", "0", "f"}
ODD_SHARE = 0.02  # Ids of a shape that fewer have than this are odd.


def drop_charges(schema: Schema, log: Log, items: Entity) -> None:
    """Filter postage, fees and the like out of a log of sales. They are on most invoices, and nobody's taste."""
    source, key, name = items.source, items.key, items.spec.name
    columns = [*log.source.columns, *source.columns]
    is_of_sales = any(words.hints(column, words.MONEY | {"quantity", "qty", "menge"}) for column in columns)
    if key is None or name is None or not is_of_sales or source.profile(name).split:
        return
    ids = source.values(key)
    rows = usual_rows(ids.codes, source.values(name).codes, len(ids))
    names = dict(zip(ids.distinct.to_pylist(), source.table.column(name).cells.take(rows).to_pylist(), strict=True))
    is_odd = _have_odd_shapes(list(names))
    has_no_price = _have_no_usual_price(source, key)
    charges = [
        code
        for number, (code, title) in enumerate(names.items())
        if _is_charge(str(title or ""), is_odd[number]) or (is_odd[number] and has_no_price[number])
    ]
    if not charges or len(charges) > max(3, ODD_SHARE * len(names)):
        return
    source.keep(Filter(column=key, none_of=charges), "for charges")
    if log.source is not source and schema.edges[log.relation].target.column == [log.item]:
        log.source.keep(Filter(column=log.item, none_of=charges), "for charges")
    listed = some([f"{code} ({names[code]})" for code in charges], 20)
    schema.notes.append(f"Left out as charges, not products: {listed}. To keep one, edit tables.{source.name}.keep.")


def availability(items: Entity) -> str | None:
    """The condition under which an item may be recommended, where a column of flags or states tells."""
    for column in items.columns:
        values = {cell.casefold(): cell for cell in items.source.profile(column).counts}
        own = set(words.words(column)) | {"".join(words.words(column))}
        if values.keys() <= _YES | _NO and own & (_HIDDEN | _SHOWN | {"outofstock", "soldout"}):
            barred = values.keys() & (_NO if own & _SHOWN and "not" not in own else _YES)
        elif words.is_a(column, {"status", "state", "availability"}):
            barred = values.keys() & (_HIDDEN | {"draft", "out of stock", "out_of_stock", "sold out"})
        else:
            continue
        if barred and len(barred) < len(values):
            return " and ".join(f"{_quoted(column)} != {_quoted(values[value])}" for value in sorted(barred))
    return None


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"\w+", text) else f'"{text}"'


def _is_charge(title: str, has_odd_id: bool) -> bool:
    """For example "Next Day Carriage". "Carriage Lantern" would be only if its id, too, were unlike the products'."""
    own = {words.singular(word) for word in re.findall(r"[^\W\d]+", title.lower())}
    return bool(own & _CHARGES) and (has_odd_id or own <= _CHARGES | _QUALIFIERS)


def _have_odd_shapes(ids: list[str]) -> np.ndarray:
    """By how an id starts: "85123A" and "71053" are alike, and "POST" is not."""
    shapes = [re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", code))[:3] for code in ids]
    _, kinds, counts = np.unique(shapes, return_inverse=True, return_counts=True)
    is_regular = counts.max() > 0.9 * len(ids)
    return (counts[kinds] <= max(2, ODD_SHARE * len(ids))) & is_regular


def _have_no_usual_price(source: Source, key: str) -> np.ndarray:
    """Which ids have another price on most rows, as a manual entry or a discount has."""
    ids = source.values(key)
    prices = [
        name for name in source.columns if words.hints(name, words.MONEY) and source.profile(name).kind == "number"
    ]
    if not prices:
        return np.zeros(len(ids), bool)
    codes = source.values(prices[0]).codes
    filled = (ids.codes >= 0) & (codes >= 0)
    pairs = pc.unique(ids.codes[filled].astype(np.int64) << 32 | codes[filled]).to_numpy()
    return (ids.counts >= 10) & (np.bincount(pairs >> 32, minlength=len(ids)) > 0.4 * ids.counts)

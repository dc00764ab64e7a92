"""Tables that are only part of another: more columns for the same items, or the orders that lines belong to."""

from aghe.recipe.infer import words
from aghe.recipe.infer.ends import FEW, IdColumn, find_ends, id_columns
from aghe.recipe.infer.entities import is_link_table
from aghe.recipe.infer.keys import candidate_keys, name_columns, numbers_rows_of
from aghe.recipe.infer.references import Reference
from aghe.recipe.infer.schema import Schema
from aghe.recipe.infer.sides import ITEM, USER, of_table
from aghe.recipe.infer.source import Source

_STATUS = {"status", "state", "cancelled", "canceled", "returned", "refunded"}


def join_tables(schema: Schema) -> None:
    """Make every join, one at a time, since each changes what refers to what."""
    schema.find_references()
    while _join_one(schema):
        schema.find_references()


def _join_one(schema: Schema) -> bool:
    exact = [found for found in schema.references if found.spelling == "same" and found.source is not found.target]
    # Two tables may share their titles as well as their ids, and ids are safer.
    for reference in sorted(exact, key=lambda found: found.target.profile(found.key).kind == "phrase"):
        if _is_extension(schema, reference):
            _join_extension(schema, reference)
            return True
    for reference in sorted(exact, key=lambda found: -len(found.source)):
        if customer := _customer_of_orders(schema, reference):
            _join_orders(schema, reference, customer)
            return True
    return False


def _is_extension(schema: Schema, reference: Reference) -> bool:
    """Whether the table has one row for each of the other's items, and is no log with an event for each."""
    source = reference.source
    keys = candidate_keys(source)
    if reference.share <= 0.5 or reference.column not in keys:
        return False
    ends = find_ends(schema, source)
    has_id_of_its_own = reference.column != keys[0] and bool(name_columns(source)) and reference.key != reference.column
    return not has_id_of_its_own and not (ends and is_link_table(schema, source, ends))


def _join_extension(schema: Schema, reference: Reference) -> None:
    source, target = reference.source, reference.target
    others = [name for name in source.columns if name != reference.column]
    for name in others:
        if target.table.find(name) and source.table.has_header:
            source.leave_out(name, f"{target.name} has a column of that name")
    schema.absorb(target, source, reference.key, reference.column, [n for n in others if n not in source.left_out])


def _customer_of_orders(schema: Schema, reference: Reference) -> IdColumn | None:
    """The column of users in the table referred to, if that lists orders and the referring table their lines."""
    lines, orders = reference.source, reference.target
    others = [option for option in id_columns(schema, lines) if option.name != reference.column]
    if not others or any(option.side == USER for option in others):
        return None
    customers = [
        option
        for option in id_columns(schema, orders)
        if option.name != reference.key and option.side != ITEM and not option.is_grouping
        if (option.is_certain or option.distinct > FEW)
    ]
    customer = max(customers, key=_customer_merit, default=None)
    if customer is None or customer.is_stated:
        return customer
    is_named_so = words.identifies(reference.key, words.BASKET | {"session"}) or words.is_a(orders.name, words.BASKET)
    if is_named_so:
        return customer
    if name_columns(orders) or schema.sides.of_column(lines, reference.column):
        return None
    # Without names to go by, orders are the table that has the times.
    is_timed = bool(orders.dates) and not lines.dates
    is_id = customer.is_certain or orders.profile(customer.name).kind == "number"
    return customer if customer.side == USER or (is_timed and is_id and of_table(orders) != USER) else None


def _customer_merit(option: IdColumn) -> tuple[bool, bool, float]:
    """Some systems give each order a customer id of its own, and keep the lasting one beside it."""
    comes_back = option.source.values(option.name).uniqueness < 1
    return option.is_stated, option.side == USER and comes_back, option.strength


def _join_orders(schema: Schema, reference: Reference, customer: IdColumn) -> None:
    lines, orders = reference.source, reference.target
    wanted = [customer.name, *_times(orders, customer.name)]
    wanted += [name for name in orders.columns if words.is_a(name, _STATUS) or name in schema.stated.measures]
    wanted = list(dict.fromkeys(wanted))
    for name in orders.columns:
        if name not in wanted:
            orders.leave_out(name, "describes the order")
    titles = schema.absorb(lines, orders, reference.column, reference.key, wanted)
    schema.sides = schema.sides.with_user(lines, titles[0], instead_of=orders)
    lines.use(reference.column, f"joins it to {orders.name}")


def _times(orders: Source, customer: str) -> list[str]:
    """Dates; or else a column that numbers each customer's orders, which puts them in order just as well."""
    numbers = [profile.name for profile in orders.profiles() if profile.kind == "number"]
    return orders.dates or [name for name in numbers if name != customer and numbers_rows_of(orders, name, customer)]

"""Giving each edge of a relation its feedback: by the recipe's rule, or else by what the log's columns say."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import tomlkit

from aghe.build.feedback import words
from aghe.build.feedback.detect import read_other_column, read_weight
from aghe.build.feedback.readings import Guess, Reading, read_ratings, read_signs, read_words
from aghe.errors import AgheError, some
from aghe.graph.feedback import DISLIKED, FEEDBACK_NAMES, LIKED, SEEN, FeedbackRule
from aghe.graph.graph import Edges
from aghe.io.tables.table import Origin, Table
from aghe.io.tables.text import value_key
from aghe.recipe.data import EdgeSpec, FeedbackSpec, WordLists


class UnknownWords(AgheError):
    """A log says what happened in words that aghe does not know. One of them may mean a return.

    Attributes:
        feedback: The relation's whole rule: the words that were `stated`, and the guess.
    """

    def __init__(self, relation: str, file: str, stated: FeedbackSpec, guess: Guess) -> None:
        self.relation = relation
        self.guess = guess
        if stated.words():
            self.feedback = stated.model_copy(update={"also": [*stated.also, guess.rule]})
        else:
            self.feedback = FeedbackSpec(**dict(guess.rule))
        rule = tomlkit.inline_table()
        rule.update(self.feedback.model_dump(exclude_defaults=True))
        super().__init__(
            f'{file} has words in "{guess.rule.column}" that may or may not be likes: {some(guess.unknown, 12)}. '
            f"Sort them under [edges.{relation}], as in feedback = {rule.as_string()}"
        )


def with_feedback(
    name: str, spec: EdgeSpec, table: Table, edges: Edges, rows: np.ndarray, is_log: bool, labels: Collection[Origin]
) -> Edges:
    """The edges with what their own rows say of them. The rule goes into the table's notes.

    Args:
        name: The relation's name.
        spec: Its keys in the recipe.
        table: Its table.
        edges: Its edges, with their weights as in the table.
        rows: (edges,) The table's row of each edge.
        is_log: Whether the rows are interactions. Only then is feedback looked for.
        labels: The columns that labels come from, which must not shape the graph.
    """
    if spec.feedback.kind == "none":
        _refuse_negative_weights(name, spec, table, edges, rows)
        return edges
    is_stated = bool(spec.feedback.model_dump(exclude_defaults=True))
    readings = [_stated(name, spec, table)] if is_stated else []
    # Stated words settle their own column. The others are still read.
    detects = is_log and (not is_stated or bool(spec.feedback.words()))
    judges_weight = is_stated and _is_weight(spec, table) and spec.feedback.kind not in ("seen", "disliked")
    if spec.weight and not judges_weight:
        weights = np.full(len(table), np.nan)
        weights[rows] = edges.weight
        readings.append(read_weight(spec.weight, weights) if detects else read_signs(spec.weight, weights, "amounts"))
    # Ratings give weights only where they are the weight. Beside quantities, each row stays a purchase of its own.
    of_weight = readings[-1] if spec.weight else None
    readings += [_listed(name, rule, table, str(rule.column)) for rule in spec.feedback.also]
    if detects:
        readings += _detected(name, spec, table, edges, rows, labels)
    guess = next((reading.guess for reading in readings if reading.guess), None)
    if guess:
        raise UnknownWords(name, table.file, spec.feedback, guess)
    return _judged(name, table, edges, rows, readings, of_weight)


def _refuse_negative_weights(name: str, spec: EdgeSpec, table: Table, edges: Edges, rows: np.ndarray) -> None:
    if spec.weight and edges.weight is not None and (edges.weight < 0).any():
        cause = f'is negative, which no weight can be with edges.{name}.feedback = "none". Filter such rows out.'
        raise table.refuse(int(rows[(edges.weight < 0).argmax()]), spec.weight, cause)


def _is_weight(spec: EdgeSpec, table: Table) -> bool:
    return bool(spec.weight) and table.find(spec.feedback.column or str(spec.weight)) == table.find(str(spec.weight))


def _stated(name: str, spec: EdgeSpec, table: Table) -> Reading:
    stated = spec.feedback
    if stated.kind in ("seen", "disliked"):
        return _all(stated.kind, table)
    title = stated.column or spec.weight
    if title is None:
        raise AgheError(f'edges.{name}.feedback needs a "column", as the relation has no weight.')
    if stated.words():
        return _listed(name, stated, table, title)
    if stated.kind == "rating" or stated.liked_from is not None or stated.disliked_below is not None:
        return read_ratings(title, table.numbers(title, strict=True), stated.liked_from, stated.disliked_below)
    if stated.kind in ("vote", "amount"):
        return read_signs(title, table.numbers(title, strict=True), "amounts" if stated.kind == "amount" else "events")
    return read_other_column(table, title) or read_weight(title, table.numbers(title, strict=True))


def _listed(name: str, stated: WordLists, table: Table, title: str) -> Reading:
    _refuse_unlisted(name, stated, table, title)
    return read_words(title, table.text(title), stated.seen, stated.disliked, [[word] for word in stated.order])


def _refuse_unlisted(name: str, stated: WordLists, table: Table, title: str) -> None:
    """Where the recipe lists the words that are liked, any other is a slip or a new kind of event."""
    if not stated.liked and not stated.order:
        return
    cells = table.text(title)
    listed = {value_key(word) for word in stated.words()}
    for cell in cells.drop_null().unique().to_pylist():
        if value_key(cell) not in listed:
            cause = f"is not among the words of edges.{name}.feedback. List it as liked, seen or disliked."
            raise table.refuse(cells.index(cell).as_py(), title, cause)


def _all(verdict: str, table: Table) -> Reading:
    return Reading(np.full(len(table), FEEDBACK_NAMES.index(verdict) - 1, np.int8), f"every row is {verdict}")


def _detected(
    name: str, spec: EdgeSpec, table: Table, edges: Edges, rows: np.ndarray, labels: Collection[Origin]
) -> list[Reading]:
    """The feedback in the relation's name, and in the columns that have no other role."""
    readings = []
    if words.cell_word(name) in words.DISLIKES | words.CANCELLATIONS:
        readings.append(_all("disliked", table))
    roles = (*spec.source.column, *spec.target.column, spec.weight, spec.time, *spec.feedback.columns())
    taken = {table.find(title) for title in roles if title}
    for title, column in table.columns.items():
        if title in taken or not column.origins.isdisjoint(labels):
            continue
        reading = read_other_column(table, title)
        if reading is None:
            continue
        is_event = words.title_words(title) & words.EVENT and not reading.guess
        if is_event or not _describes_an_end(reading, edges, rows):
            readings.append(reading)
    return readings


def _describes_an_end(reading: Reading, edges: Edges, rows: np.ndarray) -> bool:
    """Whether the column is the same in all rows of an item or of a user, as an item's mean rating is."""
    values = np.nan_to_num(reading.feedback if reading.weights is None else reading.weights)[rows]
    if (values == values[:1]).all():
        return False
    for nodes in (edges.source, edges.target):
        of_node = np.zeros(nodes.max() + 1, values.dtype)
        of_node[nodes] = values
        nodes_recur = len(nodes) >= 2 * np.count_nonzero(np.bincount(nodes))
        if nodes_recur and (of_node[nodes] == values).all():
            return True
    return False


def _judged(
    name: str, table: Table, edges: Edges, rows: np.ndarray, readings: list[Reading], of_weight: Reading | None
) -> Edges:
    """A row is as bad as the worst that any column says of it."""
    if not readings:
        return edges
    feedback = np.minimum.reduce([reading.feedback for reading in readings])[rows]
    weighing = of_weight or next((reading for reading in readings if _is_order(reading)), None)
    weight = edges.weight
    if weighing and weighing.weights is not None:
        weight = weighing.weights[rows]

    rule: FeedbackRule = "amounts" if any(reading.rule == "amounts" for reading in readings) else "events"
    if _is_log_of_ratings(readings, of_weight):
        rule = "ratings"
    telling = [reading for reading in readings if reading.weights is not None or (reading.feedback < LIKED).any()]
    if telling:
        table.notes.say(name, _explanation(name, telling, rule, feedback))
    return replace(edges, weight=weight, feedback=feedback if (feedback < LIKED).any() else None, feedback_rule=rule)


def _is_order(reading: Reading) -> bool:
    return reading.weights is not None and reading.rule != "ratings"


def _is_log_of_ratings(readings: list[Reading], of_weight: Reading | None) -> bool:
    """Whether a row is a rating, which replaces earlier ones, rather than a purchase or visit that may have one."""
    if of_weight:
        return of_weight.rule == "ratings"
    ratings = readings[0].weights if len(readings) == 1 and readings[0].rule == "ratings" else None
    return ratings is not None and not np.isnan(ratings).any()


def _explanation(name: str, readings: list[Reading], rule: FeedbackRule, feedback: np.ndarray) -> str:
    clauses = [reading.explanation for reading in readings]
    if rule == "ratings":
        clauses.append("the latest rating counts")
    counts = [(int((feedback == value).sum()), FEEDBACK_NAMES[value + 1]) for value in (LIKED, SEEN, DISLIKED)]
    tally = ", ".join(f"{count:,} {verdict}" for count, verdict in counts if count)
    return f"{'; '.join(clauses)}. Rows: {tally}. edges.{name}.feedback sets another rule"

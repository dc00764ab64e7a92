"""Which ids the rows of a table name, and the pairs of them that become edges."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.graph.graph import is_list
from aghe.graph.ids import distinct_ids
from aghe.io.tables.table import Table
from aghe.io.tables.text import TEXT, explode, flags
from aghe.recipe.data import End, NodeSpec


@dataclass(frozen=True)
class Mentions:
    """The ids that one end of a relation names. A row may name none, one or several.

    Attributes:
        rows: (mentions,) The table's row of each mention. They never fall.
        codes: (mentions,) The position of each mention's id in `ids`.
        ids: The ids as text. One may stand there more than once, or be unused.
    """

    rows: np.ndarray
    codes: np.ndarray
    ids: pa.Array

    def take(self, mentions: np.ndarray) -> "Mentions":
        return Mentions(self.rows[mentions], self.codes[mentions], self.ids)

    def used_ids(self) -> pa.Array:
        """Each id that is mentioned, once."""
        return distinct_ids(self.ids.filter(np.bincount(self.codes, minlength=len(self.ids)) > 0))[0]


def read_mentions(table: Table, end: End, node: NodeSpec | None) -> Mentions:
    """The ids in the columns of `end`, or else each row's own. `node` is None for a type with no table."""
    columns = [table.cells(name) for name in end.column]
    if node and not columns:
        columns = [table.row_ids(node.id)]
    found = [_column_mentions(cells, end.split, table.spec.missing) for cells in columns]
    return found[0] if len(found) == 1 else _interleaved(found)


def without_missing_words(relation: str, table: Table, mentions: Mentions, may_be_users: bool) -> Mentions:
    """The mentions of a type with no table, less those such as "N/A", which are noted.

    Where the ids `may_be_users` and are handles, as "nan" and "null" can be, those two are kept.
    """
    is_word = flags(pc.is_in(mentions.ids, pa.array(table.missing_words, TEXT)))  # (ids,)
    if is_word.any() and may_be_users:
        is_word = is_word & ~_are_handles(mentions, is_word)
    if not is_word.any():
        return mentions
    dropped = is_word[mentions.codes]
    words = json.dumps(mentions.ids.filter(is_word).unique().to_pylist())
    remedy = f"if that is an id, set not_missing = {words} for the table"
    table.notes.count(relation, f"cells with {words[1:-1]}, taken as empty ({remedy})", int(dropped.sum()))
    return mentions.take(~dropped)


def _are_handles(mentions: Mentions, is_word: np.ndarray) -> np.ndarray:
    """(ids,) Lower-case words among others like them, and no busier than the busiest of those."""
    lower_case = flags(pc.match_substring_regex(mentions.ids, r"^[a-z][a-z_.]*$"))
    if is_word.all() or lower_case[~is_word].mean() < 0.5:
        return np.zeros(len(is_word), bool)
    counts = np.bincount(mentions.codes, minlength=len(is_word))
    return lower_case & (counts <= counts[~is_word].max())


def _column_mentions(cells: pa.Array, split: str | None, missing: list[str]) -> Mentions:
    if is_list(cells):
        rows, items = explode(cells, split, missing)
        encoded = items.dictionary_encode()
        return Mentions(rows, encoded.indices.to_numpy(), encoded.dictionary)
    # Interactions name few ids many times, so each distinct cell is tidied and split once.
    encoded = cells.dictionary_encode(null_encoding="encode")
    owners, ids = explode(encoded.dictionary, split, missing)
    rows, codes = _matches(encoded.indices.to_numpy(), owners, len(encoded.dictionary))
    return Mentions(rows, codes, ids.cast(TEXT))


def _interleaved(columns: list[Mentions]) -> Mentions:
    """The mentions of several columns, row by row."""
    starts = np.cumsum([0, *(len(column.ids) for column in columns[:-1])])
    rows = np.concatenate([column.rows for column in columns])
    codes = np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=True)])
    ids = pa.concat_arrays([column.ids for column in columns])
    return Mentions(rows, codes, ids).take(np.argsort(rows, kind="stable"))


def paired(source: Mentions, target: Mentions, row_count: int) -> tuple[Mentions, Mentions]:
    """Each source of a row with each target of that row. Mention `n` of the two results is edge `n`."""
    # With one source and one target in every row, as in most interaction tables, nothing needs gathering.
    if len(source.rows) == row_count and np.array_equal(source.rows, target.rows) and np.diff(source.rows).all():
        return source, target
    of_source, of_target = _matches(source.rows, target.rows, row_count)
    return source.take(of_source), target.take(of_target)


def _matches(keys: np.ndarray, rising: np.ndarray, key_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `keys` and in `rising` of every pair of equal values. Values are below `key_count`."""
    sizes = np.bincount(rising, minlength=key_count)
    if (sizes == 1).all():
        return np.arange(len(keys)), keys
    counts = sizes[keys]
    in_keys = np.repeat(np.arange(len(keys)), counts)
    first_in_rising = (np.cumsum(sizes) - sizes)[keys]
    first_pair = np.cumsum(counts) - counts
    return in_keys, np.arange(len(in_keys)) + (first_in_rising - first_pair)[in_keys]

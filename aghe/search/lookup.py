"""Finding the node that a user means."""

import difflib
import logging
from collections.abc import Collection, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, some
from aghe.graph.graph import Graph, positions_in
from aghe.graph.ids import id_keys
from aghe.io.tables.text import TEXT, flags, tidy

SCANS_BEFORE_HASHING = 4
SUGGESTIONS = 3
COMPARED_NAMES = 2000

log = logging.getLogger(__name__)

_Key = Literal["id", "name", "loose id"]


class Node(NamedTuple):
    type: str
    row: int


class Lookup:
    """Finds the nodes of a graph by id or name. Keep it between requests: after the first few, it scans nothing."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._table = cache(self._make_table)

    def rows(self, node_type: str, ids: Sequence[object]) -> np.ndarray:
        """The row of each of the `ids`, or -1. An id may be a number, and may be written type:id."""
        texts = [tidy(str(one)) for one in ids]
        table = self._table(node_type, "id")
        rows = table.first_rows(texts)
        prefix = f"{node_type}:"
        prefixed = [place for place in np.flatnonzero(rows < 0).tolist() if texts[place].startswith(prefix)]
        if prefixed:
            rows[prefixed] = table.first_rows([texts[place].removeprefix(prefix) for place in prefixed])
        unknown = np.flatnonzero(rows < 0)
        if len(unknown):  # 17850.0 is 17850.
            keys = id_keys(pa.array([texts[place].removeprefix(prefix) for place in unknown], TEXT))
            rows[unknown] = table.first_rows(keys.to_pylist())
        return rows

    def known_rows(self, node_type: str, ids: Sequence[object], source: str) -> np.ndarray:
        """The rows of those `ids` that are known, in their order. The others are warned of; if all are, refused.

        `source` says where the ids came from, such as "--among".
        """
        texts = [text for text in (tidy(str(one)) for one in ids) if text]
        rows = self.rows(node_type, texts)
        unknown = [texts[place] for place in np.flatnonzero(rows < 0)]
        if len(unknown) == len(texts):
            shown = some(texts) or "it is empty"
            raise AgheError(f"None of the ids in {source} ({shown}) is a {node_type}.{self.hint(node_type, unknown)}")
        if unknown:
            hint = self.hint(node_type, unknown)
            log.warning("Passed over in %s, as no %s has the id: %s.%s", source, node_type, some(unknown), hint)
        return rows[rows >= 0]

    def near_miss(self, node_type: str, wanted: object) -> str | None:
        """A known id that differs from `wanted` only in letter case, leading zeros or a trailing ".0"."""
        text = tidy(str(wanted)).removeprefix(f"{node_type}:")
        (row,) = self._table(node_type, "loose id").first_rows(_loosened(pa.array([text], TEXT)).to_pylist())
        return self._graph.nodes[node_type].ids[row].as_py() if row >= 0 else None

    def hint(self, node_type: str, unknown_ids: Sequence[object]) -> str:
        """A sentence, with a space before it, on the first `near_miss` among the first few ids. Empty if none is."""
        for wanted in unknown_ids[:SUGGESTIONS]:
            if known := self.near_miss(node_type, wanted):
                return f' Did you mean "{known}"?'
        return ""

    def find(self, wanted: str, types: Collection[str] | None = None) -> Node:
        """The one node that has `wanted` as its id or name. Anything else is refused, with what may have been meant.

        Args:
            wanted: An id or a name, perhaps written type:id or type:name.
            types: The node types to look in. By default, all.
        """
        text = tidy(wanted)
        types = list(types or self._graph.nodes)
        prefix, _, rest = text.partition(":")
        is_prefixed = bool(rest) and prefix in types
        found = self._matches(rest, [prefix]) if is_prefixed else []
        found = found or self._matches(text, types)
        if len(found) == 1:
            return found[0]
        if found:
            raise AgheError(f'"{wanted:.100}" fits several nodes. Write one of: {some(self._written(found), 6)}.')

        suggestions = self._suggestions(rest, [prefix]) if is_prefixed else self._suggestions(text, types)
        advice = f" Did you mean {', '.join(self._written(suggestions))}?" if suggestions else ""
        raise AgheError(f'There is no node with the id or name "{wanted:.100}".{advice}')

    def _matches(self, text: str, types: Sequence[str]) -> list[Node]:
        """Within a type an id wins over a name, so that type:id always means one node."""
        lower_case = pc.utf8_lower(pa.scalar(text, TEXT)).as_py()
        key = id_keys(pa.array([text], TEXT))[0].as_py()
        found = []
        for node_type in types:
            ids = self._table(node_type, "id")
            rows = ids.all_rows(text) or ids.all_rows(key) or self._table(node_type, "name").all_rows(lower_case)
            found += [Node(node_type, row) for row in rows]
        return found

    def _suggestions(self, text: str, types: Sequence[str]) -> list[Node]:
        """The nodes with nearly that id, or else with the most similar names."""
        near_ids = {node_type: self.near_miss(node_type, text) for node_type in types}
        if any(near_ids.values()):
            return [Node(name, int(self.rows(name, [near])[0])) for name, near in near_ids.items() if near]

        similarity = {}
        for node_type in types:
            names = self._graph.nodes[node_type].names
            rows = np.flatnonzero(flags(pc.match_substring(names, text[:5].strip(), ignore_case=True)))[:COMPARED_NAMES]
            for row, name in zip(rows.tolist(), names.take(rows).to_pylist(), strict=True):
                similarity[Node(node_type, row)] = difflib.SequenceMatcher(
                    None, text[:100].lower(), name.lower()
                ).ratio()
        return sorted(similarity, key=lambda node: -similarity[node])[:SUGGESTIONS]

    def _written(self, found: Sequence[Node]) -> list[str]:
        nodes = self._graph.nodes
        return [f"{name}:{nodes[name].ids[row]} ({nodes[name].names[row]})" for name, row in found]

    def _make_table(self, node_type: str, key: _Key) -> "_Table":
        nodes = self._graph.nodes[node_type]
        if key == "id":
            return _Table(nodes.ids)
        return _Table(pc.utf8_lower(nodes.names) if key == "name" else _loosened(nodes.ids))


def _loosened(ids: pa.Array) -> pa.Array:
    """Without what spreadsheets and data frames add to ids or take from them."""
    without_fraction = pc.replace_substring_regex(pc.utf8_lower(ids), r"\.0+$", "")
    return pc.utf8_ltrim(without_fraction, "0")


class _Table:
    """The rows of each value of a column.

    Hashing a million values takes a hundred times as long as scanning them, which a single command would not earn back.
    """

    def __init__(self, values: pa.Array) -> None:
        self._values = values
        self._scans = 0
        self._first_row: dict[str, int] | None = None
        self._later_rows: dict[str, list[int]] = {}

    def first_rows(self, wanted: list[str]) -> np.ndarray:
        """The first row of each of the `wanted` values, or -1."""
        first_row = self._hashed()
        if first_row is not None:
            return np.array([first_row.get(value, -1) for value in wanted], np.int64)
        # The few wanted values are hashed, and the many are only scanned.
        sought = pa.array(wanted, self._values.type)
        rows = np.flatnonzero(flags(pc.is_in(self._values, value_set=sought)))
        return np.append(rows, -1)[positions_in(self._values.take(rows), sought)]

    def all_rows(self, wanted: str) -> list[int]:
        first_row = self._hashed()
        if first_row is None:
            return np.flatnonzero(flags(pc.equal(self._values, pa.scalar(wanted, self._values.type)))).tolist()
        return [first_row[wanted], *self._later_rows.get(wanted, [])] if wanted in first_row else []

    def _hashed(self) -> dict[str, int] | None:
        self._scans += 1
        if self._first_row is None and self._scans > SCANS_BEFORE_HASHING:
            first_row: dict[str, int] = {}
            later_rows: dict[str, list[int]] = {}
            for row, value in enumerate(self._values.to_pylist()):
                if first_row.setdefault(value, row) != row:
                    later_rows.setdefault(value, []).append(row)
            self._later_rows = later_rows
            self._first_row = first_row
        return self._first_row

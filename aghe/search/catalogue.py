"""From the rules that a user writes to the `Rules` on one node type's rows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.recipe.data import ListColumn, TableSpec
from aghe.recipe.recipe import Recipe
from aghe.search.columns import Cells, Columns
from aghe.search.conditions import parse_condition
from aghe.search.lookup import Lookup
from aghe.search.rules import NO_BUCKET, Cap, Rules

KEPT_RULES = 64
MAX_VALUES_IN_CELL = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RuleOptions:
    """The rules that `recommend`, `similar` and `search` take.

    Attributes:
        where: A condition on the listed nodes' columns, such as "price < 50 and in_stock".
        among: The ids of the only nodes that may be listed.
        max_per: For each column, the most nodes with one value of it in a list, such as {"brand": 2}.
    """

    where: str | None = None
    among: Sequence[object] | None = None
    max_per: Mapping[str, int] | None = None


class Catalogue:
    """The nodes of one type as things to be listed. Keep it between requests: it remembers what it has read.

    Args:
        lookup: One that is in use for the same graph, to share its hash tables.
    """

    def __init__(self, graph: Graph, recipe: Recipe, node_type: str, lookup: Lookup | None = None) -> None:
        self._graph = graph
        self._recipe = recipe
        self._node_type = node_type
        self._nodes = graph.nodes[node_type]
        self._spec = recipe.nodes.get(node_type)
        self._lookup = lookup or Lookup(graph)
        self._column_rules = lru_cache(KEPT_RULES)(self._make_column_rules)

    def rules(self, options: RuleOptions | None = None) -> Rules:
        """The `options`, with the recipe's `available`, and a cap of one on each group."""
        options = options or RuleOptions()
        rules = self._column_rules(options.where, _checked_limits(options.max_per or {}))
        if options.among is None:
            return rules
        among = np.zeros(len(self._nodes), bool)
        among[self._lookup.known_rows(self._node_type, options.among, "--among")] = True
        return Rules(among if rules.allowed is None else among & rules.allowed, rules.caps)

    def _make_column_rules(self, where: str | None, max_per: tuple[tuple[str, int], ...]) -> Rules:
        allowed = self._available
        if where is not None:
            meeting = self._meeting(where, "--where")
            allowed = meeting if allowed is None else allowed & meeting
        return Rules(allowed, self._caps(max_per))

    @cached_property
    def _available(self) -> np.ndarray | None:
        """`available` speaks of the type that is recommended. In a recipe that recommends nothing, of the first."""
        settings = self._recipe.recommend
        if settings.available is None:
            return None
        relations = self._graph.schema.relations
        item_types = [relations[name][1] for name in settings.weighted_relations() if name in relations]
        if self._node_type != next(iter(item_types or self._graph.nodes)):
            return None
        return self._meeting(settings.available, "recommend.available")

    def _meeting(self, text: str, source: str) -> np.ndarray:
        condition = parse_condition(text, source)
        try:
            meeting = self._columns.meeting(condition)
        except AgheError as error:
            raise AgheError(f"{source}: {error}") from None
        if not meeting.any():
            log.warning('No %s meets %s "%.100s".', self._node_type, source, text)
        return meeting

    def _caps(self, max_per: tuple[tuple[str, int], ...]) -> tuple[Cap, ...]:
        try:
            limits = {self._columns.title(name): limit for name, limit in max_per}
        except AgheError as error:
            raise AgheError(f"--max-per: {error}") from None
        caps = [
            Cap(_buckets(self._columns.cells(title), len(self._nodes), title), min(limit, len(self._nodes)))
            for title, limit in limits.items()
        ]
        group_column = self._spec.group if self._spec else None
        overruled = group_column is not None and group_column.casefold() in map(str.casefold, limits)
        if self._nodes.groups is not None and not overruled:
            caps.append(Cap(self._nodes.groups[:, None], limit=1))
        return tuple(caps)

    @cached_property
    def _columns(self) -> Columns:
        if self._spec is None:
            return Columns(self._nodes, self._node_type, TableSpec(), splits={}, id_column=None)
        table_spec = self._recipe.tables[self._spec.table]
        return Columns(self._nodes, self._node_type, table_spec, self._splits(), self._spec.id)

    def _splits(self) -> dict[str, str]:
        """The separator of each column that the recipe reads as a list, wherever it does so."""
        assert self._spec
        columns = [*self._spec.categories, *filter(None, [self._spec.label])]
        for edges in self._recipe.edges.values():
            if edges.table == self._spec.table:
                ends = (edges.source, edges.target)
                columns += [ListColumn(column=name, split=end.split) for end in ends for name in end.column]
        return {column.column: column.split for column in columns if column.split}


def _checked_limits(max_per: Mapping[str, int]) -> tuple[tuple[str, int], ...]:
    if not isinstance(max_per, Mapping):
        raise AgheError(f'max_per takes a dict such as {{"brand": 2}}, not {max_per!r:.60}.')
    for column, limit in max_per.items():
        if not isinstance(limit, int | np.integer) or limit < 1:
            raise AgheError(f"--max-per {column:.60} must be a whole number of 1 or more, not {limit!r:.20}.")
    return tuple(max_per.items())


def _buckets(cells: Cells, nodes: int, column: str) -> np.ndarray:
    """The `Cap.buckets` of a column."""
    # A value that a cell repeats counts once.
    rows, codes = np.divmod(np.unique(cells.rows * len(cells.code_of) + cells.codes), max(1, len(cells.code_of)))
    slots = np.arange(len(rows)) - rows.searchsorted(rows)
    width = slots.max(initial=0) + 1
    if width > MAX_VALUES_IN_CELL:
        raise AgheError(f'--max-per takes cells of up to {MAX_VALUES_IN_CELL} values, and "{column}" has {width:,}.')
    buckets = np.full((nodes, width), NO_BUCKET, np.int32)
    buckets[rows, slots] = codes
    return buckets

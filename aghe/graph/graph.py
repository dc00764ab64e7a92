"""The typed graph that every stage reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.graph.feedback import LIKED, FeedbackRule, settled_feedback
from aghe.graph.ids import id_keys
from aghe.graph.schema import Schema, Step

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Modality = Literal["text", "image", "numbers", "categories", "vectors", "subgraph"]
SPLITS = ("train", "validation", "test")
HEAVY_TAIL = 20  # Weights are counts to be damped when the largest is this many times the median.


@dataclass(frozen=True)
class Content:
    """The raw input of one encoder, a row for each node or edge."""

    modality: Modality
    columns: pa.Table

    def take(self, rows: np.ndarray | pa.Array) -> "Content":
        return replace(self, columns=self.columns.take(rows))

    def filled(self) -> np.ndarray:
        """(rows,) Which rows have any content."""
        found = np.zeros(len(self.columns), bool)
        for column in self.columns.columns:
            sizes = pc.list_value_length(column) if is_list(column) else pc.is_valid(column)
            found |= sizes.cast(pa.int64()).fill_null(0).to_numpy() > 0
        return found


def is_list(column: pa.Array | pa.ChunkedArray) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


@dataclass(frozen=True)
class Labels:
    """The classes of the nodes of one type.

    Attributes:
        classes: The names of the classes.
        values: (nodes,) Class numbers, -1 for none. For multi-label, (nodes, classes) booleans.
    """

    classes: list[str]
    values: np.ndarray

    @property
    def multilabel(self) -> bool:
        return self.values.ndim == 2

    @property
    def known(self) -> np.ndarray:
        """(nodes,) Which nodes have a label."""
        return np.asarray(self.values.any(axis=1)) if self.multilabel else self.values >= 0

    def one_hot(self, rows: np.ndarray | slice) -> np.ndarray:
        """(rows, classes) float32. A node with no label has only zeros."""
        values = self.values[rows]
        hits = values if self.multilabel else values[:, None] == np.arange(len(self.classes))
        return hits.astype(np.float32)

    def counts(self) -> dict[str, int]:
        """How many nodes each class has."""
        known = self.values[self.known]
        totals = known.sum(axis=0) if self.multilabel else np.bincount(known, minlength=len(self.classes))
        return dict(zip(self.classes, totals.tolist(), strict=True))

    def names(self) -> pa.Array:
        """Each node's class, or for multi-label its list of classes."""
        classes = pa.array(self.classes, pa.string())
        if not self.multilabel:
            return classes.take(pa.array(self.values, mask=~self.known))
        offsets = np.concatenate([[0], self.values.sum(axis=1).cumsum()]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, classes.take(self.values.nonzero()[1]))


@dataclass(frozen=True)
class Nodes:
    """The nodes of one type. A node is known everywhere by its row, and `rows_of` maps ids to rows.

    Attributes:
        ids: Distinct text, as the user's tables have it.
        names: What lists and reports show.
        source: The columns of the type's table, if it has one.
        content: The raw input of each encoder, by name.
        labels: Their classes.
        groups: (nodes,) Rows with one number are one item, and share a fold.
        given_split: (nodes,) A position in `SPLITS`, or -1.
    """

    ids: pa.Array
    names: pa.Array
    source: pa.Table = field(default_factory=lambda: pa.table({}))
    content: Mapping[str, Content] = field(default_factory=dict)
    labels: Labels | None = None
    groups: np.ndarray | None = None
    given_split: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, ids: pa.Array) -> np.ndarray:
        """(ids,) The row of each id, or -1."""
        return positions_of_ids(self.ids, ids)

    def words(self, rows: np.ndarray | None = None) -> list[str]:
        """Each node's text and categories as one string."""
        parts = [part for part in self.content.values() if part.modality in ("text", "categories")]
        rows = np.arange(len(self)) if rows is None else rows
        columns = [column.take(rows).to_pylist() for part in parts for column in part.columns.columns]
        if not columns:
            return [""] * len(rows)
        return [" ".join(_as_words(cell) for cell in cells if cell) for cells in zip(*columns, strict=True)]

    def items(self) -> np.ndarray:
        """(nodes,) A number for each item: the group, or else the row."""
        return np.arange(len(self)) if self.groups is None else self.groups


def _as_words(cell: str | list[str]) -> str:
    return cell if isinstance(cell, str) else " ".join(cell)


def positions_in(known: pa.Array, wanted: pa.Array) -> np.ndarray:
    """(wanted,) Where each wanted value first stands in `known`, or -1."""
    return pc.index_in(wanted, value_set=known, skip_nulls=True).fill_null(-1).to_numpy().copy()


def positions_of_ids(known: pa.Array, wanted: pa.Array) -> np.ndarray:
    """As `positions_in`, but an id that is not there as it is spelled may be there in another spelling."""
    positions = positions_in(known, wanted)
    lacking = np.flatnonzero(positions < 0)
    if len(lacking):
        positions[lacking] = positions_in(id_keys(known), id_keys(wanted.take(lacking)))
    return positions


@dataclass(frozen=True)
class Edges:
    """The edges of one relation. A pair of nodes may have several.

    Attributes:
        source_type: The type of the nodes at which they start.
        target_type: The type of the nodes at which they end.
        source: (edges,) Rows of `source_type`.
        target: (edges,) Rows of `target_type`.
        weight: (edges,) As in the table, NaN where the cell was empty. See `weights`.
        time: (edges,) Seconds since 1970 for dates; otherwise as in the table.
        content: The raw input of each encoder, by name.
        damping: Whether `Graph.adjacency` takes the weights' logarithm: "log", "none" or "auto".
        undirected: Whether an edge also leads back, within one type.
        feedback: (edges,) int8, what each edge's own row said, or None if all are liked. See `Graph.feedback`.
        feedback_rule: How the edges of one pair bear on each other.
    """

    source_type: str
    target_type: str
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray | None = None
    time: np.ndarray | None = None
    content: Mapping[str, Content] = field(default_factory=dict)
    damping: str = "auto"
    undirected: bool = False
    feedback: np.ndarray | None = None
    feedback_rule: FeedbackRule = "events"

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> "Edges":
        return replace(
            self,
            source=self.source[rows],
            target=self.target[rows],
            weight=None if self.weight is None else self.weight[rows],
            time=None if self.time is None else self.time[rows],
            feedback=None if self.feedback is None else self.feedback[rows],
            content={name: part.take(rows) for name, part in self.content.items()},
        )

    def pair_codes(self) -> np.ndarray:
        """(edges,) int64, equal where both ends are."""
        return self.source.astype(np.int64) << 32 | self.target

    def weights(self) -> np.ndarray:
        """A weight for every edge: the median where the cell was empty, and 1 where none is stated.

        It may be 0 or less on an edge that is not liked.
        """
        if self.weight is None or np.isnan(self.weight).all():
            return np.ones(len(self), np.float32)
        gaps = np.isnan(self.weight)
        return np.where(gaps, np.nanmedian(self.weight), self.weight) if gaps.any() else self.weight


@dataclass(frozen=True)
class Graph:
    """Nodes by their type and edges by their relation. It never changes: `without` gives another."""

    nodes: Mapping[str, Nodes]
    edges: Mapping[str, Edges]
    _adjacency: dict[Step, "csr_array"] = field(default_factory=dict, init=False, repr=False, compare=False)
    _feedback: dict[tuple[str, float | None], np.ndarray] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def schema(self) -> Schema:
        relations = {name: (edges.source_type, edges.target_type) for name, edges in self.edges.items()}
        return Schema(relations, [name for name, edges in self.edges.items() if edges.undirected])

    def without(self, held_out: Mapping[str, np.ndarray]) -> "Graph":
        """The graph less the edges that each relation's mask marks. All else is shared, not copied."""
        kept = {name: self.edges[name].take(np.flatnonzero(~mask)) for name, mask in held_out.items()}
        return Graph(self.nodes, {name: edges for name, edges in {**self.edges, **kept}.items() if len(edges)})

    def feedback(self, relation: str, liked_from: float | None = None) -> np.ndarray:
        """(edges,) int8: `LIKED`, `SEEN` or `DISLIKED`, given the later ratings, returns and dislikes in this graph.

        Args:
            relation: Whose edges.
            liked_from: If given, the least weight that is liked, in place of the rule that the graph was built with.
        """
        if (relation, liked_from) not in self._feedback:
            ends = self.schema.relations
            siblings = [self.edges[name] for name in ends if name != relation and ends[name] == ends[relation]]
            self._feedback[relation, liked_from] = settled_feedback(self.edges[relation], siblings, liked_from)
        return self._feedback[relation, liked_from]

    def liked(self, relation: str, liked_from: float | None = None) -> np.ndarray:
        """(edges,) Which edges `feedback` finds liked. Only they teach taste."""
        return self.feedback(relation, liked_from) == LIKED

    def adjacency(self, step: Step) -> "csr_array":
        """The weights of the liked edges, start nodes by end nodes: repeats summed, heavy tails damped, mean 1."""
        if step not in self._adjacency:
            if step.backwards:
                self._adjacency[step] = self.adjacency(step.reversed()).T.tocsr()
            else:
                self._adjacency[step] = self._weigh(step.relation)
        return self._adjacency[step]

    def _weigh(self, relation: str) -> "csr_array":
        from scipy.sparse import csr_array

        edges = self.edges[relation]
        shape = (len(self.nodes[edges.source_type]), len(self.nodes[edges.target_type]))
        weights = edges.weights().astype(np.float64) * self.liked(relation)
        matrix = csr_array((weights, (edges.source, edges.target)), shape=shape)
        if edges.undirected:
            matrix = matrix.maximum(matrix.T).tocsr()
        matrix.eliminate_zeros()
        if matrix.nnz:
            median = np.median(matrix.data)
            heavy_tailed = matrix.data.max() > HEAVY_TAIL * median
            if edges.damping == "log" or (edges.damping == "auto" and heavy_tailed):
                matrix.data = np.log1p(matrix.data / median)
            matrix.data /= matrix.data.mean()
        return matrix.astype(np.float32)

    def isolated(self, node_type: str) -> np.ndarray:
        """Which nodes have no edge at all."""
        alone = np.ones(len(self.nodes[node_type]), bool)
        for edges in self.edges.values():
            if edges.source_type == node_type:
                alone[edges.source] = False
            if edges.target_type == node_type:
                alone[edges.target] = False
        return alone

    def leaving(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The node at which each liked edge starts under this step, and that edge's row."""
        edges = self.edges[step.relation]
        rows = np.flatnonzero(self.liked(step.relation)).astype(np.int32)
        if step.undirected:
            return np.concatenate([edges.source[rows], edges.target[rows]]), np.tile(rows, 2)
        starts = edges.target if step.backwards else edges.source
        return starts[rows], rows

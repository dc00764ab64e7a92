"""Why an item suits a user: its most telling tie to something in their history."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from aghe.graph.histories import Histories, spans

LOOKED_BACK = 100
HALF_LIFE = 30  # In baskets.
COMMON = 0.02  # A neighbour that more than this share of the items have explains little.
POPULAR = "popular"


@dataclass(frozen=True)
class Explainer:
    """
    Attributes:
        names: The items' names.
        groups: Sparse (items, nodes), each with the name of the nodes' type, such as "director".
        tables: Sparse (items, items), each with the wording of its tie, the most telling first.
        vectors: (items, width), for an item that no table ties to the history.
    """

    names: pa.Array
    groups: Sequence[tuple[str, sparse.csr_array]]
    tables: Sequence[tuple[str, sparse.csr_array]]
    vectors: np.ndarray

    @cached_property
    def _rarities(self) -> list[np.ndarray]:
        rarities = []
        for _, members in self.groups:
            sizes = np.bincount(members.indices, minlength=members.shape[1])
            rarities.append((sizes <= max(10, COMMON * len(self.names))) / np.maximum(sizes, 1))
        return rarities

    def reasons(self, histories: Histories, user: int, items: np.ndarray) -> list[str]:
        """One for each of `items`, from the history of that user, which is not empty."""
        links = slice(histories.starts[user], histories.starts[user + 1])
        history = histories.items[links][::-1][:LOOKED_BACK]
        freshness = 0.5 ** (histories.basket_ages[links][::-1][:LOOKED_BACK] / HALF_LIFE)
        ties = [
            (f"same {name.replace('_', ' ')} as", _shared(members, rarity, history, items))
            for (name, members), rarity in zip(self.groups, self._rarities, strict=True)
        ]
        ties.sort(key=lambda tie: -tie[1].max(initial=0))
        ties += [(wording, _cells(table, history, items)) for wording, table in self.tables]
        ties.append(("often goes with", self.vectors[history, :-1] @ self.vectors[items, :-1].T))
        is_own = np.isin(items, histories.items[links])

        def reason(column: int) -> str:
            if is_own[column]:
                return "had it before"
            for wording, strengths in ties:
                own = strengths[:, column] * freshness
                if own.max() > 0:
                    return f"{wording} {self.names[history[own.argmax()]]}"
            return POPULAR

        return [reason(column) for column in range(len(items))]


def _shared(members: sparse.csr_array, rarity: np.ndarray, history: np.ndarray, items: np.ndarray) -> np.ndarray:
    """(history, items) The total rarity of the neighbours that two items have in common."""
    firsts = members.indptr[items]
    nodes = np.unique(members.indices[spans(firsts, members.indptr[items + 1] - firsts)])
    return ((_cells(members, history, nodes) > 0) * rarity[nodes]) @ (_cells(members, items, nodes) > 0).T


def _cells(table: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`table[rows][:, columns]` as a dense matrix. scipy would take time in proportion to the table's width."""
    found = np.zeros((len(rows), len(columns)), np.float32)
    if len(columns):
        sizes = table.indptr[rows + 1] - table.indptr[rows]
        cells = spans(table.indptr[rows], sizes)
        order = np.argsort(columns)
        places = order.take(columns[order].searchsorted(table.indices[cells]), mode="clip")
        is_wanted = columns[places] == table.indices[cells]
        found[np.repeat(np.arange(len(rows)), sizes)[is_wanted], places[is_wanted]] = table.data[cells[is_wanted]]
    return found

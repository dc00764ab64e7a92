"""How a graph differs from the one that was last placed in a space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.graph.graph import Graph
from aghe.results import Drift

# A change is too large to follow unasked where it touches more than half of something, and at least this many.
MANY_NODES = 10
MANY_LINKS = 100


@dataclass(frozen=True)
class GraphChange:
    """Both graphs have the same node types and relations. Nodes are matched by their ids."""

    before: Graph
    after: Graph

    @cached_property
    def earlier_rows(self) -> dict[str, np.ndarray]:
        """By type, (nodes,): each node's row in the earlier graph, or -1 for a new one."""
        return {name: self.before.nodes[name].rows_of(nodes.ids) for name, nodes in self.after.nodes.items()}

    def laid_out(self, node_type: str, values: np.ndarray) -> np.ndarray:
        """`values`, which has a row for each earlier node, in today's rows. New nodes get zeros."""
        rows = self.earlier_rows[node_type]
        moved = values[rows]
        moved[rows < 0] = 0
        return moved

    def changed_share(self, node_type: str) -> np.ndarray:
        """(nodes,): how many of each node's neighbours have come or gone, as a share of those then and now."""
        changed, total = self._neighbour_counts[node_type]
        return changed / np.maximum(total, 1)

    def too_large(self) -> str | None:
        """What has changed so much that a fit on the earlier graph may no longer suit, if anything."""
        for name, nodes in self.after.nodes.items():
            earlier = self.before.nodes[name]
            stayed = int((self.earlier_rows[name] >= 0).sum())
            if _is_most(max(len(earlier), len(nodes)) - stayed, max(len(earlier), len(nodes)), MANY_NODES):
                return f"{name} had {len(earlier):,} nodes and has {len(nodes):,}, of which {stayed:,} are the same"
            for part in nodes.content.keys() & earlier.content.keys():
                if nodes.content[part].modality == "text":
                    texts = nodes.content[part].columns["text"].drop_null()
                    known = pc.is_in(texts, earlier.content[part].columns["text"].combine_chunks())
                    if _is_most(len(texts) - pc.sum(known).as_py(), len(texts), MANY_NODES):
                        return f"most of the text of {name} is new"
        changed = sum(counts[0].sum() for counts in self._neighbour_counts.values())
        total = sum(counts[1].sum() for counts in self._neighbour_counts.values())
        return "most of the links have come or gone" if _is_most(changed, total, MANY_LINKS) else None

    def kept_rows(self, node_type: str, old: MaskedMatrix) -> np.ndarray:
        """Today's rows of the nodes that had a vector in `old`."""
        rows = self.earlier_rows[node_type]
        return np.flatnonzero((rows >= 0) & old.present[rows])

    def drift(self, node_type: str, old: MaskedMatrix, new: np.ndarray) -> Drift:
        """How far a type's vectors moved. `old` is in the earlier rows, and `new` in today's."""
        rows = self.earlier_rows[node_type]
        kept = self.kept_rows(node_type, old)
        sample = kept[sample_rows(len(kept), 0)]
        distances = np.square(unit_rows(new[sample]) - unit_rows(old.values[rows[sample]])).sum(axis=1) / 2
        return Drift(
            new=int((rows < 0).sum()),
            removed=len(old.present) - int((rows >= 0).sum()),
            mean_cosine_distance=float(distances.mean()) if len(sample) else 0.0,
        )

    @cached_property
    def _neighbour_counts(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By type, each (nodes,): the neighbours that came or went, and those then and now together."""
        counts = {}
        for node_type, nodes in self.after.nodes.items():
            changed = np.zeros(len(nodes))
            total = np.zeros(len(nodes))
            for step in self.after.schema.steps_from(node_type):
                now = self.after.adjacency(step).tocoo()
                then = self.before.adjacency(step)
                rows = self.earlier_rows[node_type][now.row]
                columns = self.earlier_rows[step.end][now.col]
                stayed = (rows >= 0) & (columns >= 0)
                if stayed.any():
                    stayed[stayed] = then[rows[stayed], columns[stayed]] > 0
                both = np.bincount(now.row, minlength=len(nodes)) + self.laid_out(node_type, np.diff(then.indptr))
                changed += both - 2 * np.bincount(now.row, stayed, len(nodes))
                total += both
            counts[node_type] = changed, total
        return counts


def _is_most(changed: float, total: float, at_least: int) -> bool:
    return changed > total / 2 and changed >= at_least

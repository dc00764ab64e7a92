"""What is recommended to whom, and reading it from the graph."""

import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from aghe.compose.embedded import EmbeddedGraph, FeatureBlock
from aghe.errors import AgheError, check_choice
from aghe.graph.feedback import LIKED
from aghe.graph.graph import Edges, Graph, Nodes, is_list
from aghe.graph.histories import Histories, starts_of
from aghe.graph.schema import Schema
from aghe.recipe.settings import RecommendSettings
from aghe.recommend.interactions import Interactions, on_one_clock
from aghe.recommend.statistics import Membership

LEVELS = (0.5, 4)  # A liked link weighs this much at least and at most, beside 1 for the median.


@dataclass(frozen=True)
class Target:
    """
    Attributes:
        relations: Each relation's weight. The first is the one to predict.
        users: The node type that is recommended to.
        items: The node type that is recommended.
        liked_from: The least weight of a liked link, if the recipe states it.
    """

    relations: dict[str, float]
    users: str
    items: str
    liked_from: float | None = None

    @classmethod
    def of(cls, schema: Schema, settings: RecommendSettings) -> "Target":
        relations = settings.weighted_relations()
        if not relations:
            options = ", ".join(schema.relations) or "the graph has none"
            raise AgheError(f'Name the relation to predict: [recommend] relation = "..." in the recipe ({options}).')
        main = next(iter(relations))
        check_choice("relation", main, schema.relations)
        # A weaker relation can lose all its links to a split.
        relations = {name: weight for name, weight in relations.items() if name in schema.relations}
        ends = {schema.relations[name] for name in relations}
        if len(ends) > 1:
            raise AgheError(f"The relations {', '.join(relations)} must all join the same two node types.")
        return cls(relations, *ends.pop(), settings.liked_from)

    @property
    def main(self) -> str:
        return next(iter(self.relations))

    def siblings(self, schema: Schema) -> list[str]:
        """All relations between the two types, either way round."""
        return [name for name, ends in schema.relations.items() if sorted(ends) == sorted((self.users, self.items))]

    def shape(self, graph: Graph) -> tuple[int, int]:
        return len(graph.nodes[self.users]), len(graph.nodes[self.items])

    def ends(self, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each edge of a sibling relation."""
        if edges.source_type == self.users:
            return edges.source, edges.target
        return edges.target, edges.source

    def liked(self, graph: Graph, relation: str) -> np.ndarray:
        """(edges,) bool"""
        return graph.feedback(relation, self.liked_from if relation in self.relations else None) == LIKED


@dataclass(frozen=True)
class _Links:
    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    liked: np.ndarray
    main: np.ndarray


def interactions_of(graph: Graph, target: Target) -> Interactions:
    """The links of the target's relations, and those that other relations between the two types mark as not liked."""
    parts = [part for name in target.siblings(graph.schema) for part in _links_of(graph, target, name)]
    links = _Links(*(np.concatenate(columns) for columns in zip(*(vars(part).values() for part in parts), strict=True)))
    if not links.liked.any():
        raise AgheError(f"{target.main} has no liked link to learn from. Is recommend.liked_from too high?")
    times = None
    if np.isnan(links.times[links.main]).all():
        order = np.argsort(links.users, kind="stable")
    else:
        times = np.nan_to_num(links.times, nan=np.nanmin(links.times) - 1)  # A link without a time counts as old.
        order = np.lexsort([times, links.users])
        times = times[order]
    user_count, item_count = target.shape(graph)
    starts = starts_of(np.bincount(links.users, minlength=user_count))
    histories = Histories(starts, links.items[order].astype(np.int32), links.weights[order], times, item_count)
    return Interactions(
        histories, links.liked[order], links.main[order], on_one_clock(histories), target.users == target.items
    )


def _links_of(graph: Graph, target: Target, relation: str) -> list[_Links]:
    edges = graph.edges[relation]
    liked = target.liked(graph, relation)
    weights = np.ones(len(edges), np.float32)
    if relation in target.relations:
        kept: np.ndarray | slice = slice(None)
        if liked.any():
            weights[liked] = (
                _levels(edges.weights()[liked]) * target.relations[relation] / max(target.relations.values())
            )
    else:
        kept = ~liked
    times = np.full(len(edges), np.nan) if edges.time is None else edges.time.astype(np.float64, copy=False)
    main = np.full(len(edges), relation == target.main)
    users, items = target.ends(edges)
    directions = [(users, items), (items, users)] if edges.undirected else [(users, items)]
    return [_Links(*(column[kept] for column in (*ends, weights, times, liked, main))) for ends in directions]


def _levels(weights: np.ndarray) -> np.ndarray:
    weights = np.maximum(weights, 0)
    return np.clip(np.log2(1 + weights / (np.median(weights) or 1)), *LEVELS)


def memberships_of(graph: Graph, target: Target) -> dict[str, Membership]:
    """The users' segments: by each of their categories, and by each relation that does not lead to items."""
    memberships = {}
    for step in graph.schema.steps_from(target.users):
        if step.end != target.items:
            memberships[step.name] = Membership(graph.adjacency(step), of_users=step.end == target.users)
    if target.users != target.items:
        for content in graph.nodes[target.users].content.values():
            if content.modality == "categories":
                columns = content.columns
                memberships |= {f"column {name}": Membership(_members(columns[name])) for name in columns.column_names}
    return {name: members for name, members in memberships.items() if members.matrix.nnz}


def _members(column: pa.ChunkedArray) -> sparse.csr_array:
    """(nodes, values)"""
    cells = column.combine_chunks()
    if is_list(cells):
        rows = pc.list_parent_indices(cells).to_numpy()
        cells = pc.list_flatten(cells)
    else:
        rows = np.arange(len(cells))
    values = cells.dictionary_encode()
    is_valid = values.is_valid().to_numpy(zero_copy_only=False)
    places = (rows[is_valid], values.indices.drop_null().to_numpy())
    return sparse.csr_array((np.ones(len(places[0]), np.float32), places), shape=(len(column), len(values.dictionary)))


def retrieval_blocks(source: EmbeddedGraph, target: Target) -> list[FeatureBlock]:
    """The content of users and items, less any subgraph that is cut from the links between them."""
    siblings = set(target.siblings(source.graph.schema))

    def shows_links(block: FeatureBlock) -> bool:
        node = source.recipe.nodes.get(block.owner)
        return block.modality == "subgraph" and bool(node and node.subgraph and siblings & set(node.subgraph.relations))

    return [
        block for block in source.blocks() if block.owner in (target.users, target.items) and not shows_links(block)
    ]


def id_hashes(nodes: Nodes, seed: int) -> np.ndarray:
    """(nodes,) uint64: a random number for each node, which depends only on its id and the seed."""
    hashes = np.array([zlib.crc32(text.encode()) for text in nodes.ids.to_pylist()], np.uint64) + np.uint64(seed << 32)
    # SplitMix64's finaliser.
    hashes = (hashes ^ hashes >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> 27) * np.uint64(0x94D049BB133111EB)
    return hashes ^ hashes >> 31

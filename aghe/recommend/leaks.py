"""Finding whatever sums up the interactions. It has seen the links that are held out, so no recommender may use it."""

import re

import numpy as np
from scipy import sparse

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import sample_rows, unit_rows
from aghe.errors import check_choice
from aghe.graph.graph import Edges, Graph
from aghe.recommend.target import Target

FOLLOWS = 0.7  # A rank correlation.
COUNT_FOLLOWS = 0.4  # The same, for a column that could be a count of these links and others.
MIN_NODES = 20
CO_OCCURRING = 0.7
# No values can show that a list of items was made from purchases that are not in the table, so here names count.
FROM_BEHAVIOUR = re.compile(r"(?<![a-z])(also|together|bought|viewed)(?![a-z])")
PERHAPS_FROM_BEHAVIOUR = re.compile(r"similar|related|recommended")


def find_totals(source: EmbeddedGraph, target: Target) -> list[str]:
    """The names of such number columns, and relations among items. `recommend.totals` overrules."""
    graph = source.graph
    columns = _number_columns(graph, target)
    relations = [name for name in graph.edges if name not in target.relations]
    stated = source.recipe.recommend.totals
    if stated is not None:
        # This view may have lost a relation that the recipe has.
        known = {*(name for _, name in columns), *relations, *source.recipe.edges} - target.relations.keys()
        for name in stated:
            check_choice("number column or other relation", name, sorted(known))
        return list(dict.fromkeys(stated))
    links = graph.edges[target.main]
    totals = [name for (owner, name), values in columns.items() if _follows(links, owner == target.items, values)]
    among_items = [name for name in relations if set(graph.schema.relations[name]) == {target.items}]
    totals += [name for name in among_items if _is_from_behaviour(name, graph.edges[name], links, target.shape(graph))]
    return list(dict.fromkeys(totals))


def without_totals(source: EmbeddedGraph, target: Target) -> tuple[EmbeddedGraph, list[str]]:
    """A view that hides them from every composition, and their names."""
    totals = find_totals(source, target)
    view = source.without_content(
        f"{owner}.{name}" for owner, name in _number_columns(source.graph, target) if name in totals
    )
    for name in totals:
        if name in source.graph.edges:
            view = view.without_relation(name)
    return view, totals


def _number_columns(graph: Graph, target: Target) -> dict[tuple[str, str], np.ndarray]:
    """By node type and name."""
    return {
        (owner, name): content.columns[name].to_numpy()
        for owner in (target.users, target.items)
        for content in graph.nodes[owner].content.values()
        if content.modality == "numbers"
        for name in content.columns.column_names
    }


def _follows(links: Edges, of_items: bool, values: np.ndarray) -> bool:
    """Whether a column rises or falls with a node's number of links, with their total weight, or with their mean."""
    ends = links.target if of_items else links.source
    counts = np.bincount(ends, minlength=len(values))
    sums = np.bincount(ends, links.weights(), len(values))
    is_known = ~np.isnan(values)
    is_linked = is_known & (counts > 0)
    if is_linked.sum() < MIN_NODES:
        return False

    def correlation(total: np.ndarray, among: np.ndarray) -> float:
        return abs(float(_ranks(total[among]) @ _ranks(values[among])))

    with_counts = correlation(counts, is_linked)
    could_be_a_count = (values[is_known] % 1 == 0).all() and np.mean(values[is_linked] >= counts[is_linked]) > 0.98
    if could_be_a_count and _ranks(counts[is_linked]) @ _ranks(values[is_linked]) > COUNT_FOLLOWS:
        return True
    return (
        max(with_counts, correlation(sums, is_linked), correlation(sums / np.maximum(counts, 1), is_linked)) > FOLLOWS
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that a dot product is Spearman's correlation."""
    rising = np.sort(values)
    ranks = (rising.searchsorted(values, "left") + rising.searchsorted(values, "right")).astype(float)
    return unit_rows(ranks[None] - ranks.mean())[0]


def _is_from_behaviour(name: str, edges: Edges, links: Edges, shape: tuple[int, int]) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if FROM_BEHAVIOUR.search(spaced):
        return True
    if not PERHAPS_FROM_BEHAVIOUR.search(spaced):
        return False
    users = sparse.csr_array((np.ones(len(links), bool), (links.target, links.source)), shape=shape[::-1])
    is_linked = np.diff(users.indptr) > 0
    pairs = np.flatnonzero(is_linked[edges.source] & is_linked[edges.target])
    pairs = pairs[sample_rows(len(pairs), 0, 2000)]
    shared = users[edges.source[pairs]].multiply(users[edges.target[pairs]]).sum(axis=1)
    return bool(len(pairs)) and bool(np.mean(shared > 0) > CO_OCCURRING)

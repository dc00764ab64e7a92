"""Hiding whatever sums up the interactions, since it has seen the links that are held out."""

import numpy as np

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import unit_rows
from aghe.errors import check_choice
from aghe.recipe.infer.words import hints, words
from aghe.recommend.links import Target

TOTAL_WORDS = set(
    "rating review vote voted view click play playcount listener listen like favorite favourite sale sold purchase "  # noqa: SIM905
    "download popularity rank bestseller star follower".split()
)
TOTAL_RELATION_WORDS = {"also", "together", "bought", "viewed", "similar", "related", "recommended"}
FOLLOWS_COUNTS = 0.7  # A rank correlation.


def without_totals(source: EmbeddedGraph, target: Target) -> tuple[EmbeddedGraph, list[str]]:
    """The view less such columns and relations, and their names. `recommend.totals` overrules the guess."""
    settings, schema = source.recipe.recommend, source.graph.schema
    columns = {
        (owner, column): content.columns[column].to_numpy()
        for owner in (target.users, target.items)
        for content in source.graph.nodes[owner].content.values()
        if content.modality == "numbers"
        for column in content.columns.column_names
    }
    relations = [name for name in schema.relations if name not in target.relations]
    totals = settings.totals
    if totals is None:
        totals = [
            name
            for (owner, name), values in columns.items()
            if hints(name, TOTAL_WORDS) or _follows_links(source, target, owner, values)
        ]
        among_items = [name for name in relations if set(schema.relations[name]) == {target.items}]
        totals += [name for name in among_items if set(words(name)) & TOTAL_RELATION_WORDS]
    for name in totals:
        check_choice("number column or other relation", name, [*(column for _, column in columns), *relations])
    source = source.without_content({f"{owner}.{name}" for owner, name in columns if name in totals})
    for name in relations:
        source = source.without_relation(name) if name in totals else source
    return source, list(dict.fromkeys(totals))


def _follows_links(source: EmbeddedGraph, target: Target, owner: str, values: np.ndarray) -> bool:
    """Whether the column rises or falls with how many training links a node has, or with their mean weight."""
    if (edges := source.graph.edges.get(target.main)) is None:
        return False
    ends = edges.target if owner == target.items else edges.source
    counts = np.bincount(ends, minlength=len(values))
    known = (counts > 0) & ~np.isnan(values)
    totals = (counts, np.bincount(ends, edges.weights(), len(values)) / np.maximum(counts, 1))
    return known.sum() >= 20 and any(
        abs(_ranks(total[known]) @ _ranks(values[known])) > FOLLOWS_COUNTS for total in totals
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    """Centred and of length 1, so that a dot product is Spearman's correlation."""
    rising = np.sort(values)
    ranks = (rising.searchsorted(values, "left") + rising.searchsorted(values, "right")).astype(float)
    return unit_rows(ranks[None] - ranks.mean())[0]

"""The `retrieval` composition of a graph: reading its inputs, fitting the two towers, and placing a changed graph."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compose.change import GraphChange
from aghe.compose.embedded import EmbeddedGraph
from aghe.compose.retrieval.inputs import Blocks, Inputs, inputs_of
from aghe.compose.retrieval.vectors import item_vectors
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.worker import spans
from aghe.graph.graph import Graph
from aghe.io.result import Result
from aghe.io.state import State, load_state, save_state
from aghe.recommend.interactions import Interactions
from aghe.recommend.leaks import find_totals
from aghe.recommend.target import Target, id_hashes, interactions_of, retrieval_blocks
from aghe.recommend.validation import Validation, plan
from aghe.recommend.vectors import Vectors, vectors_of_users
from aghe.search.index import Index

TOWERS = "towers"  # The name of the state that has learned from all links.
TRIAL = "trial"  # And of the one that has not seen the validation links.
USERS_AT_ONCE = 8192

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    """All that a recommender may learn from. `totals` names the columns and relations that it may not."""

    source: EmbeddedGraph
    target: Target
    totals: list[str]

    @cached_property
    def graph(self) -> Graph:
        whole = self.source.graph
        if not whole.edges.keys() & self.totals:
            return whole
        return Graph(whole.nodes, {name: edges for name, edges in whole.edges.items() if name not in self.totals})

    @cached_property
    def interactions(self) -> Interactions:
        return interactions_of(self.graph, self.target)

    @cached_property
    def validation(self) -> Validation:
        hashes = (
            id_hashes(self.graph.nodes[name], self.source.recipe.seed)
            for name in (self.target.users, self.target.items)
        )
        return plan(self.interactions, *hashes)

    @property
    def kept_back(self) -> np.ndarray:
        """(liked links,) Which of them are validation links."""
        return (self.validation.folds > 0)[self.interactions.liked]

    @cached_property
    def inputs(self) -> Inputs:
        target = self.target
        features = {name: self.features_of(name) for name in (target.users, target.items)}
        return inputs_of(self.graph, target.users, target.items, features, self.interactions.histories)

    def catalogue_key(self) -> list[Any]:
        """Names the items' content and their relations, other than those to users."""
        source, target = self.source, self.target
        outline = source.outline
        blocks = [block for block in retrieval_blocks(source, target) if block.owner == target.items]
        siblings = target.siblings(source.graph.schema)
        relations = {name: edges.digest for name, edges in outline.edges.items() if name not in siblings}
        items = outline.nodes[target.items].model_dump(include={"ids", "content"})
        features = {block.name: source.features(block).key for block in blocks}
        return [target.items, items, features, relations, self.totals]

    def features_of(self, node_type: str) -> Blocks:
        blocks = [block for block in retrieval_blocks(self.source, self.target) if block.owner == node_type]
        features = self.source.load_features(blocks).get(node_type, {})
        for block in blocks:
            if block.modality == "numbers":
                names = block.content().columns.column_names
                # The encoder gives each column one dimension, in order; its marks for gaps come after.
                kept = [place for place, name in enumerate(names) if name not in self.totals]
                if not kept:
                    del features[block.name]
                elif len(kept) < len(names):
                    values = features[block.name].values[:, kept]
                    features[block.name] = MaskedMatrix(values, np.ones(len(values), bool))
        return features


def fit_retrieval(source: EmbeddedGraph, folder: Path) -> dict[str, Any]:
    """Write the users' and the items' vectors and the towers' states to `folder`, and say how they were made."""
    from aghe.compose.retrieval.fit import fit, fit_once

    recipe = source.recipe
    target = Target.of(source.graph.schema, recipe.recommend)
    data = TrainingData(source, target, find_totals(source, target))
    if data.totals:
        log.info(
            "Left out, as they may sum up the %s links (see recommend.totals): %s", target.main, ", ".join(data.totals)
        )
    log.info("Fitting the retrieval vectors on %s", target.main)
    if recipe.retrieval.steps:
        nothing = np.zeros(len(data.inputs.histories.items), bool)
        return _write(
            data, {TOWERS: fit_once(data.inputs, nothing, recipe.retrieval, recipe.seed, source.runtime)}, folder
        )
    fitted = fit(data.inputs, data.kept_back, recipe.retrieval, recipe.seed, source.runtime)
    return _write(data, {TOWERS: fitted.state, TRIAL: fitted.trial_state}, folder)


def place_retrieval(source: EmbeddedGraph, earlier: Result, change: GraphChange, folder: Path) -> dict[str, Any]:
    """As `fit_retrieval`, with the towers that were fitted for `earlier`."""
    target = Target.of(source.graph.schema, source.recipe.recommend)
    states = {name: load_towers(earlier, name) for name in _state_names(source)}
    for state in states.values():
        state["factors"] = change.laid_out(target.items, state["factors"])
    return _write(TrainingData(source, target, earlier.info["totals"]), states, folder)


def load_towers(result: Result, name: str = TOWERS) -> State:
    return load_state(result.folder / f"{name}.state")


def trial_vectors(data: TrainingData, result: Result) -> Vectors:
    """As they were before the validation links. A fit with `retrieval.steps` leaves them until a ranker asks."""
    source = data.source
    if TRIAL in _state_names(source):
        trial = load_towers(result, TRIAL)
    else:
        from aghe.compose.retrieval.fit import fit_once

        trial = fit_once(data.inputs, data.kept_back, source.recipe.retrieval, source.recipe.seed, source.runtime)
    items = item_vectors(trial, replace(data.inputs, histories=data.validation.before().histories))
    return Vectors(Index(items), trial, data.inputs.user_features)


def _state_names(source: EmbeddedGraph) -> tuple[str, ...]:
    return (TOWERS,) if source.recipe.retrieval.steps else (TOWERS, TRIAL)


def _write(data: TrainingData, states: dict[str, State], folder: Path) -> dict[str, Any]:
    target, inputs, towers = data.target, data.inputs, states[TOWERS]
    for name, state in states.items():
        save_state(state, folder / f"{name}.state")
    items = item_vectors(towers, inputs)
    vectors = {target.items: items}
    # Where users and items are the same nodes, there is room for only one of their two vectors.
    if target.users != target.items:
        vectors[target.users] = _all_users(data, towers, items)
    for name, values in vectors.items():
        MaskedMatrix(values, np.ones(len(values), bool)).save(folder / name)
    pieces = {
        target.items: [*target.relations, *inputs.item_features, *inputs.item_links, *inputs.item_groups],
        target.users: [*target.relations, *inputs.user_features],
    }
    return {
        "dims": dict.fromkeys(vectors, items.shape[1]),
        "empty": dict.fromkeys(vectors, 0),
        "pieces": {name: {"retrieval": pieces[name]} for name in vectors},
        "notes": [],
        "metapath": None,
        "totals": data.totals,
        "histories_read_as": towers["encoder"],
    }


def _all_users(data: TrainingData, towers: State, items: np.ndarray) -> np.ndarray:
    histories = data.inputs.histories
    vectors = np.empty((len(histories), items.shape[1]), np.float32)

    def place(span: slice) -> None:
        rows = np.arange(*span.indices(len(histories)))
        vectors[span] = vectors_of_users(towers, items, histories.take(rows), data.inputs.user_features, rows)

    list(data.source.runtime.map(place, spans(len(histories), USERS_AT_ONCE)))
    return vectors

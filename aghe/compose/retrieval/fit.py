"""Fitting the two towers: the entry to training."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from aghe.compose.retrieval.features import fit_features, joined, named, ridge, transform_features
from aghe.compose.retrieval.inputs import Inputs
from aghe.compose.retrieval.kernels import Hardware
from aghe.compose.retrieval.model import Links, Towers
from aghe.compose.retrieval.peers import graph_peers
from aghe.compose.retrieval.placement import REGRESSION_ROWS, Catalogue, fit_placement
from aghe.compose.retrieval.trainer import Trainer
from aghe.compose.retrieval.validation import Validation
from aghe.compute.linalg import sample_rows
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.graph.histories import Histories
from aghe.io.state import State
from aghe.recipe.settings import RetrievalSettings

REPEAT_SHARE = 0.05  # Where more links than this repeat a pair, what a user already has is predicted too.
MIN_VALIDATION_USERS = 20
COLUMNS_WEIGHTS = (1.0, 3.0)


@dataclass(frozen=True)
class Fitted:
    """Two states for `item_vectors` and `user_vectors`.

    Attributes:
        state: It has learned from all the links.
        trial_state: It has not learned from the validation links, so a ranker can be trained on those.
    """

    state: State
    trial_state: State


def fit(inputs: Inputs, validation: np.ndarray, settings: RetrievalSettings, seed: int, runtime: Runtime) -> Fitted:
    """Train the towers, choose their settings on the validation links, and then learn from those too.

    Args:
        inputs: With all the links.
        validation: (links,) True for the links that are kept back at first. With too few, plain defaults are used.
        settings: The recipe's `[retrieval]` table.
        seed: The same seed gives the same vectors on the CPU, with the same number of threads.
        runtime: The device, the threads, and whether progress is shown.
    """
    everything = _all_links(inputs, settings, runtime)
    training = replace(everything, histories=inputs.histories.where(~validation))
    content = _Content(inputs, seed)
    trainer = content.trainer(settings, runtime)
    scorer = Validation(training, inputs.histories.where(validation), trainer.rng)

    with torch.enable_grad():
        if len(scorer.users) < MIN_VALIDATION_USERS:
            final = trainer.train_unvalidated(everything)
            trial = trainer.train_unvalidated(training) if validation.any() else final
        else:
            choice = trainer.choose(training, scorer)
            trial = content.with_columns(choice.towers, training.histories, scorer)
            final = trainer.retrain(everything, replace(choice, towers=trial))
    return Fitted(content.state_of(final, everything), content.state_of(trial, training))


def fit_once(inputs: Inputs, left_out: np.ndarray, settings: RetrievalSettings, seed: int, runtime: Runtime) -> State:
    """Train for `settings.steps` and choose nothing. The mask `left_out` (links,) marks links not to learn from."""
    links = replace(_all_links(inputs, settings, runtime), histories=inputs.histories.where(~left_out))
    content = _Content(inputs, seed)
    with torch.enable_grad():
        towers = content.trainer(settings, runtime).train_unvalidated(links)
    return content.state_of(towers, links)


def _all_links(inputs: Inputs, settings: RetrievalSettings, runtime: Runtime) -> Links:
    histories = inputs.histories
    if not len(histories.items):
        raise AgheError("The retrieval composition needs liked links between users and items, and there are none.")
    repeats = histories.matrix().nnz < (1 - REPEAT_SHARE) * len(histories.items)
    links = Links(histories, repeats, Hardware.of(runtime.torch_device(), settings.precision))
    if settings.encoder == "sequence" and not links.has_order:
        raise AgheError('retrieval.encoder = "sequence" needs times, and a user with links at two different times.')
    return links


class _Content:
    """The items' and users' features, and what is fitted on them once the towers are trained."""

    def __init__(self, inputs: Inputs, seed: int) -> None:
        self.inputs = inputs
        self.seed = seed
        user_count, item_count = inputs.histories.shape
        self.item_scaling = fit_features(inputs.item_features, seed)
        self.item_features = transform_features(self.item_scaling, inputs.item_features, item_count)
        self.user_scaling = fit_features(inputs.user_features, seed)
        self.columns = joined(transform_features(self.user_scaling, inputs.user_features, user_count), user_count)

    def trainer(self, settings: RetrievalSettings, runtime: Runtime) -> Trainer:
        relations = list(graph_peers(self.inputs).values())
        return Trainer(self.item_features, relations, settings, np.random.default_rng(self.seed), runtime)

    def with_columns(self, towers: Towers, histories: Histories, validation: Validation) -> Towers:
        """With the weight for the users' own columns that does best."""
        if not self.columns.shape[1]:
            return towers
        from_columns = self.columns[validation.users] @ self._column_regression(towers, histories)
        return validation.tuned(validation.score(towers), "columns_weight", COLUMNS_WEIGHTS, from_columns).towers

    def state_of(self, towers: Towers, links: Links) -> State:
        factors = np.ascontiguousarray(towers.items[:, :-1])
        placement = fit_placement(Catalogue(self.inputs, self.item_features, links.pairs, factors), self.seed)
        state = towers.users.to_state() | {"factors": factors} | named("placement", placement)
        state |= named("item_features", self.item_scaling) | named("user_features", self.user_scaling)
        if self.columns.shape[1]:
            state["columns"] = self._column_regression(towers, links.histories)
        return state

    def _column_regression(self, towers: Towers, histories: Histories) -> np.ndarray:
        """(column axes, width - 1) From a user's columns to how their factors differ from the average."""
        known = np.flatnonzero(histories.sizes)
        sample = known[sample_rows(len(known), self.seed, REGRESSION_ROWS)]
        factors = towers.users.vectors(towers.items, histories.take(sample))[:, :-1]
        return ridge(self.columns[sample], factors)[0]

"""Fitting the two towers: which encoder, with which settings, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from aghe.compose.retrieval.features import fit_features, joined, named, ridge, transform_features
from aghe.compose.retrieval.inputs import Inputs
from aghe.compose.retrieval.kernels import Hardware
from aghe.compose.retrieval.model import Links, Model, Towers
from aghe.compose.retrieval.peers import Peers, content_peers, graph_peers
from aghe.compose.retrieval.placement import REGRESSION_ROWS, Catalogue, fit_placement
from aghe.compose.retrieval.propagation import fit_smoothing, spectral_vectors
from aghe.compose.retrieval.sequence_model import SequenceModel, sequence_settings
from aghe.compose.retrieval.set_model import CANDIDATES, SetModel, SetSettings
from aghe.compose.retrieval.training import Run, decay
from aghe.compose.retrieval.users import UserTower
from aghe.compose.retrieval.validation import Scored, Validation, best_of
from aghe.compute.linalg import sample_rows
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.graph.histories import Histories
from aghe.io.state import State
from aghe.recipe.settings import RetrievalSettings

REPEAT_SHARE = 0.05  # Where more links than this repeat a pair, what a user already has is predicted too.
MIN_VALIDATION_USERS = 20
RARITIES = (0.0, 0.25, 0.5, 0.75)
FADINGS = (0.5, 1.0, 2.0)
COLUMNS_WEIGHTS = (1.0, 3.0)
ORDER_EVIDENCE = 2.0  # Standard errors by which favouring the latest baskets must help.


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
    histories = inputs.histories
    if not len(histories.items):
        raise AgheError("The retrieval composition needs liked links between users and items, and there are none.")
    if settings.encoder == "sequence" and not histories.basket_ages.any():
        raise AgheError('retrieval.encoder = "sequence" needs times, and a user with links at two different times.')
    hardware = Hardware.of(runtime.torch_device(), settings.precision)
    repeats = histories.matrix().nnz < (1 - REPEAT_SHARE) * len(histories.items)
    everything = Links(histories, repeats, hardware)
    training = Links(histories.where(~validation), repeats, hardware)

    with torch.enable_grad():
        fitting = _Fitting(inputs, settings, seed, runtime)
        scorer = Validation(training, histories.where(validation), fitting.rng)
        if len(scorer.users) < MIN_VALIDATION_USERS:
            trial, final = fitting.unvalidated(training), fitting.unvalidated(everything)
        else:
            run, trial = fitting.choose(training, scorer)
            final = run.finish(everything)
            final = Towers(final.items, replace(trial.users, network=final.users.network))
    return Fitted(fitting.state_of(final, everything), fitting.state_of(trial, training))


class _Fitting:
    def __init__(self, inputs: Inputs, settings: RetrievalSettings, seed: int, runtime: Runtime) -> None:
        self.inputs = inputs
        self.settings = settings
        self.seed = seed
        self.runtime = runtime
        self.rng = np.random.default_rng(seed)
        user_count, self.item_count = inputs.histories.shape
        self.item_scaling = fit_features(inputs.item_features, seed)
        self.item_features = transform_features(self.item_scaling, inputs.item_features, self.item_count)
        self.user_scaling = fit_features(inputs.user_features, seed)
        self.columns = joined(transform_features(self.user_scaling, inputs.user_features, user_count), user_count)

    def choose(self, links: Links, validation: Validation) -> tuple[Run, Towers]:
        """The run that did best on validation, and its best towers."""
        make_set = self._set_maker(links)
        runs = (
            Run(make_set(candidate), validation, self.settings.max_steps, self.runtime)
            for candidate in self._candidates()
        )
        run = max(runs, key=lambda run: run.best.ndcg)
        run.converge()
        unordered = _tuned(run.best, "rarity", RARITIES, validation)
        best = _tuned(unordered, "fading", FADINGS, validation) if validation.histories.basket_ages.any() else unordered
        order_tells = best.clearly_beats(unordered, ORDER_EVIDENCE)
        if not order_tells or self.settings.encoder == "set":
            best = unordered

        forced = self.settings.encoder == "sequence"
        if (forced and links.has_order) or (order_tells and self.settings.encoder == "auto"):
            ordered = Run(self._sequence(links, best.towers), validation, self.settings.max_steps, self.runtime)
            ordered.converge()
            if forced or ordered.best.ndcg > best.ndcg:
                run, best = ordered, ordered.best

        if self.columns.shape[1]:
            from_columns = self.columns[validation.users] @ self._column_regression(best.towers, links.histories)
            best = _tuned(best, "columns_weight", COLUMNS_WEIGHTS, validation, from_columns)
        return run, best.towers

    def unvalidated(self, links: Links) -> Towers:
        """For a log too small to choose anything on."""
        if not len(links.histories.items):
            return Towers.of(
                torch.zeros(self.item_count, self.settings.dim - 1), links, UserTower(CANDIDATES[0].temperature)
            )
        model: Model = self._set_maker(links)(self._candidates()[0])
        towers = decay(model, self.settings.max_steps or 2 * model.first_check, self.runtime)
        if self.settings.encoder == "sequence" and links.has_order:
            model = self._sequence(links, towers)
            towers = decay(model, self.settings.max_steps or 2 * model.first_check, self.runtime)
        return towers

    def state_of(self, towers: Towers, links: Links) -> State:
        tastes = np.ascontiguousarray(towers.items[:, :-1])
        placement = fit_placement(Catalogue(self.inputs, self.item_features, links.pairs, tastes), self.seed)
        state = towers.users.to_state() | {"tastes": tastes} | named("placement", placement)
        state |= named("item_features", self.item_scaling) | named("user_features", self.user_scaling)
        if self.columns.shape[1]:
            state["columns"] = self._column_regression(towers, links.histories)
        return state

    def _candidates(self) -> list[SetSettings]:
        temperature = self.settings.temperature
        if temperature is None:
            return list(CANDIDATES)
        nearest = min(CANDIDATES, key=lambda candidate: abs(np.log(candidate.temperature / temperature)))
        return [replace(nearest, temperature=temperature)]

    def _set_maker(self, links: Links) -> Callable[[SetSettings], SetModel]:
        """The work that all candidates share is done once."""
        start = spectral_vectors(links.pairs, self.settings.dim - 1, links.hardware, self.rng)
        lookalikes = content_peers(self.item_features, np.arange(self.item_count), links.counts)
        relations = [*graph_peers(self.inputs).values(), *(Peers.linked(peers.left) for peers in lookalikes.values())]
        smoothing = fit_smoothing(relations, start, links.hardware, self.seed)
        content = self._content(links.hardware)
        return lambda candidate: SetModel(links, start, content, smoothing, candidate, self.rng)

    def _sequence(self, links: Links, as_sets: Towers) -> SequenceModel:
        settings = sequence_settings(links, self.settings.temperature)
        return SequenceModel(links, as_sets.items[:, :-1], self._content(links.hardware), settings, self.rng)

    def _content(self, hardware: Hardware) -> torch.Tensor:
        return hardware.floats(joined(self.item_features, self.item_count))

    def _column_regression(self, towers: Towers, histories: Histories) -> np.ndarray:
        """(column axes, width - 1) From a user's columns to how their taste differs from the average."""
        known = np.flatnonzero(histories.sizes)
        sample = known[sample_rows(len(known), self.seed, REGRESSION_ROWS)]
        tastes = towers.users.vectors(towers.items, histories.take(sample))[:, :-1]
        return ridge(self.columns[sample], tastes)[0]


def _tuned(
    best: Scored, name: str, values: tuple[float, ...], validation: Validation, from_columns: np.ndarray | None = None
) -> Scored:
    """Try these values for one number of the user tower. That takes no training."""
    state = best.towers.users.to_state()
    others = [UserTower.from_state(state | {name: value}) for value in values if value != state[name]]
    return best_of([best, *(validation.score(Towers(best.towers.items, users), from_columns) for users in others)])

"""Choosing the encoder, its settings and its steps on validation links, and training with that choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from aghe.compose.retrieval.features import joined
from aghe.compose.retrieval.model import Links, Towers
from aghe.compose.retrieval.peers import Peers, content_peers
from aghe.compose.retrieval.propagation import fit_smoothing, spectral_vectors
from aghe.compose.retrieval.schedule import Run, decay
from aghe.compose.retrieval.sequence_model import SequenceModel, sequence_settings
from aghe.compose.retrieval.set_model import CANDIDATES, SetModel, SetSettings
from aghe.compose.retrieval.users import UserTower
from aghe.compose.retrieval.validation import Validation
from aghe.compute.runtime import Runtime
from aghe.recipe.settings import RetrievalSettings

IDF_POWERS = (0.0, 0.25, 0.5, 0.75)
RECENCY_POWERS = (0.5, 1.0, 2.0)
ORDER_EVIDENCE = 2.0  # Standard errors by which favouring the latest baskets must help.
DECAY_ALLOWANCE = 1.35  # A falling rate needs this many times the steps of a steady one.
CAPPED_ALLOWANCE = 2.0  # In its place, where validation was still improving at the last step allowed.


@dataclass(frozen=True)
class Choice:
    """What validation chose.

    Attributes:
        towers: The best that were trained without the validation links.
        set_settings: Of the best set model.
        set_steps: For which that model is to be trained on all the links.
        sequence: The sequence model's run, if it won.
    """

    towers: Towers
    set_settings: SetSettings
    set_steps: int
    sequence: Run | None = None


@dataclass(frozen=True)
class Trainer:
    """
    Attributes:
        features: The items' transformed blocks, each (items, axes).
        relations: The items' peers in the graph.
    """

    features: dict[str, np.ndarray]
    relations: list[Peers]
    settings: RetrievalSettings
    rng: np.random.Generator
    runtime: Runtime

    def choose(self, links: Links, validation: Validation) -> Choice:
        """Train on `links`, and keep what does best on `validation`."""
        set_settings, as_sets = self._race(links, validation)
        as_sets.converge()
        best = validation.tuned(as_sets.best, "idf_power", IDF_POWERS)
        allowance = CAPPED_ALLOWANCE if as_sets.best_step == as_sets.max_steps else DECAY_ALLOWANCE
        choice = Choice(best.towers, set_settings, int(allowance * as_sets.best_step))
        if self.settings.encoder == "set" or not links.has_order:
            return choice

        forced = self.settings.encoder == "sequence"
        recent = validation.tuned(best, "recency_power", RECENCY_POWERS)
        if not forced and not recent.clearly_beats(best, ORDER_EVIDENCE):
            return choice
        in_order = Run(self._sequence(links, best.towers), validation, self.settings.max_steps, self.runtime)
        in_order.converge()
        if forced or in_order.best.ndcg >= recent.ndcg:
            return replace(choice, towers=in_order.best.towers, sequence=in_order)
        return replace(choice, towers=recent.towers)

    def retrain(self, links: Links, choice: Choice) -> Towers:
        """Learn from all the `links` as validation chose.

        A sequence model goes on from its best weights. A set model owes much to its spectral start, so it starts again.
        """
        if choice.sequence:
            towers = choice.sequence.continue_on(links)
        else:
            model = self._set_maker(links)(choice.set_settings)
            towers = decay(model, choice.set_steps, self.runtime)
        return Towers(towers.items, replace(choice.towers.users, network=towers.users.network))

    def train_unvalidated(self, links: Links) -> Towers:
        """With the stated settings or plain defaults, where nothing is to be chosen on validation links."""
        candidate = self._candidates()[0]
        if not len(links.histories.items):
            nothing = torch.zeros(links.histories.item_count, self.settings.dim - 1)
            return Towers.of(nothing, links, UserTower(candidate.temperature))
        steps = self.settings.steps or self.settings.max_steps
        as_sets = self._set_maker(links)(candidate)
        if self.settings.encoder != "sequence" or not links.has_order:
            return decay(as_sets, steps or as_sets.first_check, self.runtime)
        in_order = self._sequence(links, decay(as_sets, as_sets.first_check, self.runtime))
        return decay(in_order, steps or in_order.max_steps, self.runtime)

    def _race(self, links: Links, validation: Validation) -> tuple[SetSettings, Run]:
        """The set model's candidate that does best at its first check."""
        make = self._set_maker(links)
        max_steps = self.settings.max_steps
        runs = (
            (candidate, Run(make(candidate), validation, max_steps, self.runtime)) for candidate in self._candidates()
        )
        return max(runs, key=lambda entry: entry[1].best.ndcg)

    def _candidates(self) -> list[SetSettings]:
        temperature = self.settings.temperature
        if temperature is None:
            return list(CANDIDATES)
        nearest = min(CANDIDATES, key=lambda candidate: abs(np.log(candidate.temperature / temperature)))
        return [replace(nearest, temperature=temperature)]

    def _set_maker(self, links: Links) -> Callable[[SetSettings], SetModel]:
        """The work that all candidates share is done once."""
        start = spectral_vectors(links.pairs, self.settings.dim - 1, links.hardware, self.rng)
        lookalikes = content_peers(self.features, np.arange(len(start)), links.counts)
        relations = self.relations + [Peers.linked(peers.left) for peers in lookalikes.values()]
        smoothing = fit_smoothing(relations, start, links.hardware, self.rng)
        content = self._content(links)
        return lambda candidate: SetModel(links, start, content, smoothing, candidate, self.rng)

    def _sequence(self, links: Links, as_sets: Towers) -> SequenceModel:
        settings = sequence_settings(links, self.settings.temperature)
        return SequenceModel(links, as_sets.items[:, :-1], self._content(links), settings, self.rng)

    def _content(self, links: Links) -> torch.Tensor:
        return links.hardware.floats(joined(self.features, links.histories.item_count))

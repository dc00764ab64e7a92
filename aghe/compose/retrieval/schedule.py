"""The two ways in which a model is trained: at a steady rate while validation improves, or at a falling one."""

import logging

import numpy as np
import torch

from aghe.compose.retrieval.model import Links, Model, Towers
from aghe.compose.retrieval.optimiser import Weights
from aghe.compose.retrieval.validation import Scored, Validation
from aghe.compute.runtime import Runtime

GROWTH = 1.5  # Each check comes after this many times the steps of the one before.
PATIENCE = 2  # Checks in a row that gain less than MIN_GAIN.
MIN_GAIN = 0.005
AVERAGED = 6  # Moments whose weights are averaged for a check. That does much of what a decaying rate would.
FINAL_SHARE = 0.5  # The steps of the decay, for each step up to the best check.

log = logging.getLogger(__name__)


class Run:
    """A model in training, with the best that validation has seen of it."""

    best: Scored
    best_weights: Weights
    best_step: int

    def __init__(self, model: Model, validation: Validation, max_steps: int | None, runtime: Runtime) -> None:
        """Train up to the first check."""
        self.model = model
        self.validation = validation
        self.max_steps = max_steps or model.max_steps
        self.runtime = runtime
        self.steps = 0
        self._keep(*self._train_until(model.first_check))

    def converge(self) -> None:
        """Train until validation stops improving."""
        misses = 0
        while self.steps < self.max_steps and misses < PATIENCE:
            scored, weights = self._train_until(int(GROWTH * self.steps))
            if scored.ndcg > (1 + MIN_GAIN) * self.best.ndcg:
                misses = 0
            elif self.best.clearly_beats(scored, standard_errors=2):
                break  # A fall that noise cannot explain needs no second look.
            else:
                misses += 1
            if scored.ndcg > self.best.ndcg:
                self._keep(scored, weights)

    def continue_on(self, links: Links) -> Towers:
        """Go back to the best weights, and learn from all the `links` at a falling rate."""
        self.model.optimiser.weights = self.best_weights
        self.model.extend_to(links)
        return decay(self.model, int(FINAL_SHARE * self.best_step), self.runtime)

    def _keep(self, scored: Scored, weights: Weights) -> None:
        self.best = scored
        self.best_weights = weights
        self.best_step = self.steps

    def _train_until(self, last: int) -> tuple[Scored, Weights]:
        if last > 0.85 * self.max_steps:
            last = self.max_steps
        moments = set(np.linspace(last, max(self.steps + 1, 0.75 * last), AVERAGED).astype(int))
        weights = self.model.optimiser.weights
        means = {name: torch.zeros_like(values) for name, values in weights.items()}
        with self.runtime.progress(f"Retrieval, to step {last:,}", last - self.steps, "steps", after=5) as bar:
            while self.steps < last:
                self.model.step(rate_scale=1)
                self.steps += 1
                bar.update()
                if self.steps in moments:
                    for name, mean in means.items():
                        mean.add_(weights[name], alpha=1 / len(moments))
        scored = self.validation.score(self.model.towers(means))
        log.debug("%s, step %d: validation NDCG %.4f", self.model, self.steps, scored.ndcg)
        return scored, means


def decay(model: Model, steps: int, runtime: Runtime) -> Towers:
    """Train for these steps, with a rate that falls to zero over their second half."""
    with runtime.progress("Retrieval, last stage", steps, "steps", after=5) as bar:
        for step in range(steps):
            model.step(rate_scale=min(1, 2 * (1 - step / steps)))
            bar.update()
    return model.towers(model.optimiser.weights)

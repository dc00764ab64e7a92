"""Fitting a ranker, so that among each user's candidates a softmax favours those that were taken next."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax

from aghe.recommend.examples import ABSENT, Examples
from aghe.recommend.ranker import CLIP, Ranker, prior_ranker

LINEAR_LISTS = 2500
PENALTY = 100.0  # On the standardised weights' distance from the prior. It matters only where there are few lists.
CAUTIOUS_PENALTY = 0.3  # The same, for each list.
NETWORK_LISTS = 800  # With fewer, there is no network.
HIDDEN = (64, 32)
LISTS_A_STEP = 32
PASSES = 8
MAX_STEPS = 2000
RATE = 4e-3
DECAY = 600.0  # Weight decay times steps: the fewer the examples, the more of it.
POINTWISE = 0.1


def fit_ranker(examples: Examples, prior: Mapping[str, float], seed: int, cautious: bool = False) -> Ranker:
    """The ranker that suits the `examples`.

    Args:
        examples: Lists of candidates, and which were taken.
        prior: The weights to expect, from which a few examples move them only a little. Other features have 0.
        seed: Samples the lists and starts the network.
        cautious: For lists that tell less than their number suggests, as when all are about the same few items.
    """
    if not len(examples):
        return prior_ranker(prior)
    sample = examples.sample(LINEAR_LISTS, seed)
    expected = np.array([prior.get(name, 0) for name in examples.names], np.float32)
    ranker = _fit_weights(sample, expected, max(PENALTY, CAUTIOUS_PENALTY * len(sample) * cautious))
    ranker = _calibrated(ranker, sample)
    if len(examples) >= NETWORK_LISTS and not cautious:
        ranker = _calibrated(_fit_network(ranker, examples, seed), sample)
    return ranker.shifted(np.log(examples.hit_share))


def _fit_weights(examples: Examples, prior: np.ndarray, penalty: float) -> Ranker:
    """Newton's method, which needs no tuning and few steps for so few weights."""
    features = examples.features.astype(np.float32)
    known = features[examples.present]
    mean = known.mean(axis=0, dtype=np.float64).astype(np.float32)
    spread = (known - mean).std(axis=0)
    # A feature that never varied must not be blown up when it does.
    spread = np.where(spread > 1e-3, spread, 1).astype(np.float32)
    features -= mean
    features /= spread
    flat = features.reshape(-1, len(mean))
    targets = examples.targets()
    sizes = targets.sum(axis=1, keepdims=True)
    padding = np.where(examples.present, 0, ABSENT).astype(np.float32)
    start = prior * spread

    def loss_and_chances(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax((flat @ weights).reshape(padding.shape) + padding, axis=1)
        loss = penalty * np.square(weights - start).sum() / 2 - (targets * logs).sum(dtype=np.float64)
        return float(loss), np.exp(logs)

    weights = start
    loss, chances = loss_and_chances(weights)
    for _ in range(20):
        gradient = (sizes * chances - targets).ravel() @ flat + penalty * (weights - start)
        weighted = flat * np.sqrt(sizes * chances).reshape(-1, 1)
        means = (chances[:, None] @ features)[:, 0] * np.sqrt(sizes)
        hessian = weighted.T @ weighted - means.T @ means + penalty * np.eye(len(mean))
        step = np.linalg.solve(hessian, gradient).astype(np.float32)
        before = loss
        for _ in range(8):
            loss, chances = loss_and_chances(weights - step)
            if loss <= before:
                break
            step /= 2
        weights = weights - step
        if before - loss < 1e-4 * loss:
            break
    return Ranker(examples.names, mean, spread, weights / spread)


def _fit_network(linear: Ranker, examples: Examples, seed: int) -> Ranker:
    """The network starts at 0 and the weights at their fit, and both are then trained together."""
    import torch
    from torch.nn import functional

    rng = np.random.default_rng(seed)
    widths = (len(linear.names), *HIDDEN, 1)
    layers = [rng.normal(0, inputs**-0.5, (outputs, inputs + 1)) for inputs, outputs in pairwise(widths)]
    layers[-1][:] = 0
    matrices = [torch.tensor(layer, dtype=torch.float32, requires_grad=True) for layer in layers]
    weights = torch.tensor(linear.weights * linear.spread, requires_grad=True)
    steps = min(MAX_STEPS, PASSES * len(examples) // LISTS_A_STEP)
    optimiser = torch.optim.AdamW(matrices, RATE, weight_decay=DECAY / steps)
    optimiser.add_param_group({"params": [weights], "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 1 - step / steps)
    features, present, hits, targets = map(
        torch.from_numpy, (examples.features, examples.present, examples.hits, examples.targets())
    )
    mean, spread = torch.from_numpy(linear.mean), torch.from_numpy(linear.spread)

    order = np.concatenate([rng.permutation(len(examples)) for _ in range(PASSES)])
    for batch in order[: steps * LISTS_A_STEP].reshape(steps, -1):
        inputs = (features[batch].float() - mean) / spread
        hidden = inputs.clip(-CLIP, CLIP)
        for depth, matrix in enumerate(matrices):
            hidden = functional.linear(hidden.relu() if depth else hidden, matrix[:, :-1], matrix[:, -1])
        scores = (inputs @ weights + hidden[..., 0] + linear.intercept).masked_fill(~present[batch], ABSENT)
        listwise = -(scores.log_softmax(dim=1) * targets[batch]).sum()
        # A softmax leaves each user's level free. This ties it down, so that scores can be read as chances.
        pointwise = functional.binary_cross_entropy_with_logits(scores, hits[batch].float(), reduction="sum")
        optimiser.zero_grad()
        (listwise + POINTWISE * pointwise).backward()
        optimiser.step()
        schedule.step()
    fitted = [matrix.detach().numpy() for matrix in matrices]
    return replace(linear, weights=weights.detach().numpy() / linear.spread, layers=fitted)


def _calibrated(ranker: Ranker, examples: Examples) -> Ranker:
    """With the intercept at which the chances add up to the number of hits."""
    scores = examples.scores(ranker)[examples.present]
    low, high = -40.0, 40.0
    for _ in range(16):
        middle = (low + high) / 2
        if expit(scores + middle).sum() > examples.hits.sum():
            high = middle
        else:
            low = middle
    return ranker.shifted(low)

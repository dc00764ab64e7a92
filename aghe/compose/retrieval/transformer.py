"""A small causal transformer over baskets. One definition serves torch for training and numpy for serving."""

from collections.abc import Mapping
from typing import Any

import numpy as np

WINDOW = 100  # The latest baskets that it reads.
HEAD_SLOPES = (1.5, 0.5)  # A head's attention starts as (1 + gap) ** -slope.
EXPANSION = 2
MATRICES = ("query", "key", "value", "merge", "expand", "contract")  # Those of each layer.
MASKED_LOGIT = -1e4  # A logit that softmax turns into zero, and that 16 bits can hold.

Array = Any  # Of numpy or of torch.


class Operations:
    """The steps that numpy and torch spell differently. These are numpy's."""

    def constant(self, values: np.ndarray) -> Array:
        return values

    def standardise(self, values: Array) -> Array:
        centred = values - values.mean(axis=-1, keepdims=True)
        variances = np.einsum("...i,...i->...", centred, centred) / values.shape[-1]
        return centred / np.sqrt(variances + 1e-5)[..., None]

    def softmax(self, logits: Array) -> Array:
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def linear(self, values: Array, matrix: Array) -> Array:
        return (values.reshape(-1, values.shape[-1]) @ matrix).reshape(*values.shape[:-1], -1)

    def relu(self, values: Array) -> Array:
        return np.maximum(values, 0)

    def dropout(self, values: Array) -> Array:
        return values

    def by_gap(self, biases: Array, gaps: np.ndarray) -> Array:
        return biases[:, gaps]


def initial_weights(width: int, layers: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """`width` is a multiple of the number of heads."""
    shapes = dict.fromkeys(MATRICES, (width, width))
    shapes |= {"expand": (width, EXPANSION * width), "contract": (EXPANSION * width, width)}
    weights = {"output": np.eye(width)}
    for layer in range(layers):
        weights[f"{layer}.gaps"] = -np.outer(HEAD_SLOPES, np.log1p(np.arange(WINDOW)))
        for name, shape in shapes.items():
            weights[f"{layer}.{name}"] = rng.normal(scale=(3 * shape[0]) ** -0.5, size=shape)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def encode(
    weights: Mapping[str, Array], baskets: Array, strengths: np.ndarray, ops: Operations, last_only: bool = False
) -> Array:
    """What each basket, with those before it, says about the next.

    Args:
        weights: As from `initial_weights`.
        baskets: (histories, length, width) The mean of each basket's item factors, oldest first.
        strengths: (histories, length) The mean weight of each basket's links. Light ones get less attention.
        ops: For the library that `weights` and `baskets` belong to.
        last_only: Spare the work for all but the latest basket.

    Returns:
        (histories, length or 1, width), not normalised.
    """
    layers = sum(name.endswith(".gaps") for name in weights)
    positions = np.arange(baskets.shape[1])
    gaps = positions[:, None] - positions
    emphasis = ops.constant(np.log(strengths)[:, None, None, :])

    hidden = ops.dropout(ops.standardise(baskets))
    for layer in range(layers):
        asking = slice(-1, None) if last_only and layer == layers - 1 else slice(None)
        future = ops.constant(np.where(gaps[asking] < 0, MASKED_LOGIT, 0).astype(np.float32))
        bias = ops.by_gap(weights[f"{layer}.gaps"], np.maximum(gaps[asking], 0)) + future

        standard = ops.standardise(hidden)
        queries = _split_heads(ops.linear(standard[:, asking], weights[f"{layer}.query"]))
        keys = _split_heads(ops.linear(standard, weights[f"{layer}.key"]))
        values = _split_heads(ops.linear(standard, weights[f"{layer}.value"]))
        attention = ops.softmax((queries * keys.shape[-1] ** -0.5) @ keys.swapaxes(2, 3) + bias + emphasis)
        hidden = hidden[:, asking]
        attended = (attention @ values).swapaxes(1, 2).reshape(hidden.shape)
        hidden = hidden + ops.dropout(ops.linear(attended, weights[f"{layer}.merge"]))

        expanded = ops.relu(ops.linear(ops.standardise(hidden), weights[f"{layer}.expand"]))
        hidden = hidden + ops.dropout(ops.linear(expanded, weights[f"{layer}.contract"]))
    return ops.linear(hidden, weights["output"])


def _split_heads(values: Array) -> Array:
    """(histories, length, width) -> (histories, heads, length, width / heads)"""
    return values.reshape(*values.shape[:2], len(HEAD_SLOPES), -1).swapaxes(1, 2)

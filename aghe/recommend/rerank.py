"""A second look at each user's best candidates.

The blend's softmax is fitted mostly by the long tail. This corrects its order at the top, where lists are judged.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

CANDIDATES = 100
MIN_HITS = 300  # With fewer held-out links among the candidates there is no second look.
HITS_FOR_HIDDEN, USERS_FOR_HIDDEN, HIDDEN = 5000, 1000, 16
STEPS = 300

Network = dict[str, Any]  # Nested lists, so that it is stored as JSON.


def describe(logits: np.ndarray, history_sizes: np.ndarray, signals: Sequence[np.ndarray]) -> np.ndarray:
    """Users by candidates by features. The blend's own score comes first."""
    sizes = np.broadcast_to(np.log1p(history_sizes, dtype=np.float32)[:, None], logits.shape)
    return np.stack([logits - logits.mean(axis=1, keepdims=True), sizes, *signals], axis=-1)


def rescore(network: Any, features: Any) -> Any:
    """Takes numpy arrays or torch tensors."""
    inputs = (features - network["mean"]) / network["spread"]
    return (
        features[..., 0]
        + inputs @ network["direct"]
        + (inputs @ network["into"] + network["bias"]).clip(0) @ network["out"]
    )


def fit_network(features: np.ndarray, hits: np.ndarray, answer_counts: np.ndarray, seed: int) -> Network | None:
    if hits.sum() < MIN_HITS:
        return None
    import torch

    hidden = HIDDEN if hits.sum() >= HITS_FOR_HIDDEN and len(hits) >= USERS_FOR_HIDDEN else 1
    rng, width = np.random.default_rng(seed), features.shape[-1]
    start = {
        "direct": np.zeros(width),
        "into": rng.normal(0, 0.5 * width**-0.5, (width, hidden)),
        "bias": np.zeros(hidden),
        "out": np.zeros(hidden),
    }
    network = {
        name: torch.tensor(values, dtype=torch.float32, requires_grad=hidden > 1 or name == "direct")
        for name, values in start.items()
    }
    optimiser = torch.optim.Adam(network.values(), 5e-3)
    inputs, wanted = (
        torch.from_numpy(features),
        torch.tensor(hits / np.sqrt(answer_counts)[:, None], dtype=torch.float32),
    )
    network |= {"mean": inputs.mean((0, 1)), "spread": inputs.std((0, 1)) + 1e-2}
    # Small data is passed over fewer times, or the network would learn it by heart.
    for _ in range(min(STEPS, len(hits) // 4)):
        batch = rng.integers(len(hits), size=128)
        optimiser.zero_grad()
        (-(rescore(network, inputs[batch]).log_softmax(dim=1) * wanted[batch]).sum(dim=1)).mean().backward()
        optimiser.step()
    return {name: values.tolist() for name, values in network.items()}

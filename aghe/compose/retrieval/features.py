"""Feature blocks brought to one scale, and the ridge regression that reads them."""

import numpy as np

from aghe.compose.retrieval.inputs import Blocks
from aghe.compute.linalg import centre_and_scale, rbf, sample_rows
from aghe.io.state import State

MAX_AXES = 256
SPECTRUM_POWER = 0.3  # Singular values are raised to it, so that fine distinctions are not drowned by broad ones.
NARROW = 16  # A block this narrow, such as a year or a price, is widened by a kernel: its effect is seldom linear.
LANDMARKS = 15
PENALTIES = np.logspace(-3, 3, 19)  # In units of the features' mean eigenvalue.


def section(state: State, name: str) -> State:
    """The part of a state that `named` put under this name."""
    return {key.removeprefix(f"{name}."): value for key, value in state.items() if key.startswith(f"{name}.")}


def named(name: str, state: State) -> State:
    return {f"{name}.{key}": value for key, value in state.items()}


def fit_features(blocks: Blocks, seed: int) -> State:
    """Each block's mean and rescaled principal axes. A block whose rows are all alike is left out."""
    state: State = {"names": []}
    for name, block in sorted(blocks.items()):
        present = np.flatnonzero(block.present)
        sample = block.values[present[sample_rows(len(present), seed)]]
        scale = centre_and_scale(sample)[1]
        if not scale:
            continue
        if sample.shape[1] <= NARROW:
            landmarks = np.unique(sample[sample_rows(len(sample), seed, LANDMARKS)], axis=0)
            state |= {f"{name}.scale": scale, f"{name}.landmarks": landmarks}
            sample = _widened(state, name, sample)
        mean = sample.mean(axis=0)
        centred = sample - mean
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(sample))
        kept = np.flatnonzero(variances > 1e-5 * variances[-1])[-MAX_AXES:]
        flattened = variances[kept] ** SPECTRUM_POWER
        axes = axes[:, kept] * np.sqrt(flattened / flattened.sum() / variances[kept])
        state["names"].append(name)
        state |= {f"{name}.mean": mean, f"{name}.axes": axes.astype(np.float32)}
    return state


def transform_features(state: State, blocks: Blocks, rows: int) -> dict[str, np.ndarray]:
    """The fitted blocks, each (rows, axes) with rows of length about 1. What is missing is zero."""
    features = {}
    for name in state["names"]:
        axes = state[f"{name}.axes"]
        if name in blocks and blocks[name].present.any():
            values = _widened(state, name, blocks[name].values)
            features[name] = (values @ axes - state[f"{name}.mean"] @ axes).astype(np.float32, copy=False)
            features[name][~blocks[name].present] = 0
        else:
            features[name] = np.zeros((rows, axes.shape[1]), np.float32)
    return features


def _widened(state: State, name: str, values: np.ndarray) -> np.ndarray:
    if f"{name}.landmarks" not in state:
        return values
    scale = np.float32(state[f"{name}.scale"])
    landmarks = state[f"{name}.landmarks"]
    values = scale * (values - landmarks[0])
    return np.hstack([values, rbf(values, scale * (landmarks - landmarks[0]), gamma=2.0)])


def joined(features: dict[str, np.ndarray], rows: int) -> np.ndarray:
    """(rows, all axes) The blocks side by side."""
    return np.hstack([np.zeros((rows, 0), np.float32), *features.values()])


def ridge(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix (axes, outputs) and intercept that best map `features` (rows, axes) to `targets` (rows, outputs).

    The penalty is the one with the least leave-one-out error, so features that predict nothing get almost no weight.
    """
    centre = features.sum(axis=0) / max(1, len(features))
    mean = targets.sum(axis=0) / max(1, len(targets))
    features = features - centre
    targets = targets - mean
    if np.abs(features).max(initial=0) < 1e-4:
        return np.zeros((features.shape[1], targets.shape[1]), np.float32), mean
    spectrum, axes = np.linalg.eigh((features.T @ features).astype(np.float64))
    spectrum = np.maximum(spectrum, 0)
    products = axes.T @ (features.T @ targets)
    explained = (products**2).sum(axis=1)
    total = np.square(targets).sum(dtype=np.float64)

    def generalised_cross_validation(penalty: float) -> float:
        error = total - (explained * (spectrum + 2 * penalty) / (spectrum + penalty) ** 2).sum()
        freedom = len(features) - 1 - (spectrum / (spectrum + penalty)).sum()
        return error / freedom**2 if freedom >= 1 else np.inf

    penalty = min(PENALTIES[::-1] * spectrum.mean(), key=generalised_cross_validation)
    matrix = (axes @ (products / (spectrum + penalty)[:, None])).astype(np.float32)
    return matrix, mean - centre @ matrix

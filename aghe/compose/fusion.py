"""Joining pieces into one matrix: each centred and scaled to its share of the variance, and perhaps reduced.

The fitted state has "pieces" (the name, width and scale of each), "mean.<name>" for each piece, and where the
result is reduced, "axes": (the pieces' total width, dim).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from aghe.compute.linalg import principal_axes, sample_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.scaling import Scaler
from aghe.io.state import State

ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Piece:
    """A named `matrix`, (nodes, any width). `share` is its part of the joined variance, relative to other pieces'."""

    name: str
    matrix: MaskedMatrix
    share: float = 1.0


# Called once to fit and once to transform, so that only one piece need be in memory at a time.
Pieces = Callable[[], Iterable[Piece]]


def fit_fusion(pieces: Pieces, dim: int | None, seed: int, scaled: bool = True, flatten: float = 0) -> State:
    """Fit the state that `fuse` takes.

    Args:
        pieces: Makes the pieces, all with the same rows.
        dim: The number of principal axes to keep. None keeps the pieces side by side.
        seed: Samples the rows where they are many.
        scaled: Whether pieces are scaled to their shares, and the result to a total variance of 1, or only centred.
        flatten: Each axis is divided by this power of its variance, so that the first few do not decide every distance.
    """
    state: State = {"pieces": []}
    samples = []
    for piece in pieces():
        fitted = Scaler.fit(piece.matrix, seed)
        scaler = Scaler(fitted.mean, fitted.scale * piece.share**0.5 if scaled else 1.0)
        state["pieces"].append({"name": piece.name, "width": len(scaler.mean), "scale": scaler.scale})
        state[f"mean.{piece.name}"] = scaler.mean
        samples.append(scaler.transform(piece.matrix, sample_rows(len(piece.matrix.values), seed)))
    if not samples:
        return state

    if dim is None:
        variance = sum(float(np.square(sample).sum(dtype=np.float64)) for sample in samples) / len(samples[0])
    else:
        state["axes"], variance = _fit_axes(np.hstack(samples), dim, flatten, seed)
    if scaled and variance:
        for entry in state["pieces"]:
            entry["scale"] /= variance**0.5
    return state


def _fit_axes(sample: np.ndarray, dim: int, flatten: float, seed: int) -> tuple[np.ndarray, float]:
    """The flattened principal axes, (columns, dim), and the sample's total variance along them."""
    axes = principal_axes(sample, dim, seed)
    variances = np.square(sample @ axes).mean(axis=0, dtype=np.float64)
    largest = variances.max(initial=0) or 1
    factors = (variances / largest + 1e-4) ** -flatten
    flattened = (axes * factors).astype(np.float32)
    # A type with little content still gets the width that was asked for.
    padded = np.pad(flattened, [(0, 0), (0, dim - axes.shape[1])])
    return padded, float(variances @ factors**2)


def fuse(state: State, pieces: Pieces, rows: int) -> MaskedMatrix:
    """The joined matrix, (rows, width). A row is present if it is in any piece, and stands at the mean of the others.

    Args:
        state: From `fit_fusion`.
        pieces: Makes the pieces. One that the state does not know is passed over.
        rows: The number of rows of each piece.
    """
    scalers = {}
    columns = {}
    total_width = 0
    for entry in state["pieces"]:
        name = entry["name"]
        scalers[name] = Scaler(state[f"mean.{name}"], entry["scale"])
        columns[name] = slice(total_width, total_width + entry["width"])
        total_width += entry["width"]

    axes = state.get("axes")
    values = np.zeros((rows, total_width if axes is None else axes.shape[1]), np.float32)
    present = np.zeros(rows, bool)
    for piece in pieces():
        if piece.name not in scalers:
            continue
        present |= piece.matrix.present
        for first in range(0, rows, ROWS_AT_ONCE):
            span = slice(first, first + ROWS_AT_ONCE)
            scaled = scalers[piece.name].transform(piece.matrix, span)
            if axes is None:
                values[span, columns[piece.name]] = scaled
            else:
                values[span] += scaled @ axes[columns[piece.name]]
    return MaskedMatrix(values, present)

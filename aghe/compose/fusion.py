"""Joining pieces into one matrix: each centred and scaled to its share of the variance, and perhaps reduced."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from aghe.compute.linalg import centre_and_scale, principal_axes, sample_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.io.state import State

ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Piece:
    name: str
    block: MaskedMatrix
    share: float = 1.0


# Called once to fit and once to transform, so that only one piece need be in memory at a time.
Pieces = Callable[[], Iterable[Piece]]


def fit_fusion(pieces: Pieces, dim: int | None, seed: int, scaled: bool = True, flatten: float = 0) -> State:
    """If `scaled`, the result has a total variance of 1. A missing row stands at its piece's mean.

    `flatten` divides each axis by that power of its variance, so that the first few do not decide every distance.
    """
    state: State = {"pieces": []}
    samples = []
    for piece in pieces():
        values, present = piece.block.values, piece.block.present
        known = np.flatnonzero(present)
        mean, scale = centre_and_scale(values[known[sample_rows(len(known), seed)]])
        state["pieces"].append(
            {"name": piece.name, "width": len(mean), "scale": scale * piece.share**0.5 if scaled else 1.0}
        )
        state[f"mean.{piece.name}"] = mean
        rows = sample_rows(len(present), seed)
        samples.append((values[rows] - mean) * (present[rows, None] * np.float32(state["pieces"][-1]["scale"])))
    if not samples:
        return state
    variance = sum(float(np.square(sample).sum(dtype=np.float64)) for sample in samples) / len(samples[0])
    if dim is not None:
        joined = np.hstack(samples)
        axes = principal_axes(joined, dim, seed)
        spreads = np.square(joined @ axes).mean(axis=0, dtype=np.float64)
        factors = (spreads / (spreads.max(initial=0) or 1) + 1e-4) ** -flatten
        axes, variance = (axes * factors).astype(np.float32), float(spreads @ factors**2)
        # A type with little content still gets the width that was asked for.
        state["axes"] = np.pad(axes, [(0, 0), (0, dim - axes.shape[1])])
    for entry in state["pieces"]:
        entry["scale"] /= variance**0.5 if scaled and variance else 1
    return state


def fuse(state: State, pieces: Pieces, rows: int) -> MaskedMatrix:
    axes = state.get("axes")
    starts = np.cumsum([0, *(entry["width"] for entry in state["pieces"])])
    result = np.zeros((rows, starts[-1] if axes is None else axes.shape[1]), np.float32)
    present = np.zeros(rows, bool)
    places = {entry["name"]: (entry, start) for entry, start in zip(state["pieces"], starts, strict=False)}
    for piece in (piece for piece in pieces() if piece.name in places):
        entry, start = places[piece.name]
        columns = slice(start, start + entry["width"])
        present |= piece.block.present
        for first in range(0, rows, ROWS_AT_ONCE):
            span = slice(first, first + ROWS_AT_ONCE)
            scaled = piece.block.values[span] - state[f"mean.{piece.name}"]
            scaled *= piece.block.present[span, None] * np.float32(entry["scale"])
            if axes is None:
                result[span, columns] = scaled
            else:
                result[span] += scaled @ axes[columns]
    return MaskedMatrix(result, present)

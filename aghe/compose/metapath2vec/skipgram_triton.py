"""Skip-gram's tiles on a GPU: each is a few small matrix products, in Triton.

A tile takes one gradient step where the numba kernel takes one for each position, and the shrinking window and
the choice of negatives enter as their expected weights.
"""

import os
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from aghe.compose.metapath2vec.skipgram import SkipGram
from aghe.compose.metapath2vec.tiles import MAX_LENGTH, MAX_SHARING, POOL, draw_pools
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.recipe.settings import MetapathSettings

LENGTH = 64  # Of a tile. A longer walk is cut into equal parts.
MAX_DIM = 128  # Wider tiles outgrow many GPUs' shared memory.


class _DeviceModel(NamedTuple):
    matrix: torch.Tensor
    mobility: torch.Tensor
    sharing: torch.Tensor


class TritonSkipGram(SkipGram):
    """As `SkipGram`, training a copy on the runtime's device. Its results vary a little from run to run."""

    def __init__(
        self, counts: np.ndarray, type_starts: np.ndarray, settings: MetapathSettings, seed: int, runtime: Runtime
    ) -> None:
        self._device = runtime.torch_device()
        if self._device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise AgheError('metapath.kernel = "triton" needs a CUDA GPU.')
        if settings.dim > MAX_DIM:
            raise AgheError(f'metapath.kernel = "triton" takes a metapath.dim of up to {MAX_DIM}.')
        super().__init__(counts, type_starts, settings, seed)
        self._batch = int(np.clip(np.count_nonzero(counts) // LENGTH, 8, 4096))
        self._on_device: _DeviceModel | None = None

    def finish(self) -> None:
        if self._on_device:
            torch.from_numpy(self._matrix).copy_(self._on_device.matrix)

    def _train(self, walks: np.ndarray, rates: np.ndarray, seed: int) -> None:
        self._on_device = self._on_device or self._copy_to_device()
        pieces = _cut_to_tiles(walks)
        nodes = self._to_device(pieces)
        pools = self._to_device(draw_pools(pieces, self._noise, seed))
        tile_rates = self._to_device(rates.repeat(len(pieces) // len(walks)))
        # A place past a walk's end has a negative row.
        rows = torch.cat([2 * nodes, 2 * nodes + 1, 2 * pools + 1], dim=1).long()

        done = 0
        while done < len(rows):
            batch = slice(done, done + self._batch)
            try:
                _step(self._on_device, rows[batch], tile_rates[batch], self._settings)
                done = batch.stop
            except torch.OutOfMemoryError:
                if self._batch == 1:
                    raise AgheError('The GPU has too little free memory. Set metapath.kernel = "numba".') from None
                self._batch //= 2

    def _copy_to_device(self) -> _DeviceModel:
        try:
            return _DeviceModel(*map(self._to_device, (self._matrix, self.mobility, self._sharing)))
        except torch.OutOfMemoryError:
            raise AgheError('The vectors outgrow the GPU. Lower metapath.dim, or set kernel = "numba".') from None

    def _to_device(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)


def _cut_to_tiles(walks: np.ndarray) -> np.ndarray:
    """Each walk in equal parts, one after another, filled up with -1: (walks * parts, LENGTH)."""
    parts = np.array_split(walks, -(-walks.shape[1] // LENGTH), axis=1)
    pieces = np.full((len(walks), len(parts), LENGTH), -1, np.int32)
    for number, part in enumerate(parts):
        pieces[:, number, : part.shape[1]] = part
    return pieces.reshape(-1, LENGTH)


def _step(model: _DeviceModel, rows: torch.Tensor, rates: torch.Tensor, settings: MetapathSettings) -> None:
    """Add a batch of tiles' differences to the matrix, damped and bounded as on the CPU."""
    matrix, mobility, sharing = model
    changes = differences(matrix, rows, rates, settings)
    is_used = (rows >= 0).flatten().int()
    rows = rows.flatten().clamp(min=0)

    tiles_with_row = sharing.index_add_(0, rows, is_used)[rows]
    sharing[rows] = 0
    damping = (MAX_SHARING / tiles_with_row).clamp(max=1)
    changes *= (damping * mobility[rows >> 1])[:, None]
    matrix.index_add_(0, rows, changes)
    matrix[rows] = matrix[rows].renorm_(2, 0, MAX_LENGTH)


def differences(
    matrix: torch.Tensor, rows: torch.Tensor, rates: torch.Tensor, settings: MetapathSettings
) -> torch.Tensor:
    """A gradient step for each of `rows`, flattened: (tiles * (2 * LENGTH + POOL), dim).

    Args:
        matrix: Skip-gram's, (2 * nodes, dim).
        rows: Each tile's centres, contexts and negatives side by side, (tiles, 2 * LENGTH + POOL).
        rates: Each tile's learning rate.
    """
    dim = matrix.shape[1]
    changes = matrix.new_empty(rows.numel(), dim)
    sizes = (dim, triton.next_power_of_2(dim), LENGTH, POOL)
    tile[(len(rows),)](matrix, rows, rates, changes, settings.window, settings.negatives, *sizes, num_warps=8)
    return changes


@triton.jit
def tile(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own.
    matrix,
    rows,
    rates,
    changes,
    window: tl.constexpr,
    negatives: tl.constexpr,
    dim: tl.constexpr,
    width: tl.constexpr,
    length: tl.constexpr,
    pool: tl.constexpr,
):
    rate = tl.load(rates + tl.program_id(0))
    first = tl.program_id(0).to(tl.int64) * (2 * length + pool)
    places = tl.arange(0, length)
    columns = tl.arange(0, width)[None, :]
    inside = columns < dim

    centre_at = first + places
    context_at = first + length + places
    noise_at = first + 2 * length + tl.arange(0, pool)
    own = tl.load(rows + centre_at)
    others = tl.load(rows + context_at)
    noisy = tl.load(rows + noise_at)
    real = own >= 0
    # Rows are short and the rate is applied last, so float16 holds the factors, in half the shared memory.
    centres = tl.load(matrix + own[:, None] * dim + columns, real[:, None] & inside, 0.0).to(tl.float16)
    contexts = tl.load(matrix + others[:, None] * dim + columns, real[:, None] & inside, 0.0).to(tl.float16)
    noise = tl.load(matrix + noisy[:, None] * dim + columns, (noisy >= 0)[:, None] & inside, 0.0).to(tl.float16)

    gaps = tl.abs(places[:, None] - places[None, :])
    near = (gaps > 0) & (gaps <= window) & real[:, None] & real[None, :]
    weights = tl.where(near, (window + 1 - gaps) / window, 0.0)
    against = (tl.sum(weights, 1) * negatives / pool)[:, None]
    pulls = (weights * tl.sigmoid(-tl.dot(centres, tl.trans(contexts)))).to(tl.float16)
    pushes = (-against * tl.sigmoid(tl.dot(centres, tl.trans(noise)))).to(tl.float16)

    moves = tl.dot(pulls, contexts) + tl.dot(pushes, noise)
    tl.store(changes + centre_at[:, None] * dim + columns, rate * moves, inside)
    tl.store(changes + context_at[:, None] * dim + columns, rate * tl.dot(tl.trans(pulls), centres), inside)
    tl.store(changes + noise_at[:, None] * dim + columns, rate * tl.dot(tl.trans(pushes), centres), inside)

"""Skip-gram's tiles on a GPU: each is a few small matrix products, in Triton.

A tile takes one gradient step where the numba kernel takes one for each position, and the shrinking window and
the choice of negatives enter as their expected weights.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from aghe.compose.metapath2vec.skipgram import MAX_LENGTH, POOL, SHARED, SkipGram, draw_pools
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.recipe.settings import MetapathSettings

LENGTH = 64  # Of a tile. A longer walk is cut into equal parts.
MAX_DIM = 128  # Wider tiles outgrow many GPUs' shared memory.


class TritonSkipGram(SkipGram):
    def __init__(
        self, counts: np.ndarray, type_starts: np.ndarray, settings: MetapathSettings, seed: int, runtime: Runtime
    ) -> None:
        self._device = runtime.torch_device()
        if self._device.type != "cuda" and not triton.knobs.runtime.interpret:
            raise AgheError('metapath.kernel = "triton" needs a CUDA GPU.')
        if settings.dim > MAX_DIM:
            raise AgheError(f'metapath.kernel = "triton" takes a metapath.dim of up to {MAX_DIM}.')
        super().__init__(counts, type_starts, settings, seed)
        self._batch = int(np.clip(np.count_nonzero(counts) // LENGTH, 8, 4096))
        self._placed: list[torch.Tensor] = []

    def finish(self) -> None:
        if self._placed:
            torch.from_numpy(self._matrix).copy_(self._placed[0])

    def _train(self, walks: np.ndarray, rates: np.ndarray, seed: int) -> None:
        parts = -(-walks.shape[1] // LENGTH)
        pieces = np.full((parts, len(walks), LENGTH), -1, np.int32)
        for piece, part in zip(pieces, np.array_split(walks, parts, axis=1), strict=True):
            piece[:, : part.shape[1]] = part
        pieces = pieces.transpose(1, 0, 2).reshape(-1, LENGTH)
        try:
            self._placed = self._placed or [
                torch.from_numpy(values).to(self._device) for values in (self._matrix, self.mobility, self._sharing)
            ]
        except torch.OutOfMemoryError:
            raise AgheError('The vectors outgrow the GPU. Lower metapath.dim, or set kernel = "numba".') from None
        nodes, pools, steps = (
            torch.from_numpy(values).to(self._device)
            for values in (pieces, draw_pools(pieces, self._noise, seed), rates.repeat(parts))
        )
        # A place past a walk's end has a negative row.
        rows, done = torch.cat([2 * nodes, 2 * nodes + 1, 2 * pools + 1], dim=1).long(), 0
        while done < len(rows):
            try:
                self._step(rows[done : done + self._batch], steps[done : done + self._batch])
                done += self._batch
            except torch.OutOfMemoryError:
                if self._batch == 1:
                    raise AgheError('The GPU has too little free memory. Set metapath.kernel = "numba".') from None
                self._batch //= 2

    def _step(self, rows: torch.Tensor, rates: torch.Tensor) -> None:
        matrix, mobility, sharing = self._placed
        changes, used = differences(matrix, rows, rates, self._settings), (rows >= 0).flatten().int()
        rows = rows.flatten().clamp(min=0)
        counts = sharing.index_add_(0, rows, used)[rows]
        sharing[rows] = 0
        changes *= ((SHARED / counts).clamp(max=1) * mobility[rows >> 1])[:, None]
        matrix[rows] = matrix.index_add_(0, rows, changes)[rows].renorm_(2, 0, MAX_LENGTH)


def differences(
    matrix: torch.Tensor, rows: torch.Tensor, rates: torch.Tensor, settings: MetapathSettings
) -> torch.Tensor:
    """A step for each of `rows`, which has a tile's centres, contexts and negatives side by side."""
    changes, dim = matrix.new_empty(rows.numel(), matrix.shape[1]), matrix.shape[1]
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
    first = tl.program_id(0).to(tl.int64) * (2 * length + pool)
    places, columns, rate = tl.arange(0, length), tl.arange(0, width)[None, :], tl.load(rates + tl.program_id(0))
    centre_at, context_at, noise_at = first + places, first + length + places, first + 2 * length + tl.arange(0, pool)
    own, others, noisy = tl.load(rows + centre_at), tl.load(rows + context_at), tl.load(rows + noise_at)
    real, inside = own >= 0, columns < dim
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

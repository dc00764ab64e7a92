"""Skip-gram with negative sampling (Mikolov et al. 2013) that gives the same bytes on any number of threads.

Each walk of a batch trains a private copy of the rows it touches, its tile. The differences are then added
to the shared matrix in the order of the walks.
"""

import numba
import numpy as np

from aghe.compose.metapath2vec.random import alias_tables
from aghe.compose.metapath2vec.simd import LANES
from aghe.compose.metapath2vec.skipgram_numba import DRAWS, training_kernel
from aghe.compose.metapath2vec.tiles import POOL
from aghe.recipe.settings import MetapathSettings

NOISE_POWER = 0.75
LOWEST_RATE = 1e-3  # As a share of the first.
ROWS_AT_ONCE = 4096


class SkipGram:
    """A model that is ready to train.

    Args:
        counts: How often each node is in the walks, (nodes,).
        type_starts: The number of each type's first node, and lastly the number of nodes.

    Attributes:
        mobility: The share of its updates that each node takes, (nodes,).
    """

    def __init__(self, counts: np.ndarray, type_starts: np.ndarray, settings: MetapathSettings, seed: int) -> None:
        nodes = len(counts)
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self.mobility = np.ones(nodes, np.float32)

        # Row 2n is node n's vector and row 2n + 1 its context vector. Padding stays zero.
        width = -(-settings.dim // LANES) * LANES
        self._matrix = _aligned_zeros(2 * nodes, width)
        for part in np.array_split(self.vectors, 1 + nodes // ROWS_AT_ONCE):
            part[:] = (2 * self._rng.random(part.shape, np.float32) - 1) / settings.dim

        noise_starts = type_starts if settings.typed_negatives else type_starts[[0, -1]]
        self._noise = (noise_starts, *alias_tables(noise_starts, (counts**NOISE_POWER).astype(np.float32)))

        # A batch sees none of its own updates, so a small graph needs small batches.
        batch = int(np.clip(np.count_nonzero(counts) // (2 * settings.walk_length), 8, 64))
        slots = 2 * settings.walk_length + POOL + len(noise_starts)
        self._tile_values = _aligned_zeros(batch * slots, width)
        self._tile_rows = np.zeros((batch, slots), np.int64)  # The matrix row that each slot is a copy of.
        self._tile_sizes = np.zeros(batch, np.int64)
        self._sharing = np.zeros(2 * nodes, np.int32)  # In how many tiles of the batch each row is.

    @property
    def vectors(self) -> np.ndarray:
        """(nodes, dim), a view that may be written to."""
        return self._matrix[0::2, : self._settings.dim]

    @property
    def contexts(self) -> np.ndarray:
        """(nodes, dim), a view that may be written to."""
        return self._matrix[1::2, : self._settings.dim]

    def train(self, walks: np.ndarray, done_before: float, done_after: float) -> None:
        """Train on `walks` (walks, length). The rate falls in a line as the share of training done goes to 1."""
        left = 1 - np.linspace(done_before, done_after, len(walks))
        rates = self._settings.learning_rate * np.maximum(left, LOWEST_RATE)
        self._train(walks, rates.astype(np.float32), int(self._rng.integers(1 << 63)))

    def finish(self) -> None:
        """Bring `vectors` and `contexts` up to date, for a kernel that trains a copy."""

    def _train(self, walks: np.ndarray, rates: np.ndarray, seed: int) -> None:
        model = (self._matrix, self.mobility)
        tiles = (self._tile_values, self._tile_rows, self._tile_sizes)
        sampling = (self._settings.window, DRAWS * self._settings.negatives, seed, numba.get_num_threads())
        kernel = training_kernel(self._matrix.shape[1])
        kernel(model, walks, rates, self._noise, tiles, self._sharing, sampling)


def _aligned_zeros(rows: int, width: int) -> np.ndarray:
    """Rows that start on a cache line load at twice the speed."""
    flat = np.zeros(rows * width + LANES, np.float32)
    skip = -flat.ctypes.data % (flat.itemsize * LANES) // flat.itemsize
    return flat[skip : skip + rows * width].reshape(rows, width)

"""The innermost steps of array code on a GPU, and going on with less at a time when its memory runs out."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from aghe.errors import AgheError

TOO_LITTLE = "The GPU has too little free memory for even one input. Use --device cpu."
SCORES_AT_ONCE = 250_000_000


def shrinking(function: Callable[[Any], np.ndarray], batch: Any) -> np.ndarray:
    """`function(batch)`, in ever smaller halves for as long as the GPU runs out of memory."""
    try:
        return function(batch)
    except torch.OutOfMemoryError:
        if len(batch) < 2:
            raise AgheError(TOO_LITTLE) from None
    # Outside the handler, the failed attempt's tensors have been let go.
    torch.cuda.empty_cache()
    return np.concatenate([shrinking(function, half) for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :])])


@dataclass
class Backward:
    """Sets the gradient of a batch's mean loss. Once memory has run out, it adds that up from pieces of the batch."""

    optimiser: torch.optim.Optimizer
    size: int = 1 << 62

    def __call__(self, loss: Callable[[Any], torch.Tensor], rows: Any) -> None:
        while self.size:
            self.optimiser.zero_grad()
            try:
                for start in range(0, len(rows), self.size):
                    piece = rows[start : start + self.size]
                    (loss(piece) * (len(piece) / len(rows))).backward()
                return
            except torch.OutOfMemoryError:
                self.size = min(self.size, len(rows)) // 2
        raise AgheError(TOO_LITTLE)


def add_product(matrix: Any, values: np.ndarray, into: np.ndarray, device: torch.device) -> None:
    """into += matrix @ values, for a CSR matrix. Short of memory, it takes fewer columns at a time."""

    def product(columns: range) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors a beta.
            parts = (torch.tensor(part, device=device) for part in (matrix.indptr, matrix.indices, matrix.data))
            sparse = torch.sparse_csr_tensor(next(parts), next(parts), next(parts), matrix.shape)
        dense = torch.tensor(values[:, columns.start : columns.stop], dtype=sparse.dtype, device=device)
        return (sparse @ dense).cpu().numpy().T

    into += shrinking(product, range(values.shape[1])).T


def best_columns(
    queries: np.ndarray, items: np.ndarray, k: int, barred: np.ndarray, skip_own: bool, device: torch.device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `nearest`, but equal scores come in any order."""
    placed: list[torch.Tensor] = []

    def best(rows: range) -> np.ndarray:
        placed[:] = placed or [torch.tensor(values, device=device) for values in (items, barred)]
        scores = torch.tensor(queries[rows.start : rows.stop], device=device) @ placed[0].T
        scores[:, placed[1]] = -torch.inf
        if skip_own:
            scores.diagonal(rows.start).fill_(-torch.inf)
        found = scores.topk(min(k, len(items)))
        return torch.stack([found.indices.double(), found.values.double()], dim=1).cpu().numpy()

    size = max(1, SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), size):
        found = shrinking(best, range(len(queries))[start : start + size])
        yield found[:, 0].astype(np.int64), found[:, 1].astype(queries.dtype)

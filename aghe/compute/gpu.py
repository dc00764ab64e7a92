"""The innermost steps of array code on a GPU, and going on with less at a time when its memory runs out."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from aghe.errors import AgheError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TOO_LITTLE = "The GPU has too little free memory for even one input. Use --device cpu."
SCORES_AT_ONCE = 250_000_000


def shrinking(function: Callable[[Any], np.ndarray], batch: Any) -> np.ndarray:
    """`function(batch)`, which has a row for each item, in ever smaller halves while the GPU runs out of memory."""
    try:
        return function(batch)
    except torch.OutOfMemoryError:
        if len(batch) < 2:
            raise AgheError(TOO_LITTLE) from None
    # Outside the handler, the failed attempt's tensors have been let go.
    torch.cuda.empty_cache()
    middle = len(batch) // 2
    return np.concatenate([shrinking(function, batch[:middle]), shrinking(function, batch[middle:])])


@dataclass
class Backward:
    """Sets the gradient of a batch's mean loss. Once memory has run out, it adds that up from pieces of the batch."""

    optimiser: torch.optim.Optimizer
    piece_size: int = sys.maxsize

    @torch.enable_grad()  # The caller may have turned gradients off.
    def __call__(self, loss: Callable[[Any], torch.Tensor], rows: Any) -> None:
        """`loss` gives the mean loss of any slice of `rows`."""
        while self.piece_size:
            self.optimiser.zero_grad()
            try:
                for start in range(0, len(rows), self.piece_size):
                    piece = rows[start : start + self.piece_size]
                    share = len(piece) / len(rows)
                    (loss(piece) * share).backward()
                return
            except torch.OutOfMemoryError:
                self.piece_size = min(self.piece_size, len(rows)) // 2
        raise AgheError(TOO_LITTLE)


def add_product(matrix: "csr_array", values: np.ndarray, into: np.ndarray, device: torch.device) -> None:
    """`into += matrix @ values` on `device`, of shapes (n, width), (n, m) and (m, width).

    Short of memory, it takes fewer columns at a time.
    """

    def transposed_product(columns: range) -> np.ndarray:
        sparse = _sparse_tensor(matrix, device)
        dense = torch.tensor(values[:, columns.start : columns.stop], dtype=sparse.dtype, device=device)
        return (sparse @ dense).cpu().numpy().T

    into += shrinking(transposed_product, range(values.shape[1])).T


def _sparse_tensor(matrix: "csr_array", device: torch.device) -> torch.Tensor:
    starts = torch.tensor(matrix.indptr, device=device)
    columns = torch.tensor(matrix.indices, device=device)
    values = torch.tensor(matrix.data, device=device)
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors a beta.
        return torch.sparse_csr_tensor(starts, columns, values, matrix.shape)


def best_columns(
    queries: np.ndarray, items: np.ndarray, k: int, barred: np.ndarray, device: torch.device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The items with the highest dot products with each query. Equal scores come in any order.

    Args:
        queries: (queries, width).
        items: (items, width).
        k: How many to find for each query.
        barred: The items that get a score of minus infinity.
        device: Where to compute.

    Yields:
        The items' rows and their scores, each (queries, k), for one run of queries after another.
    """

    @cache  # Inside `shrinking`, since the items themselves may not fit.
    def on_device() -> tuple[torch.Tensor, torch.Tensor]:
        return torch.tensor(items, device=device), torch.tensor(barred, device=device)

    def best(rows: range) -> np.ndarray:
        item_vectors, barred_items = on_device()
        scores = torch.tensor(queries[rows.start : rows.stop], device=device) @ item_vectors.T
        scores[:, barred_items] = -torch.inf
        top = scores.topk(min(k, len(items)))
        # `shrinking` joins one array, and float64 holds both exactly.
        return torch.stack([top.indices.double(), top.values.double()], dim=1).cpu().numpy()

    size = max(1, SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), size):
        found = shrinking(best, range(start, min(start + size, len(queries))))
        yield found[:, 0].astype(np.int64), found[:, 1].astype(queries.dtype)

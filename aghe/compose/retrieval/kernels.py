"""The costly steps of training, with gradients written by hand where that spares passes over memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from aghe.compose.retrieval.transformer import MASKED_LOGIT
from aghe.compute.training import cpu_has_bfloat16


@dataclass(frozen=True)
class Hardware:
    """Where products are computed, and in which type. Weights are kept in 32 bits."""

    device: torch.device
    dtype: torch.dtype

    @classmethod
    def of(cls, device: torch.device, precision: str) -> "Hardware":
        """bfloat16 wherever the device has it, unless `precision` is "float32"."""
        if device.type == "mps":  # It has no float64, and in older torch neither embedding_bag nor index_copy.
            device = torch.device("cpu")
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = cpu_has_bfloat16()
        return cls(device, torch.bfloat16 if native and precision == "auto" else torch.float32)

    def floats(self, values: np.ndarray) -> Tensor:
        return self.tensor(values).to(self.dtype)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)


class SparseMatrix:
    """A constant matrix, to be multiplied with dense ones. `embedding_bag` is torch's fastest sparse product."""

    def __init__(self, matrix: sparse.csr_array, hardware: Hardware) -> None:
        self.matrix = matrix
        self.hardware = hardware
        self.starts = hardware.tensor(matrix.indptr.astype(np.int32, copy=False))
        self.columns = hardware.tensor(matrix.indices.astype(np.int32, copy=False))
        self.values = hardware.floats(matrix.data)

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.matrix.T.tocsr(), self.hardware)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _SparseProduct.apply(dense, self)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return functional.embedding_bag(
            matrix.columns,
            dense.detach().contiguous(),
            matrix.starts,
            mode="sum",
            per_sample_weights=matrix.values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed @ gradient, None


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        scales = 1 / torch.linalg.vector_norm(values, dim=-1, keepdim=True).clamp_min(1e-4)
        units = values * scales
        ctx.save_for_backward(units, scales)
        return units

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        units, scales = ctx.saved_tensors
        along = (units * gradient).sum(dim=-1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).mul_(scales)


def unit(values: Tensor) -> Tensor:
    """With length 1 along the last axis. Zeros stay zeros."""
    return _Unit.apply(values)


class _LogPartition(torch.autograd.Function):
    """logsumexp(queries @ negatives.T). The softmax that gives its value is also its gradient."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, negatives: Tensor, masked: Tensor | None) -> Tensor:
        logits = queries @ negatives.T
        if masked is not None:
            logits.masked_fill_(masked, MASKED_LOGIT)
        chances = logits.softmax(dim=1)
        ctx.save_for_backward(queries, negatives, chances)
        return logits.amax(dim=1).float() - chances.amax(dim=1).float().log()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, negatives, chances = ctx.saved_tensors
        gradient = gradient.to(queries.dtype)[:, None]
        return gradient * (chances @ negatives), chances.T @ (gradient * queries), None


def softmax_losses(queries: Tensor, positives: Tensor, negatives: Tensor, masked: Tensor | None = None) -> Tensor:
    """(rows,) The cross-entropy of each query's positive among the shared negatives.

    Args:
        queries: (rows, width) Already divided by the temperature.
        positives: (rows, width) The mean of the items that each query should find.
        negatives: (negatives, width)
        masked: (rows, negatives) True where a negative does not count for a query.
    """
    wanted = (queries * positives).sum(dim=1).float()
    return functional.softplus(_LogPartition.apply(queries, negatives, masked) - wanted)


class NegativeSampler:
    """Draws items by the square root of their popularity, so a trained logit lacks half its log."""

    def __init__(self, counts: np.ndarray) -> None:
        self.order = np.argsort(counts, kind="stable")
        self.bounds = np.sqrt(counts[self.order]).cumsum(dtype=np.float64)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count,) One from each of `count` equal strata, by rising popularity.

        Independent draws would take a popular item thrice in one step and miss it in the next, which Adam amplifies.
        """
        quantiles = (np.arange(count) + rng.random(count)) / count
        return self.order[np.searchsorted(self.bounds[:-1], quantiles * self.bounds[-1], side="right")]


def narrowed(matrices: list[sparse.csr_array], others: np.ndarray) -> tuple[np.ndarray, list[sparse.csr_array]]:
    """The sorted items that the matrices' columns or `others` name, and the matrices with only those columns."""
    rows, places = np.unique(np.concatenate([*(matrix.indices for matrix in matrices), others]), return_inverse=True)
    columns = np.split(places, np.cumsum([matrix.nnz for matrix in matrices]))
    return rows, [
        sparse.csr_array((matrix.data, own, matrix.indptr), shape=(matrix.shape[0], len(rows)))
        for matrix, own in zip(matrices, columns, strict=False)
    ]

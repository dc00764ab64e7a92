"""Adam, which can update just a batch's rows of the item table, and Muon for a network's hidden matrices."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from aghe.compose.retrieval.kernels import Hardware

IDS = "ids"  # The name of the weights that have a row for each item.
ROWS_AT_ONCE = 2048  # They stay in the processor's cache between gathering and writing back.
MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # The coefficients that torch.optim.Muon has from version 2.9 on.

Weights = dict[str, Tensor]


class Optimiser:
    """Holds the 32-bit `weights`. A step differentiates the copies that `leaves` gives, and hands them to `update`."""

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        rates: Mapping[str, float],
        hardware: Hardware,
        hidden: Collection[str] = (),
    ) -> None:
        """`weights` and `rates` are by name. The `hidden` matrices follow Muon, and all else follows Adam."""
        self.hidden = hidden
        self.hardware = hardware
        self.rates = rates
        self.weights = {name: hardware.tensor(values).float().clone() for name, values in weights.items()}
        self.means = {name: torch.zeros_like(values) for name, values in self.weights.items()}
        self.squares = {name: torch.zeros_like(values) for name, values in self.weights.items()}
        self.steps = 0

    def leaves(self, rows: Tensor | None) -> Weights:
        """The weights in the type of the products. Of the item table only `rows`, if they are given."""
        weights = dict(self.weights)
        if rows is not None:
            weights[IDS] = weights[IDS].index_select(0, rows)
        return {name: values.detach().to(self.hardware.dtype).requires_grad_() for name, values in weights.items()}

    def update(self, leaves: Weights, rows: Tensor | None, rate_scale: float) -> None:
        """Follow the leaves' gradients, at `rate_scale` times each weight's rate."""
        for name, leaf in leaves.items():
            if leaf.grad is None:
                continue
            tensors = (self.weights[name], self.means[name], self.squares[name])
            rate = rate_scale * self.rates[name]
            if name in self.hidden:
                self._muon(name, leaf.grad, rate)
            elif name == IDS and rows is not None:
                self._adam_on_rows(tensors, rows, leaf.grad, rate)
            else:
                for *pieces, gradient in zip(
                    *(part.split(ROWS_AT_ONCE) for part in (*tensors, leaf.grad)), strict=True
                ):
                    self._adam(pieces, gradient, rate)
        self.steps += 1

    def _muon(self, name: str, gradient: Tensor, rate: float) -> None:
        """Nesterov momentum, with every singular value of the step set to about 1."""
        momentum = self.means[name].lerp_(gradient.float(), 1 - MOMENTUM)
        step = gradient.float().lerp(momentum, MOMENTUM)
        step = _orthogonalised((step / step.norm().clamp_min(1e-12)).to(gradient.dtype))
        # This scale gives its entries the size of Adam's, so that one rate suits both.
        self.weights[name].sub_(step, alpha=rate * 0.2 * max(step.shape) ** 0.5)

    def _adam_on_rows(self, tensors: Sequence[Tensor], rows: Tensor, gradient: Tensor, rate: float) -> None:
        for some, own_gradient in zip(rows.split(ROWS_AT_ONCE), gradient.split(ROWS_AT_ONCE), strict=True):
            gathered = [tensor.index_select(0, some) for tensor in tensors]
            self._adam(gathered, own_gradient, rate)
            for tensor, updated in zip(tensors, gathered, strict=True):
                tensor.index_copy_(0, some, updated)

    def _adam(self, tensors: list[Tensor], gradient: Tensor, rate: float) -> None:
        weights, means, squares = tensors
        adam(
            [weights],
            [gradient.float().contiguous()],
            [means],
            [squares],
            [],
            [torch.tensor(float(self.steps), device=weights.device)],
            fused=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-10,
            maximize=False,
        )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration. The matrix must have a norm of at most 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix

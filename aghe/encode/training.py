"""Training the autoencoders, and running them from their fitted state."""

import copy
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from aghe.compute.gpu import Backward, shrinking
from aghe.compute.runtime import Runtime
from aghe.compute.training import seeded
from aghe.io.state import State

Network = TypeVar("Network", bound=torch.nn.Module)
Loss = Callable[[torch.Tensor], torch.Tensor]  # From row numbers to their mean loss.

CHECK_EVERY = 20  # Steps.
PATIENCE = 3  # Checks.


def train(
    network: torch.nn.Module, loss: Loss, rows: int, runtime: Runtime, *, steps: int, batch: int, rate: float
) -> State:
    """Minimise `loss` with Adam, and return the weights that did best on a held-out tenth of the rows.

    Args:
        network: What `loss` runs. It is changed in place.
        loss: The mean loss of the rows with the given numbers.
        rows: How many rows there are.
        runtime: Shows the progress.
        steps: The most steps to take. Training stops sooner once the held-out loss has stopped falling.
        batch: Rows in a step.
        rate: The learning rate.
    """
    training, held_out = _split(rows, most_held_out=4 * batch)
    optimiser = torch.optim.Adam(network.parameters(), rate)
    backward = Backward(optimiser)
    best_loss = _held_out_loss(loss, held_out)
    best_weights = copy.deepcopy(network.state_dict())
    best_step = 0
    with runtime.progress("Autoencoder", steps, "steps") as bar:
        for step in range(1, steps + 1):
            drawn = torch.randint(len(training), (min(batch, len(training)),))
            backward(loss, training[drawn])
            optimiser.step()
            bar.update()
            if step % CHECK_EVERY:
                continue
            current_loss = _held_out_loss(loss, held_out)
            if current_loss < best_loss:
                best_loss = current_loss
                best_weights = copy.deepcopy(network.state_dict())
                best_step = step
            elif step - best_step == PATIENCE * CHECK_EVERY:
                bar.total = step
                break
    return {f"network.{name}": weights.cpu().numpy() for name, weights in best_weights.items()}


def _split(rows: int, most_held_out: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Row numbers to train on, and to hold out. With under ten rows, one row does both jobs."""
    order = torch.randperm(rows)
    held_out = min(rows // 10, most_held_out)
    return order[held_out:], order[: max(1, held_out)]


def _held_out_loss(loss: Loss, rows: torch.Tensor) -> float:
    def loss_by_row(some_rows: torch.Tensor) -> np.ndarray:
        return np.full(len(some_rows), float(loss(some_rows)))

    # The same noise each time, so that the losses can be compared.
    with torch.no_grad(), seeded(0):
        return float(shrinking(loss_by_row, rows).mean())


def restore(build: Callable[[], Network], state: State, device: torch.device) -> Network:
    """The network that `build` makes, on `device`, with the weights that `train` put in `state`."""
    with seeded(0):  # Making layers draws random numbers, which must not be the caller's.
        network = build()
    network.load_state_dict({name: torch.tensor(state[f"network.{name}"]) for name in network.state_dict()})
    return network.to(device).eval()


def in_batches(function: Callable[[slice], torch.Tensor], rows: int, batch: int) -> np.ndarray:
    """Call `function` on slices of `batch` rows, with no gradients, and stack the results: (rows, width)."""

    def run(span: range) -> np.ndarray:
        with torch.inference_mode():
            return function(slice(span.start, span.stop)).cpu().numpy()

    spans = [range(start, min(start + batch, rows)) for start in range(0, rows, batch)]
    return np.concatenate([shrinking(run, span) for span in spans])

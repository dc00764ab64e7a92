"""What all torch code shares: seeding, precision, and the autoencoders' training loop."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from aghe.compute.gpu import Backward, shrinking
from aghe.compute.runtime import Runtime
from aghe.io.state import State

Network = TypeVar("Network", bound=torch.nn.Module)
CHECK_EVERY = 20
PATIENCE = 3


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, and give the caller's state back. Drawing there makes all devices agree."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def cpu_has_bfloat16() -> bool:
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def mixed_precision(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """16-bit products wherever the hardware has them: on CUDA, and on CPUs with bfloat16 instructions."""
    if device.type == "cuda":
        kind = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        return torch.autocast("cuda", kind, enabled=precision == "auto")
    native = device.type == "cpu" and cpu_has_bfloat16()
    return torch.autocast("cpu", torch.bfloat16, enabled=native and precision == "auto")


def train(
    network: torch.nn.Module,
    loss: Callable[[torch.Tensor], torch.Tensor],
    rows: int,
    runtime: Runtime,
    *,
    steps: int,
    batch: int,
    rate: float,
) -> State:
    """Minimise `loss(row numbers)`, and return the weights that did best on a held-out tenth of the rows."""
    order = torch.randperm(rows)
    held_out, training = order[: min(max(1, rows // 10), 4 * batch)], order[min(rows // 10, 4 * batch) :]

    def held_out_loss() -> float:
        with torch.no_grad(), seeded(0):
            return float(shrinking(lambda rows: np.full(len(rows), float(loss(rows))), held_out).mean())

    optimiser = torch.optim.Adam(network.parameters(), rate)
    backward = Backward(optimiser)
    best, best_weights, misses = held_out_loss(), copy.deepcopy(network.state_dict()), 0
    with runtime.progress("Autoencoder", steps, "steps") as bar:
        for step in range(1, steps + 1):
            backward(loss, training[torch.randint(len(training), (min(batch, len(training)),))])
            optimiser.step()
            bar.update()
            if step % CHECK_EVERY == 0:
                if (score := held_out_loss()) < best:
                    best, best_weights, misses = score, copy.deepcopy(network.state_dict()), 0
                elif (misses := misses + 1) == PATIENCE:
                    bar.total = step
                    break
    return {f"network.{name}": weights.cpu().numpy() for name, weights in best_weights.items()}


def restore(build: Callable[[], Network], state: State, device: torch.device) -> Network:
    with seeded(0):
        network = build()
    network.load_state_dict({name: torch.tensor(state[f"network.{name}"]) for name in network.state_dict()})
    return network.to(device).eval()


def in_batches(function: Callable[[slice], torch.Tensor], rows: int, batch: int) -> np.ndarray:
    def run(span: range) -> np.ndarray:
        with torch.inference_mode():
            return function(slice(span.start, span.stop)).cpu().numpy()

    return np.concatenate([shrinking(run, range(at, min(at + batch, rows))) for at in range(0, rows, batch)])

"""What all code that trains with torch shares: seeding and precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's CPU generator, and that of `device` if it is a GPU, and give the caller's states back.

    Drawing on the CPU makes all devices agree. Dropout draws on the device of its input.
    """
    with ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            gpu = getattr(torch, device.type)
            restore.callback(gpu.set_rng_state, gpu.get_rng_state())
            gpu.manual_seed(seed)
        yield


def cpu_has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions, without which that type is slower than float32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def mixed_precision(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """16-bit products wherever `device` has them, if `precision` is "auto". "float32" turns them off."""
    wanted = precision == "auto"
    if device.type == "cuda":
        dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        return torch.autocast("cuda", dtype, enabled=wanted)
    return torch.autocast("cpu", torch.bfloat16, enabled=wanted and device.type == "cpu" and cpu_has_bfloat16())

"""The unit of work that `map_batches` spreads over threads or a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from aghe.compute.runtime import Runtime

Value = TypeVar("Value")


class Worker(ABC, Generic[Value]):
    """Holds what is costly to set up, such as a model, and computes one batch after another with it.

    Several threads may call it at once, except that one thread alone calls `run` where `on_gpu` is true.
    """

    on_gpu = False

    def prepare(self, batch: Any) -> Any:
        """The part of the work on `batch` that needs no GPU, such as decoding images."""
        return batch

    @abstractmethod
    def run(self, prepared: Any) -> Value:
        """The result for a batch, from what `prepare` made of it."""

    def __call__(self, batch: Any) -> Value:
        return self.run(self.prepare(batch))


class Items(Protocol):
    """Whatever can be cut into batches, such as a list or an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Any: ...


MakeWorker = Callable[[Runtime], Worker[Value]]


def spans(count: int, size: int) -> list[slice]:
    """Slices that cut `count` items into batches of `size`."""
    return [slice(start, start + size) for start in range(0, count, size)]

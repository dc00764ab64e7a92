"""`map_batches` on a Ray cluster: a process for each GPU or core, each of which ends when the map does."""

import importlib.util
import logging
import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Generic
from unittest import mock

from aghe.compute.runtime import Runtime
from aghe.compute.worker import Items, MakeWorker, Value, spans
from aghe.errors import AgheError

RETRIES = 10  # For each place in the cluster whose process dies.
MAX_GPU_THREADS = 8  # They prepare batches while the GPU works.


@dataclass(frozen=True)
class _Place:
    """What one process gets of the cluster."""

    cores: int = 1
    gpus: int = 0

    @property
    def threads(self) -> int:
        return max(1, self.cores)


def map_on_cluster(
    make_worker: MakeWorker[Value], items: Items, runtime: Runtime, batch_size: int, gpu_batch_size: int | None
) -> Generator[Value, None, None]:
    """As `map_batches`. A batch whose process dies is given to another."""
    ray = connect(runtime)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    places = _places(nodes, runtime.device if gpu_batch_size else "cpu")
    batches = spans(len(items), gpu_batch_size if gpu_batch_size and places[0].gpus else batch_size)
    with closing(_Pool(ray, make_worker, items, batches)) as pool:
        for place in places[: len(batches)]:
            pool.start_process(place)
        for number in range(len(batches)):
            yield pool.result(number)


def _places(nodes: list[dict[str, float]], device: str) -> list[_Place]:
    """A place for each GPU of the cluster, if it has any and `device` allows them, or else for each core."""
    on_gpus = []
    for node in nodes:
        gpus = int(node.get("GPU", 0))
        cores_each = min(int(node.get("CPU", 0)) // max(1, gpus), MAX_GPU_THREADS)
        on_gpus += [_Place(cores_each, gpus=1)] * gpus
    if on_gpus and device != "cpu":
        return on_gpus
    if device == "cuda":
        raise AgheError("The Ray cluster has no GPU. Use --device cpu or auto.")
    cores = sum(int(node.get("CPU", 0)) for node in nodes)
    return [_Place()] * max(1, cores)  # A cluster that scales up may have none yet.


class _Process:
    """The Ray actor that holds a worker. Ray calls it on several threads, and one of its own does the `run`."""

    def __init__(self) -> None:
        self._runner = ThreadPoolExecutor(1)

    def start(self, make_worker: MakeWorker[Any], runtime: Runtime) -> None:
        self._worker = self._runner.submit(make_worker, runtime).result()

    def compute(self, batch: Any) -> Any:
        prepared = self._worker.prepare(batch)
        return self._runner.submit(self._worker.run, prepared).result()


@dataclass(frozen=True)
class _Call:
    process: Any
    batch: int | None  # None starts the process.


class _Pool(Generic[Value]):
    """Hands batches to the processes that have started, so one that waits for room in the cluster delays nothing."""

    def __init__(self, ray: Any, make_worker: MakeWorker[Value], items: Items, batches: list[slice]) -> None:
        self._ray = ray
        self._make_worker = ray.put(make_worker)
        self._items = items
        self._batches = batches
        self._unassigned = deque(range(len(batches)))
        self._processes: dict[Any, tuple[_Place, int]] = {}  # With the retries that each place has left.
        self._free: deque[Any] = deque()  # A process, once for each further batch that it can take.
        self._calls: dict[Any, _Call] = {}
        self._results: dict[int, Value] = {}

    def start_process(self, place: _Place, retries: int = RETRIES) -> None:
        actor = self._ray.remote(num_cpus=place.cores, num_gpus=place.gpus, max_concurrency=place.threads + 1)
        process = actor(_Process).remote()
        self._processes[process] = (place, retries)
        runtime = Runtime("auto" if place.gpus else "cpu", threads=1)
        self._calls[process.start.remote(self._make_worker, runtime)] = _Call(process, None)

    def result(self, batch: int) -> Value:
        while batch not in self._results:
            self._assign()
            (finished,), _ = self._ray.wait(list(self._calls))
            self._collect(finished)
        return self._results.pop(batch)

    def close(self) -> None:
        """End the processes, so that no weights stay on the cluster's GPUs."""
        for process in self._processes:
            self._ray.kill(process)

    def _assign(self) -> None:
        while self._free and self._unassigned:
            process = self._free.popleft()
            if process in self._processes:
                batch = self._unassigned.popleft()
                self._calls[process.compute.remote(self._items[self._batches[batch]])] = _Call(process, batch)

    def _collect(self, finished: Any) -> None:
        call = self._calls.pop(finished)
        try:
            value = self._ray.get(finished)
        except AgheError as error:  # Ray raises a subclass of the worker's error, with a traceback for its message.
            raise AgheError(str(getattr(error, "cause", error))) from None
        except self._ray.exceptions.RayTaskError as error:
            raise _failure(error) from None
        except self._ray.exceptions.RayError as error:
            self._retry(call, error)
            return
        if call.batch is not None:
            self._results[call.batch] = value
            self._free.append(call.process)
        else:
            # One batch more than it has threads, so that the next is there when one ends.
            place, _ = self._processes[call.process]
            self._free.extend([call.process] * (place.threads + 1))

    def _retry(self, call: _Call, error: Exception) -> None:
        if call.batch is not None:
            self._unassigned.appendleft(call.batch)
        if call.process in self._processes:
            place, retries = self._processes.pop(call.process)
            self._ray.kill(call.process)
            if not retries:
                raise _failure(error) from None
            self.start_process(place, retries - 1)


def _failure(error: Exception) -> AgheError:
    return AgheError(f"A Ray worker failed. Each needs this version of aghe. {str(error).strip()[-400:]}")


def connect(runtime: Runtime) -> Any:
    """The `ray` module, connected to the cluster that `runtime.ray` names unless it is connected already."""
    if not importlib.util.find_spec("ray"):
        raise AgheError('--ray needs Ray. Install aghe with its extra: pip install ".[ray]"')
    if runtime.ray == "local":
        with on_loopback_only():
            return _initialised_ray("local", num_cpus=runtime.threads, include_dashboard=False)
    return _initialised_ray(runtime.ray)


def _initialised_ray(address: str | None, **options: Any) -> Any:
    import ray

    if not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise AgheError(f"There is no Ray cluster at {address}: {error!s:.200}") from None
    return ray


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """For starting a cluster on this machine that contacts no other.

    Ray would listen on every interface, and its API server asks cloud metadata addresses where it is even when
    usage statistics are off. aghe needs no API server. Only private names of Ray turn these off.
    """
    with ExitStack() as patches:
        # Ray's processes read the environment. This one may have read it already, so it gets the constant too.
        environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        patches.enter_context(mock.patch.dict(os.environ, environment))
        try:
            patches.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            patches.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        except (ImportError, AttributeError):
            raise AgheError(
                "--ray local cannot keep this version of Ray from contacting other hosts, so it has not started it. "
                "Use --threads instead, or start a cluster yourself and give its address."
            ) from None
        yield

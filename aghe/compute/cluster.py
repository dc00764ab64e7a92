"""Backbones on a Ray cluster. Weights and images travel as bytes, so workers need no disk in common with the driver."""

import importlib.util
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from aghe.compute.runtime import Runtime
from aghe.encode.backbone import Backbone
from aghe.encode.hub import FILES
from aghe.errors import AgheError

RETRIES = 10
GPU_BATCHES = 16  # A GPU takes this many batches in one task.

_loaded: dict[str, tuple[Backbone, Any]] = {}  # In each worker process.


def on_cluster(
    batches: list[list[Any]], kind: type[Backbone], folder: Path, revision: str, settings: Any, runtime: Runtime
) -> Iterator[tuple[int, np.ndarray]]:
    """Each batch's number and vectors, as they are finished. Ray runs a batch again if its worker dies."""
    ray = _connect(runtime)
    files = {
        path.relative_to(folder).as_posix(): path.read_bytes() for pattern in FILES for path in folder.rglob(pattern)
    }
    # Inside a list the reference is passed as it is, so only a worker that lacks the model fetches it.
    model = (f"{revision} {settings!r}", kind, [ray.put(files)], settings)
    task, resources = ray.remote(max_retries=RETRIES, max_calls=0)(_encode), ray.cluster_resources()
    gpus = 0 if runtime.device == "cpu" else int(resources.get("GPU", 0))
    cpus = 0 if runtime.device == "cuda" else int(resources.get("CPU", 0)) - gpus
    # Two tasks for each processor, so that the next is there when one ends.
    free, running, start = [True] * 2 * gpus + [False] * 2 * max(cpus, not gpus), dict[Any, tuple[range, bool]](), 0
    while running or start < len(batches):
        while free and start < len(batches):
            on_gpu = free.pop(0)
            numbers = range(start, start := min(len(batches), start + (GPU_BATCHES if on_gpu else 1)))
            inputs = [
                item.read_bytes() if isinstance(item, Path) else item for number in numbers for item in batches[number]
            ]
            running[task.options(num_gpus=int(on_gpu)).remote(model, on_gpu, inputs)] = numbers, on_gpu
        (finished,), _ = ray.wait(list(running))
        numbers, on_gpu = running.pop(finished)
        free.append(on_gpu)
        try:
            vectors = ray.get(finished)
        except ray.exceptions.RayError as error:
            raise AgheError(
                f"A Ray worker failed. Each needs this version of aghe. {str(error).strip()[-400:]}"
            ) from None
        yield from zip(
            numbers, np.split(vectors, np.cumsum([len(batches[number]) for number in numbers])[:-1]), strict=True
        )


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """For starting a cluster on this machine, before Ray is first imported.

    Ray would listen on every interface, and its API server asks cloud metadata addresses where it is even when
    usage statistics are off. aghe needs no API server.
    """
    with mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"):
        from ray._private.node import Node

        with mock.patch.object(Node, "start_api_server"):
            yield


def _connect(runtime: Runtime) -> Any:
    if not importlib.util.find_spec("ray"):
        raise AgheError('--ray needs Ray. Install aghe with its extra: pip install ".[ray]"')
    with on_loopback_only() if runtime.ray == "local" else nullcontext():
        import ray

        if not ray.is_initialized():
            local = {"num_cpus": runtime.threads, "include_dashboard": False} if runtime.ray == "local" else {}
            try:
                ray.init(runtime.ray, log_to_driver=False, logging_level=logging.ERROR, **local)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise AgheError(f"There is no Ray cluster at {runtime.ray}: {error!s:.200}") from None
    return ray


def _encode(model: tuple[str, type[Backbone], list[Any], Any], on_gpu: bool, inputs: list[Any]) -> np.ndarray:
    import ray

    name, kind, (files,), settings = model
    if (name := f"{name} {on_gpu}") not in _loaded:
        folder = tempfile.TemporaryDirectory()
        for path, content in ray.get(files).items():
            Path(folder.name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder.name, path).write_bytes(content)
        _loaded.clear()
        _loaded[name] = (
            kind(Path(folder.name), settings, Runtime("cuda" if on_gpu else "cpu", threads=1).torch_device()),
            folder,
        )
    return _loaded[name][0](inputs)

"""One map over batches, on this machine's threads or on a Ray cluster."""

from collections.abc import Generator
from contextlib import closing

from aghe.compute.runtime import Runtime
from aghe.compute.worker import Items, MakeWorker, Value, spans


def map_batches(
    make_worker: MakeWorker[Value], items: Items, runtime: Runtime, batch_size: int, gpu_batch_size: int | None = None
) -> Generator[Value, None, None]:
    """A worker's result for each batch of `items`, in order.

    Args:
        make_worker: Called once in each process, with the runtime that holds there. A cluster is sent it with all
            that it holds, and need have no disk in common with this machine.
        items: Each batch is a slice of them, taken when its turn comes.
        runtime: Its `ray` names the cluster. Without one, the work runs on `threads` threads.
        batch_size: Items in a batch.
        gpu_batch_size: Items in a batch on a GPU. Work that gives none asks a cluster for no GPU.
    """
    if runtime.ray:
        from aghe.compute.cluster import map_on_cluster

        yield from map_on_cluster(make_worker, items, runtime, batch_size, gpu_batch_size)
        return

    worker = make_worker(runtime)
    if not worker.on_gpu:
        yield from runtime.map(lambda span: worker(items[span]), spans(len(items), batch_size))
        return

    # Several threads on one GPU run each other out of memory, and on Apple's they abort the process.
    batches = spans(len(items), gpu_batch_size or batch_size)
    with closing(runtime.map(lambda span: worker.prepare(items[span]), batches)) as prepared:
        yield from map(worker.run, prepared)

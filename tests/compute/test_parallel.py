"""`map_batches` on threads, and on a Ray cluster on loopback."""

import ipaddress
import os
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from aghe import AgheError, Runtime
from aghe.compute import cluster
from aghe.compute.parallel import map_batches
from aghe.compute.worker import Worker


class Threads(Worker):
    def __init__(self, runtime):
        self.on_gpu = True

    def prepare(self, batch):
        return batch, threading.current_thread()

    def run(self, prepared):
        return *prepared, threading.current_thread()


def test_a_gpu_is_fed_by_the_calling_thread_while_others_prepare():
    results = map_batches(Threads, range(10), Runtime(threads=3), batch_size=1, gpu_batch_size=4)
    batches, preparers, runners = zip(*results, strict=True)
    assert batches == (range(4), range(4, 8), range(8, 10))
    assert set(runners) == {threading.current_thread()}
    assert threading.current_thread() not in preparers


def summing():
    """A class that is made here is sent to the cluster whole, so that Ray's processes need not import this file."""

    class Summing(Worker):
        def __init__(self, runtime):
            pass

        def run(self, prepared):
            if None in prepared:
                raise AgheError("A number is missing.")
            return sum(prepared), os.getpid()

    return Summing


def addresses_of_descendants():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    pids = {process.pid for process in processes}
    connections = [connection for connection in psutil.net_connections() if connection.pid in pids]
    ends = [end for connection in connections for end in (connection.laddr, connection.raddr) if end]
    return {ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for end in ends}


@pytest.mark.skipif(sys.platform != "linux", reason="listing sockets needs privileges elsewhere")
def test_a_local_cluster_keeps_to_loopback_and_its_processes_end_with_the_map(ray):
    runtime = Runtime(threads=1, ray="local")
    results = map_batches(summing(), range(7), runtime, batch_size=3)
    total, pid = next(results)
    addresses = addresses_of_descendants()
    assert addresses and all(address.is_loopback for address in addresses)
    assert "dashboard" not in ray._private.worker._global_node.all_processes
    assert [total, *(total for total, _ in results)] == [3, 12, 6]

    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with pytest.raises(AgheError, match=r"^A number is missing\.$"):
        list(map_batches(summing(), [1, None], runtime, batch_size=1))


@pytest.mark.parametrize("private", ["node.Node.start_api_server", "ray_constants.ENABLE_RAY_CLUSTER"])
def test_a_local_cluster_is_not_started_where_ray_has_lost_a_private_name(ray, monkeypatch, private):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr(f"ray._private.{private}")
    with pytest.raises(AgheError, match="cannot keep this version of Ray from contacting other hosts"):
        cluster.connect(Runtime(ray="local"))


def test_a_clusters_gpus_are_preferred_and_get_cores_to_prepare_on():
    nodes = [{"CPU": 8, "GPU": 2}, {"CPU": 3}]
    assert [(place.cores, place.gpus) for place in cluster._places(nodes, "auto")] == [(4, 1)] * 2
    assert [(place.cores, place.gpus) for place in cluster._places(nodes, "cpu")] == [(1, 0)] * 11
    with pytest.raises(AgheError, match="cluster has no GPU"):
        cluster._places(nodes[1:], "cuda")

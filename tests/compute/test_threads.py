"""`threads` binds the libraries during a call, and the call leaves them as it found them."""

import subprocess
import sys

import numba
import pyarrow as pa
import pytest
import torch
from helpers import QUICK_SEHGNN
from threadpoolctl import threadpool_info, threadpool_limits
from torch_geometric.data import HeteroData

import aghe
from aghe import Project, Runtime
from aghe.compute.threads import available_cores


def blas_threads():
    """Of the copies that can use several. Some wheels of faiss bring one that cannot."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "disabled"}


def process_state():
    return {
        "numba": numba.get_num_threads(),
        "torch": torch.get_num_threads(),
        "blas": blas_threads(),
        "arrow": pa.cpu_count(),
        "random": torch.get_rng_state().tolist(),
    }


@pytest.fixture
def three_threads():
    """A caller's own choice, which is no library's default. Nothing is computed on more than one of them."""
    import scipy.linalg  # noqa: F401

    numba.get_num_threads()
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with threadpool_limits(3, "blas"):
        yield
    torch.set_num_threads(before)


def test_a_project_leaves_threads_and_random_state_alone(catalogue, three_threads):
    before = process_state()
    settings = QUICK_SEHGNN | {"sehgnn.epochs": 2, "nodes.concert.image": [], "metapath.walks_per_node": 1}
    project = Project.build(catalogue, settings=settings, runtime=Runtime(threads=1))
    project.embed()
    project.evaluate(classifier="sehgnn", cv="1x2")
    assert process_state() == before


def test_the_pyg_functions_leave_them_alone(three_threads):
    data = HeteroData()
    data["film"].x = torch.eye(3)
    data["actor"].x = torch.eye(2)
    data["film", "stars", "actor"].edge_index = torch.tensor([[0, 1, 2], [0, 0, 1]])
    before = process_state()
    aghe.metapath2vec(data, runtime=Runtime(threads=1), dim=8)
    aghe.propagate(data, "film", runtime=Runtime(threads=1))
    assert process_state() == before


def test_the_limits_hold_inside_and_are_lifted_after_an_error(three_threads):
    before = process_state()
    runtime = Runtime(threads=1)
    with pytest.raises(KeyError), runtime.in_force():
        runtime.torch_device()
        runtime.limit_numba_threads()
        assert process_state() == before | {"numba": 1, "torch": 1, "blas": {1}, "arrow": 1}
        raise KeyError
    assert process_state() == before


def test_calls_that_overlap_may_end_in_any_order(three_threads):
    from aghe.compute.threads import blas_threads as limit

    first, second = limit(1), limit(2)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert blas_threads() == {2}
    second.__exit__(None, None, None)
    assert blas_threads() == {3}


def test_blas_is_never_given_more_threads_than_it_had():
    with threadpool_limits(1, "blas"), Runtime(threads=4).in_force():
        assert blas_threads() == {1}


LATE_BLAS = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "2"
from threadpoolctl import threadpool_info
from aghe import Runtime
with Runtime(threads=1).in_force():
    import scipy.linalg
    print({pool["num_threads"] for pool in threadpool_info()})
print({pool["num_threads"] for pool in threadpool_info()})
"""


@pytest.mark.skipif(available_cores() < 2 or sys.platform == "darwin", reason="needs two cores and OpenBLAS")
def test_a_copy_of_blas_that_is_loaded_late_is_bound_too():
    assert subprocess.check_output([sys.executable, "-c", LATE_BLAS], text=True).split() == ["{1}", "{2}"]

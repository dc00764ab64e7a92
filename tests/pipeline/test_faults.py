import errno
import gzip
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import LIGHT, cli, picture, write_files
from random_backbones import image_backbone

from aghe import Project, Runtime
from aghe.block import Block
from aghe.cache import Cache
from aghe.encode.cluster import on_loopback_only
from aghe.encode.image import ImageEncoder
from aghe.recipe.settings import ImageSettings
from aghe.tables import limits

RUN = [
    sys.executable,
    "-m",
    "aghe",
    "run",
    "catalogue/aghe.toml",
    "--cv",
    "1x3",
    "--set",
    "nodes.concert.image=[]",
    "--set",
    "recommend={}",
]


def results(workspace):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(workspace, "results").glob("[!.]*/result.json")}


def exported(workspace):
    return pd.read_parquet(Path(workspace, "export/nodes/concert.parquet"))


def test_killed_and_simultaneous_runs_end_as_an_undisturbed_one(catalogue):
    cli(*RUN[3:], "-w", "calm")
    finished, rng = {}, np.random.default_rng(0)
    for count in np.sort(rng.choice(len(results("calm")) - 2, 3, replace=False)):
        with subprocess.Popen([*RUN, "-w", "killed"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while len(results("killed")) <= count and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.01))
            process.kill()
        finished = results("killed") | finished
    both = [
        subprocess.Popen([*RUN, "-w", "killed"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [process.wait() for process in both] == [0, 0]
    assert finished.items() <= results("killed").items()
    pd.testing.assert_frame_equal(exported("killed"), exported("calm"))


def test_a_full_disk_is_reported_and_leaves_no_half_result(catalogue, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Project.build(catalogue, settings=LIGHT)
    with monkeypatch.context() as patch:
        patch.setattr(Block, "save", no_room)
        assert "No space left" in cli("embed", status=2).stderr
    assert not list(Path("artifacts/demo/results").glob("*partial"))
    assert Project.open().embed()["concert"].any()


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.99])
def test_a_cut_off_cache_gives_no_wrong_value(kept):
    cache, entries = Cache("cut"), {str(n): bytes([n + 1]) * 1500 for n in range(200)}
    cache.put(entries)
    cache.path.write_bytes(cache.path.read_bytes()[: int(kept * cache.path.stat().st_size)])
    assert cache.get(list(entries)).items() <= entries.items()
    cache.put(entries)
    cache.put({key: value for key, value in entries.items() if key not in cache.get([key])})
    assert cache.get(list(entries)) == entries


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", gzip.compress(b"a\n" + b"1\n" * 2_000_000), "GB of data"),
        ("t.csv", "a\n" + "x" * 1_000_001, "longer than 1,000,000 characters"),
        ("t.json", '{"a": ' + "[" * 40 + "]" * 40 + "}", "nested more than 32"),
        ("t.json", "[" * 100_000, "nested more than 32"),
    ],
    ids=["packed", "cell", "nested", "very nested"],
)
def test_input_past_a_limit_is_refused(name, content, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2_000_000)
    write_files(
        {name: content, "aghe.toml": f'name = "x"\ntables.t.path = "{name}"\nnodes.n = {{ table = "t", id = "a" }}'}
    )
    assert message in cli("build-graph", status=2).stderr


@pytest.fixture
def ray():
    with on_loopback_only():
        import ray

        yield ray
        ray.shutdown()


def test_a_ray_cluster_gives_the_same_vectors_though_a_node_dies(ray, monkeypatch, tmp_path):
    from ray.cluster_utils import Cluster

    write_files({f"{n}.png": picture(n) for n in range(60)})
    rows = pa.table({"digest": [[str(n)] for n in range(60)], "path": [[f"{n}.png"] for n in range(60)]})
    settings = ImageSettings(encoder=image_backbone(Path("dino")), precision="float32")
    expected = ImageEncoder(settings, 0, Runtime()).read(rows)

    monkeypatch.setenv("AGHE_CACHE", str(tmp_path / "empty"))
    node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **node})
    doomed, wait = [cluster.add_node(num_cpus=1, **node) for _ in range(2)][:1], ray.wait

    def kill_after_the_first_batch(tasks):
        finished = wait(tasks)
        while doomed:
            cluster.remove_node(doomed.pop(), allow_graceful=False)
        return finished

    monkeypatch.setattr(ray, "wait", kill_after_the_first_batch)
    try:
        ray.init(cluster.address, log_to_driver=False, _node_ip_address="127.0.0.1")
        np.testing.assert_allclose(
            ImageEncoder(settings, 0, Runtime(ray=cluster.address)).read(rows), expected, atol=1e-6
        )
    finally:
        ray.shutdown()
        cluster.shutdown()

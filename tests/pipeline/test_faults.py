import errno
import gzip
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import LIGHT, cli, picture, write_files
from processes import start, status_of
from random_backbones import image_backbone, text_backbone

from aghe import Project, Runtime
from aghe.compute import memory
from aghe.compute.cluster import on_loopback_only
from aghe.compute.matrix import MaskedMatrix
from aghe.demo import write_catalogue
from aghe.encode.image import ImageEncoder
from aghe.io.cache import Cache
from aghe.io.tables import limits
from aghe.recipe.settings import ImageSettings

RUN = ["run", "catalogue/aghe.toml", "--cv", "1x3", "--set", "nodes.concert.image=[]", "--set", "recommend={}"]


def results(workspace):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(workspace).glob("[!.]*/[!.]*/result.json")}


def exported(workspace):
    return pd.read_parquet(Path(workspace, "export/nodes/concert.parquet"))


def test_killed_and_simultaneous_runs_end_as_an_undisturbed_one(catalogue):
    # In a process like the others': the last digits depend on the libraries' threads.
    assert status_of(start(*RUN, "-w", "calm")) == 0
    finished, rng = {}, np.random.default_rng(0)
    for count in np.sort(rng.choice(len(results("calm")) - 2, 3, replace=False)):
        process = start(*RUN, "-w", "killed")
        while len(results("killed")) <= count and process.is_alive():
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        finished = results("killed") | finished
    both = [start(*RUN, "-w", "killed") for _ in range(2)]
    assert [status_of(process) for process in both] == [0, 0]
    assert finished.items() <= results("killed").items()
    pd.testing.assert_frame_equal(exported("killed"), exported("calm"))


def test_two_workspaces_fill_one_cache_at_once(catalogue, monkeypatch, tmp_path):
    settings = LIGHT | {"text.encoder": text_backbone(Path("model")), "text.precision": "float32"}
    projects = [
        Project.build(catalogue, workspace=name, settings=settings) for name in ("one", "two", "later", "alone")
    ]
    both = [start("embed", "-w", name) for name in ("one", "two")]
    assert [status_of(process) for process in both] == [0, 0]
    found = [project.embed("features")["concert"] for project in projects[:3]]
    monkeypatch.setenv("AGHE_CACHE", str(tmp_path / "own"))
    expected = projects[3].embed("features")["concert"]
    for vectors in found:
        np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=1e-3)


COMMANDS = [
    ["build-graph", "catalogue/aghe.toml", "--set", "nodes.concert.image=[]"],
    ["embed"],
    ["evaluate", "--cv", "1x3"],
    ["predict"],
    ["export", "--format", "parquet", "--format", "npy"],
    ["recommend", "--all", "--out", "all.csv"],
    ["add", "new.csv"],
    ["update"],
    ["clean"],
    ["export"],
    ["report"],
]


@pytest.mark.parametrize("seed", [0])
def test_every_command_recovers_from_a_kill_at_a_random_write(seed, tmp_path, monkeypatch):
    rng, outcomes, kills = np.random.default_rng(seed), [], 0
    for name in ("calm", "killed"):
        recipe = write_catalogue(tmp_path / name / "catalogue", concerts=120)
        monkeypatch.chdir(tmp_path / name)
        header, first = recipe.with_name("concerts.csv").read_text().splitlines()[:2]
        write_files({"new.csv": f"{header}\nnew{first}\n"})
        for command in COMMANDS:
            status = None
            if name == "killed":
                status = status_of(start(*command, dies_at_write=rng.integers(2, 14)))
                assert status in (0, -9)
                kills += status == -9
            if status != 0:
                cli(*command)
        outcomes.append((exported("artifacts/demo"), Path("all.csv").read_text()))
    pd.testing.assert_frame_equal(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1] == outcomes[1][1] and kills >= 8


def test_work_that_cannot_fit_is_refused_before_it_starts(catalogue, monkeypatch):
    project = Project.build(catalogue, settings=LIGHT)
    with monkeypatch.context() as patch:
        patch.setattr(memory, "memory_limit", lambda: 1_500_000)
        assert "Lower metapath.dim" in cli("embed", "--set", "metapath.dim=2048", status=2).stderr
        assert "Lower --dim" in cli("embed", "--dim", "4096", status=2).stderr
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert "of disk" in cli("embed", status=2).stderr
    assert [name.partition("-")[0] for name in results(project.workspace)] == ["graph"]
    project.embed()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "--float16" in cli("export", status=2).stderr


def test_a_full_disk_is_reported_and_leaves_no_half_result(catalogue, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Project.build(catalogue, settings=LIGHT)
    with monkeypatch.context() as patch:
        patch.setattr(MaskedMatrix, "save", no_room)
        assert "No space left" in cli("embed", status=2).stderr
    assert not list(Path("artifacts/demo").glob("[!.]*/*partial"))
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

"""Kills, full disks, and files that are not aghe's."""

import itertools
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import LIGHT, cli, write_files

from aghe import AgheError, Project
from aghe.export import folder
from aghe.export.formats import FORMATS
from aghe.export.rankings import write_ranking


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """From the step-th renaming or removal on, the disk no longer changes, not even to tidy up."""
    steps = itertools.count()

    def mortal(function):
        def call(*arguments, **options):
            if next(steps) >= step:
                raise Killed
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for owner, name in ((Path, "replace"), (Path, "unlink"), (shutil, "rmtree")):
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        yield


def publish(version, export_format="npy"):
    def write(scratch):
        write_files({scratch / "a/same": "same", scratch / "a/both": version, scratch / f"only-{version}": version})

    folder.publish(Path("out"), export_format, version, {"aghe": "1"}, write)


def texts():
    files = (path for path in Path("out").rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to("out").as_posix(): path.read_text() for path in files}


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("last", ["1", "3", "4"])
def test_killed_exports_leave_nothing_that_stops_or_outlives_the_next(earlier, last):
    for first, second in itertools.product(range(11), (0, 3, 6)):
        shutil.rmtree("out", ignore_errors=True)
        write_files({"out/notes.txt": "mine"})
        if earlier:
            publish("1")
        with killed_at(first):
            publish("2")
        with killed_at(second):
            publish("3")
        publish(last)
        assert texts() == {"notes.txt": "mine", "a/same": "same", "a/both": last, f"only-{last}": last}


@pytest.mark.parametrize("step", range(11))
def test_a_users_file_is_not_taken_for_a_killed_exports(step):
    with killed_at(step):
        publish("1")
    write_files({"out/a/both": "mine"})
    with pytest.raises(AgheError, match=r"did not write.*a/both"):
        publish("2")
    assert texts()["a/both"] == "mine"


def test_a_full_disk_ends_in_one_message_in_every_format(catalogue, monkeypatch):
    resource = pytest.importorskip("resource")
    Project.build(catalogue, settings=LIGHT).embed("features")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def with_little_room(out, export_format, key, manifest, write):
        def cramped(scratch):
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
            try:
                write(scratch)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

        return folder.publish(out, export_format, key, manifest, cramped)

    monkeypatch.setattr("aghe.export.export.publish", with_little_room)
    for name in FORMATS:
        message = cli("export", "--format", name, "--out", "out", status=2).stderr.splitlines()[-1]
        assert message.startswith(f"Error: The {name} export could not be written to out: ")
        assert not list(Path("out").iterdir())


def rank(score, out="top.csv", root=Path()):
    table = pa.table({"source": ["u"], "target": ["i"], "rank": [1], "score": [score]})
    write_ranking([table], root / out, root / "workspace/rankings.json")


@pytest.mark.parametrize("name", ["top.csv", "top.tsv", "top.parquet"])
def test_a_ranking_replaces_only_one_that_this_workspace_wrote(name):
    rank(1, name, Path("other"))
    theirs = Path("other", name).read_bytes()
    rank(2, name)
    rank(3, name)
    Path(name).write_bytes(theirs)
    with pytest.raises(AgheError, match="not a ranking that aghe wrote"):
        rank(4, name)
    assert Path(name).read_bytes() == theirs


def test_rankings_go_on_after_kills_and_in_a_moved_project():
    for first, second in itertools.product(range(7), repeat=2):
        rank(1, root=Path("shop"))
        with killed_at(first):
            rank(2, root=Path("shop"))
        with killed_at(second):
            rank(3, root=Path("shop"))
    rank(4, root=Path("shop").rename("moved"))
    assert Path("moved/top.csv").read_text() == 'source,target,rank,score\n"u","i",1,4\n'

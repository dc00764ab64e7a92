import time
from pathlib import Path

import pandas as pd
import pytest
from helpers import picture

from aghe import AgheError, Project, Runtime
from aghe.io.images.download import fetch_images
from aghe.io.web import client
from aghe.recipe.settings import ImageSourceSettings


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)


def fetch(server, *paths, offline=False, **settings):
    """Each path's bytes, or why there are none."""
    limits = ImageSourceSettings(**{"allow_private_hosts": True} | settings)
    found = fetch_images([server.url + path for path in paths], limits, Runtime(offline=offline))
    return [files if isinstance(files, str) else Path(files[0][1]).read_bytes() for files in found.values()]


def test_private_hosts_are_refused_by_default(server):
    server.routes["/a"] = b"image"
    urls = [f"{server.url}/a", f"http://localhost:{server.server_port}/a"]
    assert set(fetch_images(urls, ImageSourceSettings(), Runtime()).values()) == {client.PRIVATE}
    assert not server.requests


def test_a_redirect_is_held_to_the_same_rule(server, monkeypatch):
    # The local server's own address stands in for a public one; any other on loopback stays private.
    monkeypatch.setattr(client, "is_public", lambda address: address == "127.0.0.1")
    server.routes["/a"] = lambda _: (302, {"Location": f"http://127.0.0.2:{server.server_port}/b"}, b"")
    assert fetch(server, "/a", allow_private_hosts=False) == [client.PRIVATE]


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "169.254.0.9",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1%1",
        "::ffff:127.0.0.1",
        "64:ff9b::a00:1",
        "224.0.0.1",
    ],
)
def test_which_addresses_are_public(address):
    assert not client.is_public(address)
    assert client.is_public("93.184.216.34")


def test_only_http_is_spoken(tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    assert list(fetch_images([(tmp_path / "a.png").as_uri()], ImageSourceSettings(), Runtime()).values()) == [
        "not an http or https URL"
    ]


def test_copies_are_cached_and_revalidated(server):
    version = ["1"]
    server.routes["/a"] = lambda request: (
        (304, {}, b"")
        if request.headers["If-None-Match"] == version[0]
        else (200, {"ETag": version[0]}, version[0].encode())
    )
    assert fetch(server, "/a", offline=True) == ["not downloaded"]
    assert fetch(server, "/a") == fetch(server, "/a") == fetch(server, "/a", offline=True) == [b"1"]
    assert len(server.requests) == 1
    assert fetch(server, "/a", revalidate_hours=0) == [b"1"]
    version[0] = "2"
    assert fetch(server, "/a", revalidate_hours=0) == [b"2"]
    server.routes["/a"] = lambda _: (500, {}, b"")
    assert fetch(server, "/a", revalidate_hours=0) == [b"2"]
    del server.routes["/a"]
    assert fetch(server, "/a", revalidate_hours=0) == ["HTTP 404"]


def test_passing_faults_are_retried_and_missing_files_are_not(server):
    statuses = iter([503, 500, 200])
    server.routes["/flaky"] = lambda _: (next(statuses), {}, b"image")
    assert fetch(server, "/flaky", "/gone") == [b"image", "HTTP 404"]
    assert server.requests.count("/gone") == 1


def test_size_and_time_are_bounded(server):
    def drip():
        for _ in range(100):
            time.sleep(0.02)
            yield b"x"

    server.routes |= {"/big": b"x" * 200_000, "/slow": lambda _: (200, {}, drip())}
    assert fetch(server, "/big", max_megabytes=0.1) == ["larger than 0.1 MB"]
    assert fetch(server, "/slow", timeout=0.3) == ["timed out"]


def test_a_failing_host_is_given_up(server):
    paths = [f"/{n}" for n in range(200)]
    server.routes |= dict.fromkeys(paths, lambda _: (503, {}, b""))
    assert fetch(server, *paths, connections=4).count(client.GIVEN_UP) > 180
    assert len(server.requests) < 50


def test_only_embed_asks_for_urls_and_ids_stay_text_in_them(server):
    server.routes |= {"/a%3Fb%23.png": picture(1), "/c.png": picture(2), "/page.png": b"<html>"}
    recipe = {
        "name": "x",
        "nodes": {"n": {"table": "t", "id": "id", "image": server.url + "/{id}.png", "numbers": "size"}},
        "image": {"encoder": "pixels"},
        "image_sources": {"allow_private_hosts": True},
    }
    frames = {"t": pd.DataFrame({"id": ["a?b#", "c", "page", "gone"], "size": range(4)})}
    Project.build(recipe, frames=frames, runtime=Runtime(offline=True)).run()
    Project.open().export()
    assert not server.requests
    with pytest.raises(AgheError, match=r"gained or lost n\.image.*--fresh"):
        Project.open().embed()
    assert len(server.requests) == 4
    Project.open().embed_each(fresh=True)
    asked = len(server.requests)
    Project.open().export(out="out")
    assert len(server.requests) == asked
    assert pd.read_parquet("out/nodes/n.parquet").has_image.tolist() == [True, True, False, False]


def test_a_url_is_sent_as_written_also_after_a_redirect(server):
    signed = "/a%2Fb/%7Ec.png?key=x%2Fy%3Az%3D&plus=a+b"
    server.routes[signed.partition("?")[0]] = server.routes["/caf%C3%A9%20100%25"] = b"image"
    server.routes["/moved"] = lambda _: (302, {"Location": f"{signed}&again=a b"}, b"")
    assert fetch(server, signed, "/moved", "/café 100%", connections=1) == [b"image"] * 3
    assert server.requests[:3] == [signed, "/moved", f"{signed}&again=a%20b"]

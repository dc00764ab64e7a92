import asyncio
import base64
import re
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import schemathesis
from fastapi.testclient import TestClient
from helpers import cli, cli_json, learn_posters_roughly, working_in
from hypothesis import given, settings
from processes import start, status_of
from schemathesis.checks import not_a_server_error

from aghe import AgheError, Project
from aghe.demo import write_catalogue
from aghe.serve import live as live_module
from aghe.serve.app import create_app
from aghe.serve.guard import Access
from aghe.serve.live import LiveProject

QUICK = {"metapath.walks_per_node": 2, "retrieval.max_steps": 100, "retrieval.dim": 32}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A folder with a catalogue, and its fitted workspace `w`."""
    folder = tmp_path_factory.mktemp("serve")
    with working_in(folder) as patch:
        learn_posters_roughly(patch)
        project = Project.build(write_catalogue(Path("catalogue"), concerts=120), workspace="w", settings=QUICK)
        project.embed("full")
        project.recommend("v001")
    return folder


def follow(workspace):
    return LiveProject(partial(Project.open, workspace, follow=False))


def client_of(live, **access):
    return TestClient(create_app(live, Access(**access)), base_url="http://localhost")


@pytest.fixture(scope="module")
def live(shop):
    return follow(shop / "w")


@pytest.fixture
def client(live):
    with client_of(live) as client:
        yield client


def answer(client, route, **body):
    response = client.post(route, json=body)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize(
    ("route", "body", "arguments"),
    [
        ("recommend", {"user": "v001", "k": 5}, "v001 -k 5"),
        ("recommend", {"user": "nobody"}, "nobody"),
        ("recommend", {"history": ["c001", "c002"]}, "--history c001,c002"),
        ("recommend", {"user": "v002", "history": ["c003"], "allow_seen": True}, "v002 --history c003 --allow-seen"),
        (
            "recommend",
            {"user": "v003", "where": "price<30", "max_per": {"weekday": 2}},
            "v003 --where price<30 --max-per weekday=2",
        ),
        ("similar", {"id": "c001", "among": ["c002", "c003"]}, "c001 --among among.txt"),
        ("similar", {"id": "c001", "type": "musician"}, "c001 --type musician"),
        ("search", {"text": "banjo", "where": "price<30"}, "banjo --where price<30"),
    ],
)
def test_http_the_command_line_and_python_give_the_same_lists(shop, client, route, body, arguments):
    Path("among.txt").write_text("c002\nc003\n")
    body = body | {"explain": True} if route == "recommend" else body
    served = answer(client, f"/{route}", **body)["results"]
    assert served and served == cli_json(route, *arguments.split(), "-w", shop / "w")["results"]
    options = {"node" if name == "id" else name: value for name, value in body.items()}
    assert served == getattr(Project.open(shop / "w"), route)(**options).to_dict("records")


def test_vectors_are_those_of_the_export(shop, client):
    project = Project.open(shop / "w")
    items = project.frame("concert", "retrieval").set_index("id")
    served = answer(client, "/vector", id="c001", composition="retrieval")
    assert served["space"] == project.space == client.get("/health").json()["space"]
    np.testing.assert_array_equal(np.float32(served["vector"]), items.embedding["c001"])
    jazz = items.index[items.label == "jazz"][:8].tolist()
    scores = np.stack(items.embedding) @ answer(client, "/vector", history=jazz)["vector"]
    assert pd.Series(scores, items.label).groupby("label").mean().idxmax() == "jazz"


@pytest.mark.parametrize(("last", "calls"), [("v004", 2), ("nobody", 6), ("concert:c001", 6)])
def test_users_who_ask_at_once_are_ranked_together_and_each_gets_its_own_answer(client, monkeypatch, last, calls):
    bodies = [{"user": user} for user in ("v001", "v002", "v001", last)] + [{"user": "v003", "k": 2}]
    alone = [client.post("/recommend", json=body).json() for body in bodies]
    asked, recommend = [], Project.recommend
    monkeypatch.setattr(Project, "recommend", lambda *given, **more: asked.append(1) or recommend(*given, **more))

    async def at_once():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(client.app), base_url="http://localhost") as many:
            return await asyncio.gather(*(many.post("/recommend", json=body) for body in bodies))

    for entry in (entry for one in alone for entry in one.get("results", [])):
        entry["score"] = pytest.approx(entry["score"], rel=1e-4)
    assert [response.json() for response in asyncio.run(at_once())] == alone and len(asked) == calls


def test_a_picture_finds_its_item(shop, client):
    poster = base64.b64encode((shop / "catalogue/posters/c007.png").read_bytes()).decode()
    assert answer(client, "/search", image=poster)["results"][0]["target"] == "c007"


def test_warnings_come_back_as_notes(client):
    assert "nobody" in answer(client, "/recommend", user="nobody")["notes"][0]
    assert answer(client, "/recommend", user="v001")["notes"] == []


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/recommend", "{}", 422, "give a user, a history"),
        ("/recommend", '{"user": "v001", "k": 1001}', 422, "k: .* 1000"),
        ("/recommend", '{"user": "v001", "k": NaN}', 422, "k: "),
        ("/recommend", '{"user": "v001", "out": "x.csv"}', 422, "out: Extra"),
        ("/recommend", '{"user": "\\ud800"}', 422, "user: "),
        ("/recommend", '{"user": "v001", "\\ud800": 1}', 422, "unicode"),
        ("/recommend", '{"history": [' + "1," * 1000 + "1]}", 422, "history: .* at most 1000"),
        ("/recommend", '{"history": "catalogue/visits.csv"}', 422, "history: .* list"),
        ("/recommend", '{"user": "v001", "where": "prize<3"}', 400, 'Did you mean "price"'),
        ("/recommend", '{"user": "v001"', 422, "not JSON"),
        ("/recommend", "[" * 100_000, 400, "parsing the body"),
        ("/recommend", " " * 1_000_001, 413, "1,000,000 bytes"),
        ("/similar", '{"id": "no such"}', 400, "no such"),
        ("/search", '{"image": "catalogue/posters/c007.png"}', 422, "image: Base64"),
        ("/search", '{"image": "AAAA"}', 400, "image"),
        ("/vector", "{}", 400, "either"),
        ("/vector", '{"id": "c001", "composition": "metapath"}', 400, "metapath"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_the_cause(client, route, body, status, cause):
    # Sent in pieces, so that it states no length.
    response = client.post(route, content=iter([body.encode()]), headers={"content-type": "application/json"})
    assert response.status_code == status and re.search(cause, response.json()["detail"]), response.text


def test_a_web_page_cannot_ask(client):
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000"):
        assert client.get("/health", headers={"host": host}).status_code == 200
    for host in ("shop.example", "localhost.example", "127.0.0.1.example", "localhost:1@example", ""):
        assert "Host" in client.get("/health", headers={"host": host}).json()["detail"]
    assert (
        client.post("/recommend", content='{"user": "v001"}', headers={"content-type": "text/plain"}).status_code == 415
    )


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "shop.example"])
def test_another_address_needs_a_token(host, monkeypatch):
    monkeypatch.setattr("aghe.serve.server.bound", lambda *_: pytest.fail("It would have listened."))
    assert "needs a token" in cli("serve", "--host", host, "--token", "", status=2).stderr


def test_with_a_token_only_the_schema_is_open(live):
    client = client_of(live, host="192.0.2.1", token="sésame")
    for wrong in (b"", b"Bearer ", b"Bearer sesame", "Basic sésame".encode(), b"Bearer \xff"):
        assert client.get("/health", headers={"authorization": wrong}).status_code == 401
    assert client.post("/recommend", json={"user": "v001"}).status_code == 401
    assert client.get("/health", headers={"authorization": "Bearer sésame".encode(), "host": "shop"}).status_code == 200
    assert client.get("/docs").status_code == 200 and "bearer" in client.get("/openapi.json").text


@pytest.mark.parametrize("route", ["/recommend", "/similar", "/search", "/vector"])
def test_schemathesis_finds_no_server_error(live, route):
    # The test client names no loopback Host, so this application checks a token instead.
    schema = schemathesis.openapi.from_asgi("/openapi.json", create_app(live, Access("192.0.2.1", "t")))
    operation, statuses = schema[route]["POST"], set()
    cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @settings(max_examples=30)
    @given(cases[0] | cases[1])
    def ask(case):
        response = case.call_and_validate(headers={"Authorization": "Bearer t"}, checks=[not_a_server_error])
        statuses.add(response.status_code)

    ask()
    assert 422 in statuses and statuses & {200, 400}


def files(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def test_it_writes_nothing_and_moves_to_an_update_without_failing_a_request(shop, monkeypatch):
    monkeypatch.setattr(live_module, "POLL_SECONDS", 0.01)
    shutil.copytree(shop, ".", dirs_exist_ok=True)
    Project.open("w").update()
    before = files("w")
    with client_of(follow("w")) as client:
        first = answer(client, "/recommend", user="v001")
        best = first["results"][0]["target"]
        with Path("catalogue/visits.csv").open("a") as visits:
            visits.write(f"v001,{best},5,2030-01-01\n")
        assert answer(client, "/recommend", user="v001") == first and files("w") == before

        monkeypatch.setattr("aghe.recommend.loading.count_statistics", None)  # That is work for another process.
        update = start("update", "-w", "w")
        deadline = time.monotonic() + 120
        while (latest := answer(client, "/recommend", user="v001")) == first:
            assert time.monotonic() < deadline and not update.exitcode
            time.sleep(0.1)
        assert status_of(update) == 0
    assert latest["space"] == first["space"] and best not in [entry["target"] for entry in latest["results"]]


def test_vectors_that_cannot_be_loaded_leave_the_old_ones_in_use(shop, monkeypatch):
    live = follow(shop / "w")
    client, first = client_of(live), live.project

    def fail(*_, **__):
        raise AgheError("The disk is away.")

    monkeypatch.setattr(Project, "is_stale", lambda _: True)
    monkeypatch.setattr(live_module, "_prepare_apart", lambda _: None)
    with monkeypatch.context() as patch:
        patch.setattr(Project, "unfitted", fail)
        live.refresh()
    assert client.get("/health").json()["problem"] == "The disk is away." and answer(client, "/recommend", user="v001")
    live.refresh()
    assert client.get("/health").json()["problem"] is None and live.project is not first


def test_the_command_fits_what_is_lacking_and_serves_on_loopback(catalogue):
    Project.build(catalogue, settings=QUICK | {"recommend.rerank": False}).embed("features")
    command = [sys.executable, "-m", "aghe", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            address = re.search(r"http://127.0.0.1:\d+", line)[0]
            assert len(httpx.post(f"{address}/recommend", json={"user": 7}, trust_env=False).json()["results"]) == 10
        finally:
            server.terminate()
        assert server.stderr.read() == ""


def test_a_port_in_use_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli("serve", "--port", port, "-w", shop / "w", status=2).stderr

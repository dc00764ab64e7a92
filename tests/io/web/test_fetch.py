import hashlib
import io
import json
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from helpers import cli, cli_json, picture, write_files

from aghe.compute.runtime import cache_folder
from aghe.recipe.load import locate

TABLE = (
    b"director_name,actor_1_name,actor_2_name,actor_3_name,genres,movie_title,plot_keywords,movie_imdb_link\n"
    b"Di,Al,Bo,,Action,One,a|b,/title/tt1/\nDi,Bo,,,Drama,Two,b,/title/tt2/\nDi,Cy,,,Drama,Three,c,/title/tt3/\n"
)
KEY = "0123456789abcdef0123456789abcdef"


def served(server, body=TABLE):
    server.routes["/table"] = body
    return [
        "--set",
        f"fetch.table.url={server.url}/table",
        "--set",
        f"fetch.table.sha256='{hashlib.sha256(TABLE).hexdigest()}'",
    ]


def test_fetch_downloads_the_table_once(server):
    for _ in range(2):
        cli("fetch", "imdb", "--data", "data", *served(server))
    assert Path("data/movie_metadata.csv").read_bytes() == TABLE
    assert len(server.requests) == 1


def test_a_wrong_checksum_saves_nothing(server):
    assert "checksum" in cli("fetch", "imdb", "--data", "data", *served(server, b"other"), status=2).stderr
    assert not list(Path("data").glob("*"))


def test_a_users_own_file_is_left_alone(server):
    write_files({"data/movie_metadata.csv": "mine"})
    assert "left as it is" in cli("fetch", "imdb", "--data", "data", *served(server)).stderr
    assert Path("data/movie_metadata.csv").read_text() == "mine"


def test_a_built_in_recipe_is_fetched_on_first_use_unless_offline(server):
    assert "offline" in cli("build-graph", "imdb-paper", "--offline", *served(server), status=2).stderr
    assert not server.requests
    assert cli_json("build-graph", "imdb-paper", *served(server))["nodes"] == {"movie": 3, "director": 1, "actor": 3}


def test_build_graph_says_that_it_falls_back_to_imdb():
    assert 'using the built-in recipe "imdb"' in cli("build-graph", "--offline", status=2).stderr


@pytest.mark.parametrize("stray", ["ml-latest-small/README.txt", "../escaped.txt"])
def test_an_archive_is_unpacked_inside_its_folder(server, stray):
    with zipfile.ZipFile(body := io.BytesIO(), "w") as archive:
        archive.writestr("ml-latest-small/ratings.csv", "ratings")
        archive.writestr(stray, "text")
    server.routes["/ml.zip"], escapes = body.getvalue(), stray.startswith("..")
    cli("fetch", "movielens", "--data", "data", "--set", f"fetch.ratings.url={server.url}/ml.zip", status=2 * escapes)
    assert Path("data/ml-latest-small/ratings.csv").exists() == Path("data", stray).exists() == (not escapes)


@pytest.fixture
def tmdb(server, monkeypatch):
    """A mock of /configuration, /find/{external_id} and the image host, as TMDB's reference describes them."""

    def api(answer):
        def route(request):
            query = parse_qs(urlsplit(request.path).query)
            if query.get("api_key") != [KEY] and request.headers["Authorization"] != "Bearer a.b.c":
                return 401, {}, b'{"success": false, "status_code": 7}'
            assert "find" not in request.path or query["external_source"] == ["imdb_id"]
            return 200, {}, json.dumps(answer).encode()

        return route

    def found(**results):
        return api({"movie_results": [], "person_results": [], "tv_results": []} | results)

    server.routes |= {
        "/3/configuration": api(
            {"images": {"secure_base_url": f"{server.url}/t/p/", "poster_sizes": ["w92", "w342", "original"]}}
        ),
        "/3/find/tt1": found(movie_results=[{"poster_path": "/one.jpg", "overview": 'He said "go",\nand went.'}]),
        "/3/find/tt2": found(tv_results=[{"poster_path": None, "overview": "Café"}]),
        "/3/find/tt3": found(),
        "/t/p/w342/one.jpg": picture(format="JPEG"),
    }
    monkeypatch.setenv("TMDB_API_KEY", KEY)
    write_files({"data/movie_metadata.csv": TABLE})
    minimal = ["--set", "nodes.movie.numbers=[]", "--set", "nodes.movie.categories=[]"]
    return ["fetch", "imdb", "--posters", "--data", "data", "--set", f"tmdb.api={server.url}/3", *minimal]


@pytest.mark.parametrize("key", [KEY, "a.b.c"])
def test_posters_and_plots_are_fetched_resumably(server, tmdb, monkeypatch, key):
    monkeypatch.setenv("TMDB_API_KEY", key)
    poster = server.routes.pop("/t/p/w342/one.jpg")
    assert cli_json(*tmdb)["tmdb"] == {"titles": 3, "posters": 0, "plots": 2, "failed": {"HTTP 404": 1}}
    server.routes["/t/p/w342/one.jpg"] = poster
    server.requests.clear()
    assert cli_json(*tmdb)["tmdb"] == {"titles": 3, "posters": 1, "plots": 2, "failed": {}}
    assert [path.partition("?")[0] for path in server.requests] == ["/3/configuration", "/t/p/w342/one.jpg"]
    assert Path("data/posters/tt1.jpg").read_bytes() == poster
    assert pd.read_csv("data/plots.csv").to_numpy().tolist() == [["tt1", 'He said "go",\nand went.'], ["tt2", "Café"]]


def test_retry_after_is_obeyed(server, tmdb):
    answer, moments = server.routes["/3/find/tt1"], []

    def busy_once(request):
        moments.append(time.monotonic())
        return answer(request) if len(moments) > 1 else (429, {"Retry-After": "1"}, b'{"status_code": 25}')

    server.routes["/3/find/tt1"] = busy_once
    assert cli_json(*tmdb)["tmdb"]["posters"] == 1
    assert moments[1] - moments[0] >= 1


def test_the_key_is_never_shown_or_stored(server, tmdb, monkeypatch, tmp_path):
    server.routes["/3/find/tt3"] = lambda _: (400, {}, b"")
    assert KEY not in cli(*tmdb).output
    stored = [path for folder in (tmp_path, cache_folder()) for path in folder.rglob("*") if path.is_file()]
    assert stored and not any(KEY.encode() in path.read_bytes() for path in stored)
    monkeypatch.setenv("TMDB_API_KEY", "wrongsecret")
    refusal = cli(*tmdb, status=2).output
    assert "refused the key" in refusal and "wrongsecret" not in refusal


def test_a_recipe_cannot_send_the_key_elsewhere_unasked(server, tmdb):
    recipe = locate("imdb").read_text().replace("[tmdb]", f'[tmdb]\napi = "{server.url}/3"')
    write_files({"theirs.toml": recipe})
    refusal = cli("fetch", "theirs.toml", "--posters", "--data", "data", *tmdb[-4:], status=2).output
    assert "not TMDB's address" in " ".join(refusal.split())
    assert not server.requests


def test_tmdbs_terms_are_pointed_out_and_its_answers_expire(server, tmdb, monkeypatch):
    def asked_after(days):
        monkeypatch.setattr("aghe.io.web.tmdb.time", SimpleNamespace(time=lambda: time.time() + days * 24 * 3600))
        server.requests.clear()
        assert "forbid use for machine learning" in " ".join(cli(*tmdb).output.split())
        return any(path.startswith("/3/find/tt3") for path in server.requests)

    assert [asked_after(days) for days in (0, 179, 181, 182)] == [True, False, True, False]

import gc
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Each parallel worker keeps to a core: OpenMP threads that share one wait for each other, many times slower than one.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})

os.environ.setdefault("TRITON_INTERPRET", "1")  # Read when Triton is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # As the command line sets it.
settings.register_profile(
    "quick", max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

REAL_DATA = Path(os.environ.get("AGHE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise walk through all that the libraries made on import.


@pytest.fixture(autouse=True)
def own_folders(request, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The slow checks keep the user's cache, so that posters are encoded once.
    if not request.node.get_closest_marker("real_data"):
        monkeypatch.setenv("AGHE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(f"no real data at {REAL_DATA}; set AGHE_TEST_DATA")
    return REAL_DATA


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    """The recipe of a small synthetic catalogue."""
    from helpers import learn_posters_roughly

    from aghe.demo import write_catalogue

    learn_posters_roughly(monkeypatch)
    return write_catalogue(tmp_path / "catalogue", concerts=120)


@pytest.fixture
def server():
    """A local server. `routes` maps a path to its body, or to a function from the request to (status, headers, body)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            local.requests.append(self.path)
            route = local.routes.get(self.path.partition("?")[0], lambda _: (404, {}, b""))
            status, headers, body = route(self) if callable(route) else (200, {}, route)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            pass

    local = Server(("127.0.0.1", 0), Handler)
    local.routes, local.requests, local.url = {}, [], f"http://127.0.0.1:{local.server_port}"
    threading.Thread(target=local.serve_forever, args=[0.01], daemon=True).start()
    yield local
    local.shutdown()
    local.server_close()


@pytest.fixture
def ray():
    import ray  # Before aghe starts it, as a user's program may have.

    yield ray
    ray.shutdown()

"""`aghe serve`: listening on an address."""

import logging
import socket
import sys

import uvicorn

from aghe.errors import AgheError
from aghe.serve.app import create_app
from aghe.serve.guard import Access
from aghe.serve.live import LiveProject

log = logging.getLogger(__name__)

# While new vectors load, a request waits this long each time that numpy lets go of Python's lock. The default is 5 ms.
SWITCH_SECONDS = 0.0001


def bound(host: str, port: int) -> socket.socket:
    """A socket that holds the address `host` and `port`, and refuses connections until `run`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio sends small answers without delay only on a socket that names its protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise AgheError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port.") from None
    return listener


def run(live: LiveProject, access: Access, listener: socket.socket) -> None:
    """Answer from `live` the requests to `listener` that `access` allows, until the process is interrupted."""
    app = create_app(live, access)
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
    sys.setswitchinterval(SWITCH_SECONDS)
    listener.listen()
    host = f"[{access.host}]" if ":" in access.host else access.host
    log.info("Serving on http://%s:%d. The interface is described at /docs.", host, listener.getsockname()[1])
    uvicorn.Server(config).run([listener])

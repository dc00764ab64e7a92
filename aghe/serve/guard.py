"""Who may ask, and how much: the checks that a request passes before it is parsed."""

import hmac
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aghe.errors import AgheError
from aghe.serve.messages import MAX_BODY

# They hold none of the user's data, and a browser cannot send a token for them.
OPEN_PAGES = ("/docs", "/redoc", "/openapi.json")
HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


@dataclass(frozen=True)
class Access:
    """`host` is the address that the server listens on. With a `token`, every request must bear it."""

    host: str = "127.0.0.1"
    token: str | None = None

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise AgheError(
                f'Other machines can reach "{self.host}", so it needs a token. Set AGHE_TOKEN to a long secret, '
                'which clients send as "Authorization: Bearer TOKEN".'
            )


def is_loopback(host: str) -> bool:
    """Whether `host` is this machine alone. No name is looked up, since a stranger's may point here too."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Middleware that refuses a request for its Host, token, type or size."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app = app
        self.token = access.token
        self.checks_host = is_loopback(access.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if refusal:
            await refusal(scope, receive, send)
        else:
            await self.app(scope, _limited(receive), send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        # Otherwise any web page could read the answers, by pointing a name of its own at this machine.
        if self.checks_host and not _names_loopback(headers.get("host", "")):
            return JSONResponse({"detail": "The Host header must be localhost or a loopback address."}, 400)
        if self.token and scope["path"] not in OPEN_PAGES and not _bears(headers.get("authorization", ""), self.token):
            detail = 'Send the server\'s token as "Authorization: Bearer TOKEN".'
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if scope["method"] == "POST" and not headers.get("content-type", "").lower().startswith("application/json"):
            return JSONResponse({"detail": 'Send JSON, with "Content-Type: application/json".'}, 415)
        return None


def _names_loopback(host_header: str) -> bool:
    parts = HOST_HEADER.fullmatch(host_header)
    return parts is not None and is_loopback(parts["ipv6"] or parts["name"])


def _bears(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    # Starlette decodes headers as Latin-1, so this gives back the bytes that were sent.
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), token.encode())


def _limited(receive: Receive) -> Receive:
    """Counts the body as it arrives, since a request need not state its length."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, f"The body is over the limit of {MAX_BODY:,} bytes.")
        return message

    return counting

"""HTTP GET with limits on size, time and address, and retries."""

import asyncio
import ipaddress
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
import tenacity
import yarl

from aghe import __version__

Item = TypeVar("Item")

PRIVATE = "not a public address (see image_sources.allow_private_hosts)"
GIVEN_UP = "its host kept failing"
RETRIED = {408, 429, 500, 502, 503, 504}
ATTEMPTS = 3
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 120.0
FAILURES_IN_A_ROW = 10
_UNSENDABLE = re.compile(r'[^!-~]|["<>]|%(?![0-9A-Fa-f]{2})')
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Failure(Exception):
    """A request that failed. Its message never holds the URL, which may hold a key.

    Attributes:
        status: The HTTP status, if the server answered.
        retry: Whether the fault may pass.
        pause: The seconds that the server asked us to wait.
    """

    def __init__(self, cause: str, status: int | None = None, retry: bool = False, pause: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.retry = retry
        self.pause = pause


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, str]


def is_public(address: str) -> bool:
    """Whether an IP address, and any IPv4 address that it wraps, is on the public internet."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if ip in _NAT64:
        ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
    elif isinstance(ip, ipaddress.IPv6Address):
        ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _public_socket(target: Any) -> socket.socket:
    # Checked as each socket is made, so neither a redirect nor a second DNS answer gets round it.
    family, kind, protocol, _, address = target
    if not is_public(address[0]):
        raise OSError(0, PRIVATE)
    return socket.socket(family, kind, protocol)


@dataclass
class _Host:
    failures: int = 0  # In a row.
    next_start: float = 0.0  # By `time.monotonic`.


@dataclass
class Client:
    """Call `get` from within the function that is given to `for_each`.

    Attributes:
        max_bytes: The largest body that is taken.
        timeout: The seconds that one attempt may last.
        connections: How many items are handled at once.
        public_only: Whether to refuse addresses that are not public, also after a redirect.
        per_second: The most requests to start in a second, for each host.
    """

    max_bytes: int
    timeout: float
    connections: int
    public_only: bool
    per_second: float = float("inf")
    _hosts: defaultdict[str, _Host] = field(default_factory=lambda: defaultdict(_Host), init=False)
    _session: aiohttp.ClientSession = field(init=False)

    def for_each(self, items: Iterable[Item], handle: Callable[[Item], Awaitable[None]]) -> None:
        """Handle items concurrently. The loop has a thread of its own, as a notebook already runs one."""
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._handle_all(iter(items), handle))
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
        thread.start()
        try:
            thread.join()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            time.sleep(0.2)
            raise
        loop.close()
        error = task.exception()
        if isinstance(error, ExceptionGroup):
            raise error.exceptions[0]
        task.result()

    async def _handle_all(self, queue: Iterator[Item], handle: Callable[[Item], Awaitable[None]]) -> None:
        async def worker() -> None:
            for item in queue:
                await handle(item)

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_public_socket if self.public_only else None),
            timeout=aiohttp.ClientTimeout(total=self.timeout),
            headers={"User-Agent": f"aghe/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            requote_redirect_url=False,
            middlewares=[_send_as_written],
            # Through a proxy the address would be the proxy's, so a guarded client connects directly.
            trust_env=not self.public_only,
        )
        async with self._session, asyncio.TaskGroup() as group:
            for _ in range(self.connections):
                group.create_task(worker())

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        """A reply of status 200 or 304, after up to three attempts. Anything else raises `Failure`."""
        address = _address(url)
        host = self._hosts[f"{address.host}:{address.port}"]
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_is_worth_retrying),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=FIRST_PAUSE),
            reraise=True,
        )
        try:
            reply: Reply = await retrying(self._get_in_turn, host, address, headers)
        except Failure as failure:
            if failure.retry:
                host.failures += 1
            elif str(failure) != GIVEN_UP:
                host.failures = 0  # A missing file says nothing against its host.
            raise
        host.failures = 0
        return reply

    async def _get_in_turn(self, host: _Host, address: yarl.URL, headers: Mapping[str, str] | None) -> Reply:
        if host.failures >= FAILURES_IN_A_ROW:
            raise Failure(GIVEN_UP)
        while (wait := host.next_start - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        host.next_start = time.monotonic() + 1 / self.per_second
        try:
            return await self._get_once(address, headers)
        except Failure as failure:
            # A pause that the server asks for holds for every request to it.
            if failure.pause and _is_worth_retrying(failure):
                host.next_start = max(host.next_start, time.monotonic() + failure.pause)
            raise

    async def _get_once(self, address: yarl.URL, headers: Mapping[str, str] | None) -> Reply:
        try:
            async with self._session.get(address, headers=headers, max_redirects=6) as response:
                if response.status not in (200, 304):
                    pause = _seconds_to_wait(response.headers.get("Retry-After"))
                    raise Failure(f"HTTP {response.status}", response.status, response.status in RETRIED, pause)
                body = bytearray()
                async for chunk in response.content.iter_chunked(1 << 16):
                    body += chunk
                    if max(len(body), response.content_length or 0) > self.max_bytes:
                        raise Failure(f"larger than {self.max_bytes / 1e6:g} MB")
                return Reply(response.status, bytes(body), response.headers)
        except TimeoutError:
            raise Failure("timed out", retry=True) from None
        except (aiohttp.TooManyRedirects, aiohttp.RedirectClientError):
            raise Failure("a bad redirect") from None
        except ValueError:
            raise Failure("not a valid URL") from None
        except aiohttp.ClientError as error:
            if PRIVATE in str(error):
                raise Failure(PRIVATE) from None
            raise Failure("no connection", retry=True) from None


def _as_written(url: str) -> yarl.URL:
    """The URL with only what cannot be sent escaped. yarl would also decode `%2F`, and so break a signature."""
    parts = urlsplit(url)
    authority = yarl.URL(f"//{parts.netloc}").raw_authority
    path, query = (
        _UNSENDABLE.sub(lambda found: quote(found[0], errors="surrogateescape"), part)
        for part in (parts.path, parts.query)
    )
    return yarl.URL.build(scheme=parts.scheme, authority=authority, path=path, query_string=query, encoded=True)


async def _send_as_written(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """The same for the address that a redirect names."""
    request.url = _as_written(str(request.url))
    return await send(request)


def _address(url: str) -> yarl.URL:
    try:
        address = _as_written(url)
    except ValueError:
        raise Failure("not a valid URL") from None
    if address.scheme not in ("http", "https"):
        raise Failure("not an http or https URL")
    return address


def _is_worth_retrying(error: BaseException) -> bool:
    return isinstance(error, Failure) and error.retry and (error.pause or 0) <= LONGEST_PAUSE


def _seconds_to_wait(retry_after: str | None) -> float | None:
    """Retry-After is a number of seconds or a date (RFC 9110)."""
    if retry_after is None:
        return None
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None

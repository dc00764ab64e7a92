"""HTTP GET with limits on size, time and address, and retries."""

import asyncio
import ipaddress
import socket
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp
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
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Failure(Exception):
    """Its message never holds the URL, which may hold a key."""

    def __init__(self, cause: str, status: int | None = None, retry: bool = False, pause: float | None = None) -> None:
        super().__init__(cause)
        self.status, self.retry, self.pause = status, retry, pause


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, str]


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _public_socket(target: Any) -> socket.socket:
    # Checked as each socket is made, so neither a redirect nor a second DNS answer gets round it.
    family, kind, protocol, _, address = target
    if not is_public(address[0]):
        raise OSError(0, PRIVATE)
    return socket.socket(family, kind, protocol)


@dataclass
class Client:
    max_bytes: int
    timeout: float
    connections: int
    public_only: bool
    per_second: float = float("inf")
    _failures: Counter[str] = field(default_factory=Counter)
    _next_start: dict[str, float] = field(default_factory=dict)
    _session: aiohttp.ClientSession = field(init=False)

    def for_each(self, items: Iterable[Item], handle: Callable[[Item], Awaitable[None]]) -> None:
        """Handle items concurrently. The loop has a thread of its own, as a notebook already runs one."""
        queue, loop = iter(items), asyncio.new_event_loop()

        async def worker() -> None:
            for item in queue:
                await handle(item)

        async def work() -> None:
            connector = aiohttp.TCPConnector(limit=0, socket_factory=_public_socket if self.public_only else None)
            # Through a proxy the address would be the proxy's, so a guarded client connects directly.
            self._session = aiohttp.ClientSession(
                connector=connector,
                timeout=aiohttp.ClientTimeout(total=self.timeout),
                headers={"User-Agent": f"aghe/{__version__}"},
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=not self.public_only,
            )
            async with self._session, asyncio.TaskGroup() as group:
                for _ in range(self.connections):
                    group.create_task(worker())

        task = loop.create_task(work())
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
        thread.start()
        try:
            thread.join()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            time.sleep(0.2)
            raise
        loop.close()
        if isinstance(error := task.exception(), ExceptionGroup):
            raise error.exceptions[0]
        task.result()

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        try:
            address = yarl.URL(url)
        except ValueError:
            raise Failure("not a valid URL") from None
        if address.scheme not in ("http", "https"):
            raise Failure("not an http or https URL")
        host = f"{address.host}:{address.port}"
        for attempt in range(1, ATTEMPTS + 1):
            if self._failures[host] >= FAILURES_IN_A_ROW:
                raise Failure(GIVEN_UP)
            while (wait := self._next_start.get(host, 0) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next_start[host] = time.monotonic() + 1 / self.per_second
            try:
                reply = await self._get_once(address, headers)
            except Failure as failure:
                if not failure.retry or attempt == ATTEMPTS or (failure.pause or 0) > LONGEST_PAUSE:
                    # A missing file says nothing against its host.
                    self._failures[host] = self._failures[host] + 1 if failure.retry else 0
                    raise
                if failure.pause is None:
                    await asyncio.sleep(FIRST_PAUSE * 2 ** (attempt - 1))
                else:
                    self._next_start[host] = max(self._next_start[host], time.monotonic() + failure.pause)
            else:
                self._failures[host] = 0
                return reply
        raise AssertionError("the last attempt returns or raises")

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
            raise (Failure(PRIVATE) if PRIVATE in str(error) else Failure("no connection", retry=True)) from None


def _seconds_to_wait(retry_after: str | None) -> float | None:
    """Retry-After is a number of seconds or a date (RFC 9110)."""
    with suppress(ValueError, TypeError):
        return float(retry_after)  # type: ignore[arg-type]
    with suppress(ValueError, TypeError):
        return parsedate_to_datetime(str(retry_after)).timestamp() - time.time()
    return None

"""Images from URLs, kept in the user's cache under their digest."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from aghe.compute.runtime import Runtime, cache_folder
from aghe.io.cache import Cache
from aghe.io.files import replacing
from aghe.io.images.locate import Found
from aghe.recipe.settings import ImageSourceSettings

if TYPE_CHECKING:
    from aghe.io.web.client import Reply

NOT_DOWNLOADED = "not downloaded"
SAVE_EVERY = 32  # Downloads. An interrupted run loses no more.
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@dataclass(frozen=True)
class _Copy:
    """A downloaded image, as the cache's index describes it."""

    digest: str
    size: int
    validators: dict[str, str]  # The headers that ask its server whether it has changed.
    checked: float  # When its server last answered.

    @property
    def path(self) -> Path:
        return cache_folder() / "images" / self.digest[:2] / self.digest

    def is_whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.size


class _Copies:
    """The whole copies that the cache has of some URLs."""

    def __init__(self, urls: Sequence[str]) -> None:
        self._index = Cache("downloads")
        self._unsaved: dict[str, bytes] = {}
        entries = {url: json.loads(entry) for url, entry in self._index.get(urls).items()}
        copies = {url: _Copy(**entry) for url, entry in entries.items() if entry}
        self.by_url = {url: copy for url, copy in copies.items() if copy.is_whole()}

    def keep(self, url: str, reply: "Reply") -> None:
        if reply.status == 304 and url in self.by_url:
            self.by_url[url] = replace(self.by_url[url], checked=time.time())
        else:
            self.by_url[url] = _store(reply)
        self._unsaved[url] = json.dumps(asdict(self.by_url[url])).encode()
        if len(self._unsaved) >= SAVE_EVERY:
            self.save()

    def forget(self, url: str) -> None:
        if self.by_url.pop(url, None):
            self._unsaved[url] = b"{}"

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        self._index.put(unsaved)


def fetch_images(urls: Sequence[str], settings: ImageSourceSettings, runtime: Runtime) -> dict[str, Found]:
    """The cached file of each URL, or why it has none. Nothing is downloaded if `runtime` is offline.

    A copy older than `settings.revalidate_hours` is checked with its server, and kept if the server cannot answer.
    """
    copies = _Copies(urls)
    oldest = time.time() - 3600 * settings.revalidate_hours
    due = [url for url in urls if url not in copies.by_url or copies.by_url[url].checked <= oldest]
    failures = _download(due, copies, settings, runtime) if due and not runtime.offline else {}
    found: dict[str, Found] = {}
    for url in urls:
        copy = copies.by_url.get(url)
        found[url] = [(copy.digest, str(copy.path))] if copy else failures.get(url, NOT_DOWNLOADED)
    return found


def _download(urls: list[str], copies: _Copies, settings: ImageSourceSettings, runtime: Runtime) -> dict[str, str]:
    """Bring `copies` up to date, and return the cause of each failure."""
    from aghe.io.web.client import Client, Failure

    public_only = not settings.allow_private_hosts
    client = Client(int(settings.max_megabytes * 1e6), settings.timeout, settings.connections, public_only)
    failures = {}

    async def download(url: str) -> None:
        copy = copies.by_url.get(url)
        try:
            copies.keep(url, await client.get(url, copy.validators if copy else None))
        except Failure as failure:
            failures[url] = str(failure)
            if failure.status in (404, 410):
                copies.forget(url)
        bar.update()

    with runtime.progress("Downloading images", len(urls), "images") as bar:
        try:
            client.for_each(urls, download)
        finally:
            copies.save()
    return failures


def _store(reply: "Reply") -> _Copy:
    validators = {asking: reply.headers[name] for name, asking in _VALIDATORS.items() if name in reply.headers}
    copy = _Copy(hashlib.sha256(reply.body).hexdigest(), len(reply.body), validators, checked=time.time())
    with replacing(copy.path) as scratch:
        scratch.write_bytes(reply.body)
    return copy

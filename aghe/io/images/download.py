"""Images from URLs, kept in the user's cache under their digest."""

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aghe.compute.runtime import Runtime, cache_folder
from aghe.io.cache import Cache
from aghe.io.files import replacing
from aghe.io.images.locate import Found
from aghe.recipe.settings import ImageSourceSettings

NOT_DOWNLOADED = "not downloaded"
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def fetch_images(urls: Sequence[str], settings: ImageSourceSettings, runtime: Runtime) -> dict[str, Found]:
    """A copy older than `revalidate_hours` is checked with its server, and kept if the server cannot answer."""
    index = Cache("downloads")
    copies = {url: json.loads(entry) for url, entry in index.get(urls).items()}
    copies = {url: copy for url, copy in copies.items() if _is_whole(copy)}
    failures: dict[str, str] = {}
    oldest = time.time() - 3600 * settings.revalidate_hours
    due = [url for url in urls if url not in copies or copies[url]["checked"] <= oldest]
    if due and not runtime.offline:
        from aghe.io.web.client import Client, Failure

        public_only = not settings.allow_private_hosts
        client = Client(int(settings.max_megabytes * 1e6), settings.timeout, settings.connections, public_only)
        unsaved: dict[str, bytes] = {}

        async def download(url: str) -> None:
            try:
                reply = await client.get(url, copies[url]["validators"] if url in copies else None)
                if reply.status == 200 or url not in copies:
                    copies[url] = _store(reply.body)
                    copies[url]["validators"] = {
                        v: reply.headers[k] for k, v in _VALIDATORS.items() if k in reply.headers
                    }
                unsaved[url] = json.dumps(copies[url] | {"checked": time.time()}).encode()
            except Failure as failure:
                failures[url] = str(failure)
                if failure.status in (404, 410) and copies.pop(url, None):
                    unsaved[url] = b"{}"
            if len(unsaved) >= 32:
                index.put(unsaved)
                unsaved.clear()
            bar.update()

        with runtime.progress("Downloading images", len(due), "images") as bar:
            try:
                client.for_each(due, download)
            finally:
                index.put(dict(unsaved))
    return {
        url: [(copies[url]["digest"], str(_path(copies[url]["digest"])))]
        if url in copies
        else failures.get(url, NOT_DOWNLOADED)
        for url in urls
    }


def _path(digest: str) -> Path:
    return cache_folder() / "images" / digest[:2] / digest


def _is_whole(copy: dict[str, Any]) -> bool:
    return bool(copy) and (path := _path(copy["digest"])).is_file() and path.stat().st_size == copy["size"]


def _store(body: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(body).hexdigest()
    with replacing(_path(digest)) as scratch:
        scratch.write_bytes(body)
    return {"digest": digest, "size": len(body)}

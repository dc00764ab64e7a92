"""`aghe serve` on 100,000 generated items, at 300 recommendations a second on loopback, and while an update lands.

Requests leave on a fixed schedule, and each is timed from when it was due: a slow server cannot slow the load.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import pandas as pd
from common import aghe, compare
from generated import links

SIZES = ["small"]
ITEMS = 100_000
USERS = 20_000
LINKS = 400_000
RATE = 300
STEADY_SECONDS = 20
LONGEST_UPDATE = 300
MAX_WAITING = 1000  # The run ends early when this many requests are unanswered.

RECIPE = """
name = "shop"
tables.items.path = "items.parquet"
tables.clicks.path = "clicks_*.parquet"
nodes.item = { table = "items", id = "item", numbers = ["price"], categories = ["shelf"] }
recommend.relation = "clicked"

[edges.clicked]
table = "clicks"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
time = "time"
"""


def write_shop() -> pd.DataFrame:
    """Returns the last hundredth of the clicks, which is kept for the update."""
    rng = np.random.default_rng(0)
    items = np.arange(ITEMS)
    pd.DataFrame({"item": items, "price": rng.uniform(1, 100, ITEMS), "shelf": items % 100}).to_parquet("items.parquet")
    user, item = links(USERS, ITEMS, LINKS, groups=100)
    clicks = pd.DataFrame({"user": user, "item": item, "time": 1_600_000_000 + 60 * np.arange(LINKS)})
    clicks[: -LINKS // 100].to_parquet("clicks_1.parquet")
    Path("aghe.toml").write_text(RECIPE)
    return clicks[-LINKS // 100 :]


@contextmanager
def serving() -> Iterator[str]:
    """Yields the address of a server in a process of its own."""
    log = Path("server.txt")
    with log.open("w") as output:
        server = subprocess.Popen([sys.executable, "-m", "aghe", "serve", "--port", "0"], stderr=output)
    try:
        while not (address := re.search(r"http://127.0.0.1:\d+", log.read_text())):
            if server.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)
        yield address[0]
    finally:
        server.terminate()
        server.wait()


async def ask(session: aiohttp.ClientSession, user: int, due: float) -> float:
    """The seconds until a whole list came, or NaN for an error."""
    try:
        async with session.post("/recommend", json={"user": str(user), "k": 10}) as response:
            answer = await response.json()
    except (aiohttp.ClientError, TimeoutError):
        return np.nan
    return time.perf_counter() - due if len(answer.get("results", [])) == 10 else np.nan


async def load(session: aiohttp.ClientSession, seconds: float, done: Callable[[], bool]) -> str:
    users = np.random.default_rng(1).integers(USERS, size=int(RATE * seconds))
    start = time.perf_counter()
    asked: list[asyncio.Task[float]] = []
    waiting: set[asyncio.Task[float]] = set()
    for number, user in enumerate(users):
        if done() or len(waiting) >= MAX_WAITING:
            break
        due = start + number / RATE
        await asyncio.sleep(due - time.perf_counter())
        asked.append(asyncio.create_task(ask(session, user, due)))
        waiting.add(asked[-1])
        asked[-1].add_done_callback(waiting.discard)
    overloaded = ", ended early as the server fell behind" if len(waiting) >= MAX_WAITING else ""
    times = 1000 * np.array(await asyncio.gather(*asked))
    median, p99, worst = np.nanpercentile(times, [50, 99, 100])
    return (
        f"{len(times):,} requests at {len(times) / (time.perf_counter() - start):.0f} a second{overloaded}: "
        f"median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms, {np.isnan(times).sum()} errors"
    )


async def land_update(session: aiohttp.ClientSession) -> None:
    """Ends a little after the server has moved to the new vectors."""

    async def loaded() -> str:
        async with session.get("/health") as response:
            return (await response.json())["loaded"]

    before = await loaded()
    command = ["nice", sys.executable, "-m", "aghe", "update", "--threads", "1"]  # As the manual advises.
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    while await loaded() == before:
        await asyncio.sleep(0.5)
    await asyncio.sleep(2)


async def measure(address: str, new_clicks: pd.DataFrame) -> None:
    async with aiohttp.ClientSession(address, connector=aiohttp.TCPConnector(limit=32)) as session:
        print("Steady\n ", await load(session, STEADY_SECONDS, lambda: False), flush=True)
        new_clicks.to_parquet("clicks_2.parquet")
        update = asyncio.create_task(asyncio.wait_for(land_update(session), LONGEST_UPDATE))
        print("While an update runs and lands\n ", await load(session, LONGEST_UPDATE, update.done), flush=True)
        await update


def main(large: bool) -> None:
    new_clicks = write_shop()
    fitted = aghe("build-graph").then(aghe("embed", "--composition", "retrieval")).then(aghe("recommend", "user:0"))
    compare(f"Fitting {ITEMS:,} items and {LINKS:,} clicks", fitted)
    with serving() as address:
        asyncio.run(measure(address, new_clicks))

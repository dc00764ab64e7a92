"""Every command and its Python call on a generated catalogue: first, again, and what compiling costs."""

import shutil
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import TYPE_CHECKING

from common import aghe, apart, cache_in, timed
from generated import write_catalogue

if TYPE_CHECKING:
    from aghe import Project

STEPS = {
    "build-graph aghe.toml": lambda project: project.summary(),
    "embed": lambda project: project.embed(),
    "evaluate": lambda project: project.evaluate(),
    "evaluate --task cluster": lambda project: project.evaluate(task="cluster"),
    "evaluate --task link": lambda project: project.evaluate(task="link"),
    "recommend u1": lambda project: project.recommend("u1"),
    "recommend --all --out all.csv": lambda project: project.recommend(),
    "predict": lambda project: project.predict(),
    "similar p1": lambda project: project.similar("p1"),
    "similar --all --out all.csv": lambda project: project.similar(),
    "search w1": lambda project: project.search("w1"),
    "search w2": lambda project: project.search("w2"),
    "search --image photos/p1.png": lambda project: project.search(image="photos/p1.png"),
    "export": lambda project: project.export(),
    "report": lambda project: project.report(),
    "info": lambda project: project.info(),
    "add new.csv": lambda project: project.add("new.csv"),
    "withdraw new": lambda project: project.withdraw("new"),
    "update": lambda project: project.update(),
    "clean": lambda project: project.clean(),
}
NOT_REPEATABLE = ("add new.csv", "withdraw new")


@cache
def opened(workspace: str) -> "Project":
    from aghe import Project

    return Project.build(workspace=workspace)


def seconds_in_python(command: str, workspace: str) -> float:
    """Of the command's call. The project stays open between calls."""
    return timed(lambda: STEPS[command](opened(workspace)))[0]


def print_start_up() -> None:
    with cache_in("kernels", "NUMBA_CACHE_DIR"):
        compiling = aghe("demo", "-w", "first")
        compiled = aghe("demo", "-w", "second")
    print(f"aghe demo: {compiled}; the first time, compiling its kernels: {compiling}")
    print(f"aghe --help: {aghe('--help')}")


def main(large: bool) -> None:
    if not large:
        print_start_up()
    items = 100_000 if large else 400
    apart(write_catalogue, items)
    title = f"{items:,} products"
    print(f"{title:32}{'First':>9}{'Again':>9}{'Python':>9}{'Again':>9}{'Peak':>9}")
    with cache_in("cache"), ProcessPoolExecutor(1, get_context("spawn")) as python:
        init = aghe("init", "products.csv", "clicks_1.csv", "--images", "photos", "--out", "inferred.toml")
        print(f"{'init':32}{cell(init.seconds)}")
        for command in STEPS:
            if command == "update":
                shutil.copyfile("later.csv", "clicks_2.csv")
            print_step(command, python, large)


def print_step(command: str, python: Executor, large: bool) -> None:
    """To fit the large catalogue twice would double the run, so there Python uses what the command has fitted."""
    in_python = partial(python.submit, seconds_in_python, command, "from-commands" if large else "from-python")
    arguments = [*command.split(), "--workspace", "from-commands"]
    # A list for everyone is made anew each time, so a second run would only make the benchmark longer.
    repeats = command not in NOT_REPEATABLE and "--all" not in command
    first = aghe(*arguments)
    again = aghe(*arguments).seconds if repeats else None
    python_first = None if large and command in NOT_REPEATABLE else in_python().result()
    python_again = in_python().result() if repeats else None
    cells = "".join(map(cell, (first.seconds, again, python_first, python_again)))
    print(f"{command:32}{cells}{first.gigabytes:6.2f} GB", flush=True)


def cell(seconds: float | None) -> str:
    return f"{'-':>9}" if seconds is None else f"{seconds:7.2f} s"

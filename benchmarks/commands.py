"""Every command and its Python call on the demo's kind of catalogue: first, again, and what compiling costs."""

from functools import partial
from pathlib import Path

from common import aghe, apart, cache_in, timed

STEPS = {
    "build-graph catalogue/aghe.toml": lambda project: project.summary(),
    "embed": lambda project: project.embed(),
    "evaluate": lambda project: project.evaluate(),
    "evaluate --task cluster": lambda project: project.evaluate(task="cluster"),
    "evaluate --task link": lambda project: project.evaluate(task="link"),
    "predict": lambda project: project.predict(),
    "recommend v001": lambda project: project.recommend("v001"),
    "recommend --all --out all.csv": lambda project: project.recommend(),
    "similar c001": lambda project: project.similar("c001"),
    "similar --all --out all.csv": lambda project: project.similar(),
    "search banjo": lambda project: project.search("banjo"),
    "export": lambda project: project.export(),
    "report": lambda project: project.report(),
    "info": lambda project: project.info(),
    "add new.csv": lambda project: project.add("new.csv"),
    "update": lambda project: project.update(),
    "clean": lambda project: project.clean(),
}


def write_inputs(concerts: int) -> None:
    from aghe.demo import write_catalogue

    write_catalogue(Path("catalogue"), concerts)
    header, first_row = Path("catalogue/concerts.csv").read_text().splitlines()[:2]
    Path("new.csv").write_text(f"{header}\nnew{first_row}\n")


def seconds_in_python() -> list[float]:
    """Of each step, in one process."""
    from aghe import Project

    building, project = timed(lambda: Project.build("catalogue/aghe.toml", workspace="from-python"))
    seconds = [timed(partial(call, project))[0] for call in STEPS.values()]
    seconds[0] += building
    return seconds


def print_start_up() -> None:
    with cache_in("kernels", "NUMBA_CACHE_DIR"):
        compiling = aghe("demo", "-w", "first")
        compiled = aghe("demo", "-w", "second")
    print(f"aghe demo: {compiled}; the first time, compiling its kernels: {compiling}")
    print(f"aghe --help: {aghe('--help')}")


def main(large: bool) -> None:
    if not large:
        print_start_up()
    concerts = 10_000 if large else 400
    apart(write_inputs, concerts)

    title = f"{concerts:,} concerts"
    print(f"{title:32}   First   Again  Python     Peak")
    init = aghe("init", "catalogue/concerts.csv", "catalogue/visits.csv")
    print(f"{'init':32} {init.seconds:5.1f} s")
    for command, in_python in zip(STEPS, apart(seconds_in_python), strict=True):
        first = aghe(*command.split())
        again = "-" if command.startswith("add") else f"{aghe(*command.split()).seconds:.1f} s"
        print(
            f"{command:32} {first.seconds:5.1f} s {again:>7} {in_python:5.2f} s {first.gigabytes:5.2f} GB", flush=True
        )

"""Every command and its Python call on the demo's kind of catalogue: first, again, and what compiling costs."""

import os
from pathlib import Path

from common import aghe, apart, timed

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


def write(concerts: int) -> None:
    from aghe.demo import write_catalogue

    write_catalogue(Path("catalogue"), concerts)
    header, first = Path("catalogue/concerts.csv").read_text().splitlines()[:2]
    Path("new.csv").write_text(f"{header}\nnew{first}\n")


def from_python() -> list[float]:
    from aghe import Project

    building, project = timed(lambda: Project.build("catalogue/aghe.toml", workspace="from-python"))
    first, *rest = (timed(lambda call=call: call(project))[0] for call in STEPS.values())
    return [building + first, *rest]


def main(large: bool) -> None:
    if not large:
        os.environ["NUMBA_CACHE_DIR"] = str(Path("kernels").absolute())
        compiling, compiled = aghe("demo", "-w", "first"), aghe("demo", "-w", "second")
        del os.environ["NUMBA_CACHE_DIR"]
        print(
            f"aghe demo: {compiled}; the first time, compiling its kernels: {compiling}\naghe --help: {aghe('--help')}"
        )
    apart(write, concerts := 10_000 if large else 400)
    print(f"{f'{concerts:,} concerts':32}   First   Again  Python     Peak")
    print(f"{'init':32} {aghe('init', 'catalogue/concerts.csv', 'catalogue/visits.csv').seconds:5.1f} s")
    for command, called in zip(STEPS, apart(from_python), strict=True):
        first = aghe(*command.split())
        again = "      -" if command.startswith("add") else f"{aghe(*command.split()).seconds:5.1f} s"
        print(f"{command:32} {first.seconds:5.1f} s {again} {called:5.2f} s {first.gigabytes:5.2f} GB", flush=True)

"""The options that commands share, and the wrapper that adds them and reports errors."""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aghe.cli.layout import printable_lines
from aghe.errors import AgheError

if TYPE_CHECKING:
    from aghe.compute.runtime import Runtime
    from aghe.project import Project


def _shared(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Shared options", show_default=False)


def option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


RecipeArgument = Annotated[
    str | None,
    typer.Argument(metavar="[RECIPE]", help="A path or a built-in name. Default: ./aghe.toml.", show_default=False),
]
Data = Annotated[Path | None, option("--data", "DIR", "Where the recipe's relative paths start.")]
Compositions = Annotated[
    list[str] | None,
    option(
        "--composition",
        "C",
        "Of features, agg, metapath, sehgnn, edges and full, joined with +; or retrieval. Repeatable.",
    ),
]
Classifiers = Annotated[
    list[str] | None, option("--classifier", "K", "svm (default), xgboost, ensemble or sehgnn. Repeatable.")
]
Composition = Annotated[str | None, option("--composition", "C", "Default: the one embedded last.")]
Dim = Annotated[int | None, option("--dim", "N", "Reduce to this many dimensions. Default: 256 for full.")]
Cv = Annotated[str | None, option("--cv", "RxK", "R repeats of K stratified folds. Default: 5x10.")]
Formats = Annotated[
    list[str] | None,
    option("--format", "F", "parquet (default), pyg, npy, csv, recbole, mmrec, graphml or sehgnn. Repeatable."),
]
Out = Annotated[Path | None, option("--out", "DIR", "Where to export. Default: the workspace's export folder.")]


@dataclass(frozen=True)
class Shared:
    workspace: Annotated[Path | None, _shared("--workspace", "-w", metavar="DIR", help="Where results live.")] = None
    assignments: Annotated[
        list[str] | None, _shared("--set", metavar="KEY=VALUE", help="Change a recipe setting. Repeatable.")
    ] = None
    device: Annotated[str, _shared("--device", metavar="D", help="auto (default), cpu, cuda or mps.")] = "auto"
    threads: Annotated[int | None, _shared("--threads", metavar="N", help="Default: all cores.")] = None
    seed: Annotated[
        int | None, _shared("--seed", metavar="N", help="Of the embedding; for evaluate and predict, of the folds.")
    ] = None
    offline: Annotated[bool, _shared("--offline", help="Download nothing.")] = False
    ray: Annotated[str | None, _shared("--ray", metavar="ADDRESS", help='A Ray cluster to use, or "local".')] = None
    as_json: Annotated[bool, _shared("--json", help="Print the result as JSON.")] = False

    def settings(self, seeded: bool = True) -> dict[str, Any]:
        from aghe.recipe.load import parse_overrides

        settings = parse_overrides(self.assignments or [])
        if seeded and self.seed is not None:
            settings["seed"] = self.seed
        return settings

    def runtime(self, keep_queries: bool = False) -> "Runtime":
        from aghe.compute.runtime import Runtime, available_cores

        threads = available_cores() if self.threads is None else self.threads
        return Runtime(self.device, threads, self.offline, show_progress=True, ray=self.ray, keep_queries=keep_queries)

    def build(self, recipe: str | Path | None, data: Path | None) -> "Project":
        from aghe.project import Project

        return Project.build(
            recipe, data=data, workspace=self.workspace, settings=self.settings(), runtime=self.runtime()
        )

    def open(self, seeded: bool = False, keep_queries: bool = False) -> "Project":
        from aghe.project import Project

        return Project.open(self.workspace, settings=self.settings(seeded), runtime=self.runtime(keep_queries))

    def show(self, result: Any, as_text: Callable[[Any], str]) -> None:
        typer.echo(json.dumps(result, indent=2) if self.as_json else printable_lines(as_text(result)))


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the command's first parameter, a `Shared`, into options of its own."""

    @wraps(command)
    def run(**given: Any) -> None:
        shared = Shared(**{field.name: given.pop(field.name) for field in fields(Shared)})
        with reporting():
            command(shared, **given)

    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = [*own, *inspect.signature(Shared).parameters.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


class _Once(logging.Filter):
    """Each stage of `run` looks at the tables again, and would say the same of them."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._said
        self._said.add(message)
        return is_new


@contextmanager
def reporting() -> Iterator[None]:
    """Notes go to stderr. A mistake ends in one message and exit status 2."""
    log = logging.getLogger("aghe")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PrintableFormatter())
    handler.addFilter(_Once())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except BrokenPipeError:
        raise
    except (AgheError, OSError) as error:
        typer.echo(printable_lines(f"Error: {error}"), err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. Finished work is kept: run the command again to go on.", err=True)
        raise typer.Exit(130) from None
    finally:
        log.removeHandler(handler)

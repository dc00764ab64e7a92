"""The application that commands register with. Each imports the library only when it runs, so --help is instant."""

from collections.abc import Callable
from typing import Annotated

import typer

from aghe import __version__
from aghe.cli.options import with_shared_options

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command()(with_shared_options(function))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"aghe {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a catalogue into a graph, embed every node, score the embeddings, and export them."""

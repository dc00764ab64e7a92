"""The command that answers over HTTP."""

import importlib.util
import logging
from functools import partial
from typing import Annotated

import typer

from aghe.cli.app import command
from aghe.cli.options import Shared, option
from aghe.errors import AgheError

log = logging.getLogger(__name__)


@command
def serve(
    shared: Shared,
    host: Annotated[
        str, option("--host", "ADDRESS", "Default: 127.0.0.1. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="SECRET", envvar="AGHE_TOKEN", help="What each request must bear.")
    ] = None,
) -> None:
    """Answer recommend, similar and search over HTTP, and follow updates."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise AgheError('This needs FastAPI and uvicorn. Install aghe with its "serve" extra.')
    from aghe.project import Project
    from aghe.serve import server
    from aghe.serve.guard import Access
    from aghe.serve.live import LiveProject

    access = Access(host, token)
    runtime = shared.runtime()
    # Bound first, so that a port in use is reported before anything is loaded.
    with server.bound(host, port) as listener, runtime.in_force():
        project = shared.open(seeded=True)
        unfitted = project.unfitted()
        if unfitted:
            log.info("The workspace lacks %s, which is fitted first.", " and ".join(unfitted))
            project.warm_up()
        pinned = partial(Project.open, project.workspace, settings=shared.settings(), runtime=runtime, follow=False)
        server.run(LiveProject(pinned), access, listener)

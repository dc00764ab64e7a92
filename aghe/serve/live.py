"""The project that answers requests, and its replacement after an update."""

import logging
import multiprocessing
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import psutil

from aghe.errors import AgheError
from aghe.project import Project

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
RETRY_SECONDS = 10
LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows has classes, and others a niceness.


class LiveProject:
    """Holds a warm project. Its successor is loaded beside it, so that no request waits or fails.

    Args:
        open_project: Opens the workspace as it is stored now, pinned so that later commands do not change it. It is
            sent to another process, so it cannot be a lambda.
    """

    def __init__(self, open_project: Callable[[], Project]) -> None:
        self._open_project = open_project
        self.problem: str | None = None
        self._use(self._opened())

    def _opened(self) -> Project:
        project = self._open_project()
        unfitted = project.unfitted()
        if unfitted:
            raise AgheError(f"The current space lacks {unfitted[0]}. Run `aghe embed --composition {unfitted[0]}`.")
        return project

    def _use(self, project: Project) -> None:
        project.warm_up()
        self.project = project
        self.loaded = datetime.now(UTC)

    def refresh(self) -> None:
        """Move to the workspace's vectors if they have changed. If that fails, the present ones stay in use."""
        try:
            if self.project.is_stale():
                successor = self._opened()
                _prepare_apart(self._open_project)
                self._use(successor)
                log.info("Moved to the new vectors, in the space %s.", self.project.space)
            self.problem = None
        except Exception as error:  # Whatever went wrong, what is loaded can still answer.
            if self.problem != str(error):
                log.warning("The earlier vectors stay in use, as the new ones could not be loaded: %s", error)
            self.problem = str(error)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Refresh in a thread, for as long as the block runs."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(POLL_SECONDS if self.problem is None else RETRY_SECONDS):
                self.refresh()

        # A daemon, so that stopping the server does not wait for a load.
        threading.Thread(target=follow, name="aghe-follow", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _prepare_apart(open_project: Callable[[], Project]) -> None:
    """Have another process store the indexes and counts that follow an update. Here, they would hold up requests."""
    process = multiprocessing.get_context("spawn").Process(target=_prepare, args=[open_project], daemon=True)
    process.start()
    process.join()


def _prepare(open_project: Callable[[], Project]) -> None:
    with suppress(psutil.AccessDenied):  # It is lower already.
        psutil.Process().nice(LOW_PRIORITY)
    logging.disable()
    with suppress(AgheError, OSError, KeyboardInterrupt):  # The server meets the same, and reports it.
        open_project().warm_up()

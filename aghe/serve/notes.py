"""Warnings about one request go to whoever asked, and not into the server's log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    """Yields the list that gathers this block's warnings, while `warnings_as_notes` is in force."""
    notes: list[str] = []
    before = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(before)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Divert what aghe logs inside `taking_notes`. All else goes where it went."""
    logger = logging.getLogger("aghe")
    printers = list(logger.handlers)
    taker = _NoteTaker(logging.WARNING)
    for printer in printers:
        printer.addFilter(_is_outside_a_request)
    logger.addHandler(taker)
    try:
        yield
    finally:
        logger.removeHandler(taker)
        for printer in printers:
            printer.removeFilter(_is_outside_a_request)


class _NoteTaker(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notes = _notes.get()
        if notes is not None:
            notes.append(record.getMessage())


def _is_outside_a_request(_: logging.LogRecord) -> bool:
    return _notes.get() is None

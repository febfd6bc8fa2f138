"""Stopping worker threads, which Ctrl-C does not reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

# A job within a job has two events, and either one stops it.
_events: ContextVar[tuple[Event, ...]] = ContextVar("events", default=())


class Cancelled(BaseException):
    """Nobody waits for this thread's result. Like KeyboardInterrupt, it is not an Exception."""


def check_cancelled() -> None:
    """Raise `Cancelled` if this thread works for a job that was abandoned."""
    for event in _events.get():
        if event.is_set():
            raise Cancelled


@contextmanager
def cancelled_by(event: Event) -> Iterator[None]:
    """Make `check_cancelled` raise within the block, once `event` is set."""
    token = _events.set((*_events.get(), event))
    try:
        check_cancelled()
        yield
    finally:
        _events.reset(token)

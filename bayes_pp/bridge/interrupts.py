"""Make Ctrl-C stop a whole call, whatever the code underneath does with the KeyboardInterrupt.

Numba turns it into a SystemError, finalisers and callbacks drop it, and a broad `except` then takes it for a
failure or never sees it. So the press itself is recorded, by a signal handler, and raised again later.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any


@dataclass
class _Recorder:
    """A handler of SIGINT that remembers whether the handler it replaced raised KeyboardInterrupt."""

    replaced: Callable[[int, FrameType | None], Any]
    pressed: bool = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.replaced(number, frame)
        except KeyboardInterrupt:
            self.pressed = True
            raise


@dataclass
class Ending:
    """How a block under `until_interrupted` ended."""

    interrupted: bool = False


def stop_if_interrupted() -> None:
    """Raise KeyboardInterrupt if Ctrl-C was pressed since the outermost guard began.

    Call it first in a broad `except`, and between the stages of a long job.
    """
    handler = _handler()
    if isinstance(handler, _Recorder) and handler.pressed:
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """A block, or a decorated function, that ends in KeyboardInterrupt if Ctrl-C is pressed during it."""
    with _recording():
        stop_if_interrupted()
        try:
            yield
        except Exception:
            stop_if_interrupted()
            raise
        stop_if_interrupted()


@contextmanager
def until_interrupted() -> Iterator[Ending]:
    """A block that Ctrl-C ends quietly, for a call that then returns its results so far.

    Inside another guard the KeyboardInterrupt is raised instead, since it is the outer call that must stop.
    """
    outcome = Ending()
    nested = isinstance(_handler(), _Recorder)
    try:
        with interruptible():
            yield outcome
    except KeyboardInterrupt:
        if nested:
            raise
        outcome.interrupted = True


@contextmanager
def _recording() -> Iterator[None]:
    handler = _handler()
    if isinstance(handler, _Recorder) or not callable(handler):  # recorded already, or never raised
        yield
        return
    try:
        signal.signal(signal.SIGINT, _Recorder(handler))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _handler() -> Any:
    """The handler of SIGINT, or None in a thread that signals do not reach."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None

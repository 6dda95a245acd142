"""One line that says what a long job is doing, in a terminal or a notebook, and then disappears."""

import time
from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from .text import printable

REFRESHES_PER_SECOND = 4


class StatusLine:
    """A context manager. A job names each `stage`, and may add a `detail` as often as it likes."""

    def __init__(self, shown: bool) -> None:
        console = Console(stderr=True)
        self._stage = ""
        self._line = _HiddenLine()
        if shown and console.is_jupyter:
            self._line = _NotebookLine()
        elif shown and console.is_terminal:
            self._line = _TerminalLine(console)

    def stage(self, name: str, detail: str = "") -> None:
        self._stage = printable(name)
        self._line.show(f"{self._stage}  {detail}", at_once=True)

    def detail(self, detail: str) -> None:
        self._line.show(f"{self._stage}  {detail}", at_once=False)

    def __enter__(self) -> Self:
        self._line.open()
        return self

    def __exit__(self, *error: object) -> None:
        self._line.close()


class _HiddenLine:
    """A line that is shown nowhere, as suits a log file."""

    def open(self) -> None:
        pass

    def show(self, words: str, at_once: bool) -> None:
        pass

    def close(self) -> None:
        pass


class _TerminalLine(_HiddenLine):
    def __init__(self, console: Console) -> None:
        self._progress = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=REFRESHES_PER_SECOND,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=None)

    def open(self) -> None:
        self._progress.start()

    def show(self, words: str, at_once: bool) -> None:
        self._progress.update(self._task, description=words)

    def close(self) -> None:
        self._progress.stop()


class _NotebookLine(_HiddenLine):
    """Plain text, replaced in place. Rich would use a widget, which a saved notebook shows as an error."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle = DisplayHandle()
        self._shown_at = 0.0

    def open(self) -> None:
        self._handle.display({"text/plain": ""}, raw=True)

    def show(self, words: str, at_once: bool) -> None:
        if at_once or time.monotonic() - self._shown_at > 1 / REFRESHES_PER_SECOND:
            self._shown_at = time.monotonic()
            self._handle.update({"text/plain": words}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)

"""One line that says what a long job is doing, in a terminal or a notebook, and then disappears."""

from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from .text import printable


class StatusLine:
    def __init__(self, shown: bool) -> None:
        console = Console(stderr=True)
        self._progress = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}  {task.fields[detail]}", markup=False),
            console=console,
            disable=not (shown and (console.is_terminal or console.is_jupyter)),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=None, detail="")

    def stage(self, name: str, detail: str = "") -> None:
        self._progress.update(self._task, description=printable(name), detail=detail)

    def detail(self, detail: str) -> None:
        self._progress.update(self._task, detail=detail)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._progress.disable:  # stopping would print a blank line
            self._progress.stop()

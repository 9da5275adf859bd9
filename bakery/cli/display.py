"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import logging
import os
import sys
import time
from typing import TYPE_CHECKING

from bakery.core import times

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def _words(record: logging.LogRecord) -> str:
    if record.levelno >= logging.WARNING:
        return f"warning: {record.getMessage()}"
    return record.getMessage()


def _ending(record: logging.LogRecord) -> str:
    facts = vars(record)
    if facts["ok"]:
        outcome = "done in"
    elif facts["interrupted"]:
        outcome = "interrupted after"
    else:
        outcome = "failed after"
    return f"{record.getMessage()}: {outcome} {times.human(facts['seconds'])}"


class PlainHandler(logging.Handler):
    """Prints a line for each record, with the time since the command began."""

    def __init__(self) -> None:
        super().__init__()
        self.started = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        phase = getattr(record, "phase", None)
        line = _ending(record) if phase == "end" else _words(record)
        if phase in ("detail", "reminder"):
            line = f"  {line}"
        minutes, seconds = divmod(int(record.created - self.started), 60)
        try:
            print(f"[{minutes:02}:{seconds:02}] {line}", file=sys.stderr, flush=True)
        except OSError:  # a closed pipe must not stop a clean-up
            self.setLevel(logging.CRITICAL)


class LiveHandler(logging.Handler):
    """Keeps each step under way on the terminal: its clock and title, and under them what it is doing."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._steps: dict[int | None, list[TaskID]] = {}  # by thread, the innermost last

    def _start(self) -> "Progress":
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
        from rich.table import Column

        # The words get the width that is left. Rich would otherwise narrow all columns, the clock's too.
        rest_of_line = Column(ratio=1, no_wrap=True, overflow="ellipsis")
        words = TextColumn("{task.description}{task.fields[detail]}", markup=False, table_column=rest_of_line)
        columns = (SpinnerColumn(), TimeElapsedColumn(), words)
        bar = Progress(*columns, console=Console(stderr=True), expand=True, transient=True, redirect_stdout=False)
        bar.start()
        return bar

    def emit(self, record: logging.LogRecord) -> None:
        phase = getattr(record, "phase", None)
        steps = self._steps.setdefault(record.thread, [])
        if phase == "reminder":  # the live line has a clock of its own
            return
        if phase == "start":
            if self._bar is None:
                self._bar = self._start()
            steps.append(self._bar.add_task(record.getMessage(), detail=""))
        elif self._bar and steps and phase == "detail":
            self._bar.update(steps[-1], detail=f"\n  {record.getMessage()}")
        elif self._bar and steps and phase == "end":
            self._bar.remove_task(steps.pop())
            if not self._bar.tasks:
                self._bar.stop()
                self._bar = None
            self._print(_ending(record))
        else:
            self._print(_words(record))

    def _print(self, line: str) -> None:
        try:
            if self._bar:
                self._bar.console.print(line, markup=False, highlight=False, soft_wrap=True)
            else:
                print(line, file=sys.stderr)
        except OSError:
            self.setLevel(logging.CRITICAL)


def attach() -> None:
    """Show bakery's progress on standard error from now on."""
    live = sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
    log = logging.getLogger("bakery")
    log.handlers = [LiveHandler() if live else PlainHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False

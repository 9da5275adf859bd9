"""Progress as log records. The command line shows them; a program may attach its own handler."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bakery.core import redact, times

# Without these reminders, a slow task and a hung one look the same in a log.
REMINDER_SECONDS = 180.0

log = logging.getLogger("bakery")


def _mask(record: logging.LogRecord) -> bool:
    """Mask a record before any handler sees it, a program's own too."""
    record.msg = redact.text(record.getMessage())
    record.args = ()
    return True


log.addFilter(_mask)


class _ThreadState(threading.local):
    label = ""
    reminders: "Reminders | None" = None


_thread = _ThreadState()


def label(name: str) -> None:
    """Put `name` before this thread's lines, to tell them from those of other threads."""
    _thread.label = f"{name}| " if name else ""


def _labelled(message: str) -> str:
    return _thread.label + message


def note(message: str) -> None:
    """Tell the user something."""
    log.info("%s", _labelled(message))


def warn(message: str) -> None:
    log.warning("%s", message)


class _Task:
    """What a step is doing, and since when."""

    def __init__(self, name: str) -> None:
        self.reminder = _labelled(f"{name}: still running after")
        self.started = time.monotonic()
        self.last_mentioned = self.started


class Reminders:
    """The reminders of one step: they name its task whenever that has gone on for REMINDER_SECONDS more."""

    def __init__(self, title: str) -> None:
        self.task = _Task(title)
        self.has_inner_step = False
        self.finished = threading.Event()

    def remind_if_due(self) -> None:
        task = self.task
        now = time.monotonic()
        if self.has_inner_step or now - task.last_mentioned < REMINDER_SECONDS:
            return
        task.last_mentioned = now
        log.info("%s %s", task.reminder, times.human(now - task.started), extra={"phase": "reminder"})

    def run(self) -> None:
        """Give reminders until the step ends."""
        while not self.finished.wait(REMINDER_SECONDS / 60):
            self.remind_if_due()


def current_reminders() -> Reminders | None:
    """The reminders of this thread's innermost step."""
    return _thread.reminders


@contextmanager
def _reminding(title: str) -> Iterator[None]:
    outer = current_reminders()
    reminders = Reminders(title)
    # A thread of its own, because the step's is the one that is stuck.
    threading.Thread(target=reminders.run, daemon=True).start()
    _thread.reminders = reminders
    if outer:
        outer.has_inner_step = True
    try:
        yield
    finally:
        reminders.finished.set()
        _thread.reminders = outer
        if outer:
            outer.has_inner_step = False


def detail(message: str) -> None:
    """Say what the current step is doing now, such as an Ansible task."""
    if reminders := current_reminders():
        reminders.task = _Task(message)
    log.info("%s", _labelled(message), extra={"phase": "detail"})


@contextmanager
def step(title: str, timings: dict[str, float] | None = None, key: str = "") -> Iterator[None]:
    """Announce a stage, and add its seconds to `timings[key]` even if it fails."""
    log.info("%s", title, extra={"phase": "start"})
    started = time.monotonic()
    ok = False
    interrupted = False
    try:
        with _reminding(title):
            yield
        ok = True
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        seconds = time.monotonic() - started
        if timings is not None:
            timings[key] = round(timings.get(key, 0) + seconds, 2)
        log.info("%s", title, extra={"phase": "end", "seconds": seconds, "ok": ok, "interrupted": interrupted})

"""Reminders of a task that runs long."""

import logging
import threading
from types import SimpleNamespace

import pytest

from bakery.cli import display
from bakery.core import progress


@pytest.fixture
def attach(monkeypatch):
    """Gives a function that makes its arguments the log's only handlers."""
    level = progress.log.level
    progress.log.setLevel(logging.INFO)
    yield lambda *handlers: monkeypatch.setattr(progress.log, "handlers", list(handlers))
    progress.log.setLevel(level)
    progress.label("")


@pytest.fixture
def pass_minutes(monkeypatch):
    """Gives a function that moves the clock a minute at a time, and does the watching threads' work."""
    clock, watching = SimpleNamespace(now=0), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress.Reminders, "run", lambda self: None)

    def advance(minutes):
        watching.append(progress.current_reminders())
        for _ in range(minutes):
            clock.now += 60
            for reminders in watching:
                if not reminders.finished.is_set():
                    reminders.remind_if_due()

    return advance


def reminders_in(capsys):
    return [line.partition("]")[2].strip() for line in capsys.readouterr().err.splitlines() if "still" in line]


def test_a_long_task_is_named_every_three_minutes_and_short_ones_never(attach, pass_minutes, capsys):
    attach(display.PlainHandler())
    progress.label("base")
    with progress.step("Bake base"):
        for task, minutes in [("Install conda", 2), ("Install CUDA", 2), ("Build GDRCopy", 7), ("Clean up", 2)]:
            progress.detail(task)
            pass_minutes(minutes)
    assert reminders_in(capsys) == [
        "base| Build GDRCopy: still running after 3m00s",
        "base| Build GDRCopy: still running after 6m00s",
    ]


def test_only_the_innermost_step_is_named(attach, pass_minutes, capsys):
    attach(display.PlainHandler())
    with progress.step("Launch"):
        pass_minutes(1)
        with progress.step("Clean up"):
            pass_minutes(4)
        pass_minutes(1)
    assert reminders_in(capsys) == ["Clean up: still running after 3m00s", "Launch: still running after 6m00s"]


def test_a_terminal_gets_no_reminders(attach, pass_minutes, capsys):
    attach(display.LiveHandler())
    with progress.step("Bake base"):
        pass_minutes(10)
    assert reminders_in(capsys) == []


def test_a_step_that_is_blocked_is_still_named_and_its_watcher_ends_with_it(attach, monkeypatch):
    monkeypatch.setattr(progress, "REMINDER_SECONDS", 0.01)
    reminded, watchers = threading.Event(), []

    class Listener(logging.Handler):
        def emit(self, record):
            if record.phase == "reminder":
                watchers.append(threading.current_thread())
                reminded.set()

    attach(Listener())
    with progress.step("Bake base"):
        assert reminded.wait(120)
    watchers[0].join(120)
    assert not watchers[0].is_alive()

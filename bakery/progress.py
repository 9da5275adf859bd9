"""Progress as log records. The command line shows them; a program may attach its own handler."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("bakery")
_thread = threading.local()


def label(name: str) -> None:
    """Tell this thread's lines apart from those of others."""
    _thread.label = f"{name}| " if name else ""


def _labelled(message: str) -> str:
    return f"{getattr(_thread, 'label', '')}{message}"


def note(message: str) -> None:
    log.info("%s", _labelled(message))


def warn(message: str) -> None:
    log.warning("%s", message)


def detail(message: str) -> None:
    """What the current step is doing now, such as an Ansible task."""
    log.info("%s", _labelled(message), extra={"phase": "detail"})


@contextmanager
def step(title: str, timings: dict[str, float] | None = None, key: str = "") -> Iterator[None]:
    """Announce a stage, and add its seconds to `timings[key]` even if it fails."""
    log.info("%s", title, extra={"phase": "start"})
    started = time.monotonic()
    ok = False
    try:
        yield
        ok = True
    finally:
        seconds = time.monotonic() - started
        if timings is not None:
            timings[key] = round(timings.get(key, 0) + seconds, 2)
        log.info("%s", title, extra={"phase": "end", "seconds": seconds, "ok": ok})

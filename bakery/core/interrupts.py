"""Ctrl-C and other stop signals: passing them on to worker threads, and putting them off during clean-up."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_worker = threading.local()


def check_cancelled() -> None:
    """Signals reach only the main thread; this is how a worker of `side_by_side` gets its Ctrl-C, once."""
    event = getattr(_worker, "cancel", None)
    if event and event.is_set():
        _worker.cancel = None
        raise KeyboardInterrupt


@contextmanager
def _handling_stop_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Under nohup a hang-up must stay ignored.
    numbers = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and a hang-up as Ctrl-C, so that clean-up runs for them too."""

    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt

    with _handling_stop_signals(interrupt):
        yield


@contextmanager
def shielded() -> Iterator[None]:
    """Put interrupts off until the block ends: a second Ctrl-C must not leak an instance."""
    received: list[int] = []
    cancel, _worker.cancel = getattr(_worker, "cancel", None), None
    try:
        with _handling_stop_signals(lambda number, frame: received.append(number)):
            yield
    finally:
        _worker.cancel = cancel
    if received:
        raise KeyboardInterrupt


@contextmanager
def side_by_side(workers: int) -> Iterator[Callable[[Callable[[], T]], Future[T]]]:
    """Gives a function that starts work. If the block is interrupted, so is the work, and its clean-up is awaited."""
    cancel, pool = (
        threading.Event(),
        ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "cancel", cancel)),
    )
    try:
        yield pool.submit
    finally:
        cancel.set()
        with shielded():
            pool.shutdown(cancel_futures=True)

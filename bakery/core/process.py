"""The one place that starts programs, and the rules for interrupts and waiting."""

import atexit
import gc
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.progress import log

T = TypeVar("T")
Argv = Sequence[str | Path]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


_worker = threading.local()


def check_cancelled() -> None:
    """Signals reach only the main thread; this is how a worker of `side_by_side` gets its Ctrl-C, once."""
    event = getattr(_worker, "cancel", None)
    if event and event.is_set():
        _worker.cancel = None
        raise KeyboardInterrupt


def python(module: str, *arguments: str | Path) -> list[str]:
    """Run one of our modules. -P keeps a folder named `bakery` in the user's project from shadowing us."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def collect_less() -> None:
    """For our own programs. Loading AWS's models makes millions of objects and no garbage, and so does the exit."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def restart_in_utf8() -> None:
    """bakery's files and output are UTF-8 in any locale, and Python takes that setting only as it starts."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def find(program: str) -> str | None:
    """Prefers bakery's own environment, whose scripts need not be on PATH."""
    return shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)


def tail(text: str, lines: int = 20) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])


def _missing(argv: Argv) -> BakeryError:
    return BakeryError(f"{argv[0]} is not installed.", "Install it; `bakery doctor` lists what is needed.")


def run(
    argv: Argv,
    *,
    check: bool = True,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run to the end and capture the output. A failure quotes the command."""
    words = [str(word) for word in argv]
    log.debug("run: %s", shlex.join(words))
    try:
        done = subprocess.run(
            words, cwd=cwd, env=env, input=stdin, timeout=timeout, capture_output=True, errors="replace"
        )
    except FileNotFoundError as error:
        raise _missing(argv) from error
    except subprocess.TimeoutExpired as error:
        raise BakeryError(f"`{shlex.join(words)}` took more than {error.timeout:.0f} s.") from error
    if check and done.returncode:
        raise BakeryError(f"`{shlex.join(words)}` exited {done.returncode}.", details=tail(done.stdout + done.stderr))
    return done


def spawn(
    argv: Argv, output: IO[bytes] | int, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Start a program in a process group of its own, out of reach of the terminal's Ctrl-C."""
    words = [str(word) for word in argv]
    log.debug("start: %s", shlex.join(words))
    try:
        return subprocess.Popen(
            words,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise _missing(argv) from error


def end_group(child: subprocess.Popen[bytes], grace: float) -> None:
    """Stop a spawned program and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace)
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def await_end(pid: int) -> None:
    """Of any process, not only a child. Linux only."""
    with suppress(ProcessLookupError):
        handle = os.pidfd_open(pid)
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        poller.poll()
        os.close(handle)


def stream(
    argv: Argv,
    on_line: Callable[[str], None],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    grace: float = 1,
    on_silence: Callable[[], None] = lambda: None,
) -> int:
    """Run a program, passing on each line as it comes. Whatever happens, none of its processes is left.

    `on_silence` is called several times a second while the program prints nothing, and may raise to end it.
    """
    child = spawn(argv, subprocess.PIPE, cwd, env)
    assert child.stdout
    deadline = time.monotonic() + timeout
    pending = b""
    try:
        while time.monotonic() < deadline:
            check_cancelled()
            if not select.select([child.stdout], [], [], 0.2)[0]:
                if child.poll() is None:
                    on_silence()
                    continue
                break
            chunk = os.read(child.stdout.fileno(), 65536)
            if not chunk:
                break
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                on_line(line.decode(errors="replace"))
        else:
            raise TimeoutError
        if pending:
            on_line(pending.decode(errors="replace"))
        return child.wait()
    finally:
        end_group(child, grace)
        child.stdout.close()


def wait_for(probe: Callable[[], T | None], what: str, timeout: float, longest_pause: float = 5) -> T:
    """Poll until `probe` gives something true: often at first, then more gently."""
    started = time.monotonic()
    while not (result := probe()):
        check_cancelled()
        waited = time.monotonic() - started
        if waited > timeout:
            raise BakeryError(f"Gave up after {times.human(timeout)} waiting for {what}.", "Try again.")
        time.sleep(min(longest_pause, 0.05 + waited / 10))
    return result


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

"""The one place that starts programs."""

import codecs
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from bakery.core import excerpts, interrupts, lines
from bakery.core.errors import BakeryError
from bakery.core.progress import log

Argv = Sequence[str | Path]
Completed = subprocess.CompletedProcess[str]

EARLIER_LINES = "[earlier lines are left out]"
_LONGEST_QUOTED_LINE = 2000


def python(module: str, *arguments: str | Path) -> list[str]:
    """The command that runs one of our modules. -P keeps a user's folder named `bakery` from shadowing ours."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def find(program: str) -> str | None:
    """The path of a program, looked for first in bakery's own environment, whose scripts need not be on PATH."""
    return shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)


def tail(text: str, count: int = 20) -> str:
    """The last lines of a text, for a message. It says so if there were more, or if one is too long to quote."""
    last = _last_lines(text, count + 1)
    quoted = [quotable(line) for line in last[-count:]]
    return "\n".join([EARLIER_LINES, *quoted] if len(last) > count else quoted)


def last_line(text: str) -> str:
    """The last line that is not blank, as `tail` would quote it."""
    return "".join(map(quotable, _last_lines(text, 1)))


def quotable(line: str) -> str:
    """The line, or only its end if it is too long for a message."""
    return excerpts.ending(line, _LONGEST_QUOTED_LINE)


def _last_lines(text: str, count: int) -> list[str]:
    # A text of many lines is not split whole. `splitlines` then also ends a line at a carriage return.
    ending = "\n".join(text.strip().rsplit("\n", count)[-count:])
    return ending.splitlines()[-count:]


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
    inherit: Sequence[int] = (),
) -> Completed:
    """Run a program to its end and capture its output. With `check`, a failure raises and quotes the command.

    `inherit` holds the descriptors of open files that the program gets too.
    """
    words = [str(word) for word in argv]
    log.debug("run: %s", shlex.join(words))
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env=env,
            input=stdin,
            timeout=timeout,
            capture_output=True,
            errors="replace",
            pass_fds=inherit,
        )
    except FileNotFoundError as error:
        raise _missing(argv) from error
    except subprocess.TimeoutExpired as error:
        raise BakeryError(f"`{shlex.join(words)}` took more than {error.timeout:.0f} s.") from error
    if check and done.returncode:
        raise BakeryError(f"`{shlex.join(words)}` exited {done.returncode}.", details=tail(done.stdout + done.stderr))
    return done


def attach(argv: Argv) -> int:
    """Run a program on our own standard input and output, and give its exit status as a shell would."""
    words = [str(word) for word in argv]
    log.debug("run: %s", shlex.join(words))
    try:
        child = subprocess.Popen(words)
    except FileNotFoundError as error:
        raise _missing(argv) from error
    try:
        code = child.wait()
    finally:
        child.terminate()  # not SIGKILL, after which ssh would leave the terminal in raw mode
    return code if code >= 0 else 128 - code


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
    """Wait until a process has ended, even one that is not our child. This works on Linux only."""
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
    """Run a program, pass on each line as it comes, and return its exit code. None of its processes is ever left.

    A very long line comes in parts, as `lines.Splitter` makes them.
    `on_silence` is called several times a second while the program prints nothing, and may raise to end it.
    Raises TimeoutError after `timeout` seconds.
    """
    child = spawn(argv, subprocess.PIPE, cwd, env)
    assert child.stdout
    deadline = time.monotonic() + timeout
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    splitter = lines.Splitter()
    try:
        while True:
            if time.monotonic() >= deadline:
                raise TimeoutError
            interrupts.check_cancelled()
            readable, _, _ = select.select([child.stdout], [], [], 0.2)
            if not readable:
                if child.poll() is not None:
                    break  # it has ended, though something that it started still holds the pipe
                on_silence()
                continue
            chunk = os.read(child.stdout.fileno(), 65536)
            if not chunk:
                break
            for line in splitter.feed(decoder.decode(chunk)):
                on_line(line)
        for line in splitter.feed(decoder.decode(b"", final=True)) + splitter.finish():
            on_line(line)
        return child.wait()
    finally:
        end_group(child, grace)
        child.stdout.close()

"""Running scripts on many nodes at once, over connections that stay open."""

import asyncio
import codecs
import shlex
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bakery.core import interrupts, lines, process, shell, waiting
from bakery.core.errors import BakeryError
from bakery.core.excerpts import Excerpt
from bakery.core.files import MIB
from bakery.remote import ssh
from bakery.remote.background import BackgroundLoop
from bakery.remote.node import Node

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess, SSHListener, SSHReader

T = TypeVar("T")
# Takes the node, the line, and whether it is from standard error. A very long line comes in parts: see `lines`.
OnLine = Callable[[Node, str, bool], None]

_SUPERVISOR = Path(__file__).with_name("supervise.sh")
# The others may be waiting for a node that was lost or failed, for ever. They get this many seconds to end.
_GRACE_AFTER_A_LOSS = 10
# The supervisor kills a script 15 seconds after it was asked to end.
_LONGEST_STOP = 20
# The bytes of standard output that an outcome keeps, and as many of standard error.
KEPT_BYTES = 32 * MIB
# Of `cluster exec` and the like, for all nodes together. Binary output takes six times its size once it is JSON.
_SHARED_BYTES = 8 * MIB
_LEAST_KEPT_OF_A_NODE = MIB
_CHUNK = MIB // 4
END_OF_GREETING = "bakery-answer"


@dataclass(frozen=True)
class Outcome:
    """How a script ended on one node."""

    node: Node
    exit_code: int | None  # None if it did not run to its end
    stdout: str = ""
    stderr: str = ""
    problem: str = ""  # why it did not run to its end
    lost: bool = False  # the node could not be reached or hung up, as opposed to a script that we stopped
    cut: bool = False  # `stdout` or `stderr` was too long to keep, and has a note in place of its middle

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def answer(self) -> str:
        """What the script of a `question` printed, without the greeting that a user's ~/.bashrc may print first."""
        return self.stdout.split(f"{END_OF_GREETING}\n", 1)[-1]

    def __str__(self) -> str:
        if self.problem:
            return f"{self.node} {self.problem}"
        return f"{self.node} exited {self.exit_code}"


class NodeFailure(BakeryError):
    """Something went wrong on a node, and not here or at AWS. `ranks` are the nodes that it is about, if known."""

    def __init__(self, message: str, remedy: str = "", details: str = "", ranks: Iterable[int] = ()) -> None:
        super().__init__(message, remedy, details)
        self.ranks = tuple(ranks)


def question(script: str) -> str:
    """The script, for a caller that will read its outcome's `answer`."""
    return f"echo {END_OF_GREETING}\n{script}"


def share_of_each(nodes: int) -> int:
    """The `kept_bytes` for a command that is passed on as it comes, and may print without end on many nodes."""
    return max(_SHARED_BYTES // max(nodes, 1), _LEAST_KEPT_OF_A_NODE)


def require(outcomes: list[Outcome], what: str, shown: bool = False) -> list[Outcome]:
    """Raise if any node failed, and name each. `shown` means that the user has seen their output."""
    failed = [outcome for outcome in outcomes if not outcome.ok]
    if failed:
        details = "" if shown else process.tail(failed[0].stdout + failed[0].stderr)
        raise BakeryError(f"{what} failed: {'; '.join(map(str, failed))}.", details=details)
    return outcomes


class _Stop:
    """The signal that stops the scripts of one call, with the reason that their outcomes will give."""

    def __init__(self) -> None:
        self.event = asyncio.Event()
        self.reason = "was stopped"
        self._has_culprit = False
        self._timers: list[asyncio.TimerHandle] = []

    def after(self, seconds: float, reason: str) -> None:
        self.reason = reason
        self._timers.append(asyncio.get_running_loop().call_later(seconds, self.event.set))

    def because_of(self, culprit: Outcome) -> None:
        """Stop the other scripts soon. Only the first node to go wrong is blamed."""
        if self._has_culprit or self.event.is_set():
            return
        self._has_culprit = True
        fate = "was lost" if culprit.lost else "failed"
        self.after(_GRACE_AFTER_A_LOSS, f"was stopped because rank {culprit.node.rank} {fate}")

    def cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()


class _Stream:
    """A script's standard output or error. All of it goes to `on_line`, and `limit` bytes of it are kept."""

    def __init__(self, limit: int, on_line: Callable[[str], None] | None) -> None:
        self.kept = Excerpt(limit)
        self._on_line = on_line
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._splitter = lines.Splitter()
        self.failure_here: OSError | None = None  # of `on_line`, such as a closed pipe or a full disk

    async def read(self, reader: "SSHReader[bytes]") -> None:
        while chunk := await reader.read(_CHUNK):
            self.kept.add(chunk)
            if self._on_line:
                self._pass_on(self._splitter.feed(self._decoder.decode(chunk)))
        self.finish()

    def finish(self) -> None:
        """Pass on a last line that has no newline."""
        if self._on_line:
            self._pass_on(self._splitter.feed(self._decoder.decode(b"", final=True)) + self._splitter.finish())

    def _pass_on(self, output: list[str]) -> None:
        assert self._on_line
        try:
            for line in output:
                self._on_line(line)
        except OSError as error:
            self.failure_here = error
            raise


class _Execution:
    """One script on one node, with what it has printed so far."""

    def __init__(self, node: Node, on_line: OnLine | None, kept_bytes: int) -> None:
        self.node = node
        self._stdout = _Stream(kept_bytes, (lambda line: on_line(node, line, False)) if on_line else None)
        self._stderr = _Stream(kept_bytes, (lambda line: on_line(node, line, True)) if on_line else None)
        self._stopped_because: str | None = None

    async def run(self, connection: "SSHClientConnection", script: str, stop: _Stop) -> int | None:
        """The script's exit code, or None if it was stopped or the connection was lost."""
        command = f"bash -c {shlex.quote(shell.script(_SUPERVISOR))}"
        remote: SSHClientProcess[bytes]  # asyncssh declares text, whatever the encoding
        async with connection.create_process(command, encoding=None) as remote:  # type: ignore[assignment]
            remote.stdin.write(f"{script}\n\0".encode(errors="replace"))
            finishing = asyncio.ensure_future(self._read_to_the_end(remote))
            stopping = asyncio.ensure_future(stop.event.wait())
            try:
                await asyncio.wait([finishing, stopping], return_when=asyncio.FIRST_COMPLETED)
                if finishing.done():
                    finishing.result()
                    was_ended_by_signal = remote.exit_status == -1
                    return None if was_ended_by_signal else remote.exit_status
                self._stopped_because = stop.reason
                remote.stdin.write_eof()
                await asyncio.wait([finishing], timeout=_LONGEST_STOP)
                return None
            finally:
                finishing.cancel()
                stopping.cancel()

    @property
    def failure_here(self) -> OSError | None:
        return self._stdout.failure_here or self._stderr.failure_here

    def outcome(self, exit_code: int | None) -> Outcome:
        self._stdout.finish()
        self._stderr.finish()
        stdout, stderr = self._stdout.kept, self._stderr.kept
        printed = Outcome(self.node, exit_code, stdout.text(), stderr.text(), cut=stdout.is_cut or stderr.is_cut)
        if exit_code is not None:
            return printed
        if self._stopped_because:
            return replace(printed, problem=self._stopped_because)
        return replace(printed, problem="lost its connection", lost=True)

    async def _read_to_the_end(self, remote: "SSHClientProcess[bytes]") -> None:
        await asyncio.gather(self._stdout.read(remote.stdout), self._stderr.read(remote.stderr))
        await remote.wait_closed()


async def _hang_up(connectors: dict[ssh.Host, ssh.Connector]) -> None:
    closing = list(connectors.values())
    connectors.clear()
    for connector in closing:
        connector.close()
    for connector in closing:
        await connector.wait_closed()


class Fleet:
    """Connections to nodes, which open at their first use, on a thread of their own.

    They and the thread end when the fleet is closed or dropped. A fleet that was closed opens again if it is used.
    """

    def __init__(self) -> None:
        self._connectors: dict[ssh.Host, ssh.Connector] = {}
        self._background: BackgroundLoop | None = None
        self._opening_or_closing = threading.Lock()

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        with self._opening_or_closing:
            if self._background is None:
                # Neither the thread nor the finalizer may refer to the fleet, or it could never be dropped.
                self._background = BackgroundLoop.start(at_end=partial(_hang_up, self._connectors))
                self._end_background = weakref.finalize(self, self._background.ask_to_end)
                self._end_background.atexit = False
            return self._background.loop

    def close(self) -> None:
        """Hang up on all nodes, which stops the scripts that still run there."""
        with self._opening_or_closing:
            background = self._background
            if background is None:
                return
            self._background = None
            self._end_background()
            background.thread.join()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine beside the connections, and give its result. An interrupt cancels it."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    async def connection(self, node: Node, patience: float = 0) -> "SSHClientConnection":
        """An open connection to the node, for a coroutine that `wait` runs."""
        if node.host is None:
            raise BakeryError(f"it is {node.state}, and has no address")
        if node.host not in self._connectors:
            self._connectors[node.host] = ssh.Connector(node.host)
        return await self._connectors[node.host].connection(patience)

    def run(
        self,
        scripts: Mapping[Node, str],
        on_line: OnLine | None = None,
        timeout: float | None = None,
        patience: float = 0,
        together: bool = False,
        kept_bytes: int = KEPT_BYTES,
    ) -> list[Outcome]:
        """Run each node's script in bash, and give an outcome for each.

        `patience` is how long to keep trying to log in. A lost node stops the others' scripts, and if they work
        `together`, so does one that fails. Of each stream of each node, `kept_bytes` are kept.
        """
        stop = _Stop()

        async def run_one(node: Node) -> Outcome:
            outcome = await self._execute(_Execution(node, on_line, kept_bytes), scripts[node], stop, patience)
            if outcome.lost or (together and not outcome.ok):
                stop.because_of(outcome)
            return outcome

        async def run_all() -> list[Outcome]:
            if timeout:
                stop.after(timeout, f"was stopped after {timeout:g} s")
            try:
                return await asyncio.gather(*map(run_one, scripts))
            finally:
                stop.cancel_timers()

        return self.wait(run_all())

    async def _execute(self, execution: _Execution, script: str, stop: _Stop, patience: float = 0) -> Outcome:
        import asyncssh

        node = execution.node
        try:
            connection = await self.connection(node, patience)
            exit_code = await execution.run(connection, script, stop)
        except BakeryError as error:
            return Outcome(node, None, problem=f"cannot be reached: {error.message.rstrip('.')}", lost=True)
        except (OSError, asyncssh.Error):
            if execution.failure_here:  # which must not be blamed on the node
                stop.event.set()
                raise
            exit_code = None
        return execution.outcome(exit_code)

    @contextmanager
    def holding(self, scripts: Mapping[Node, str], what: str) -> Iterator[list[Outcome]]:
        """Keep scripts running for the block, which starts once each has printed `ready`.

        They get SIGTERM when it ends, and also if this program is killed. Their outcomes then fill the list.
        """
        loop = self._loop
        stop = _Stop()
        ready: set[Node] = set()
        futures: list[Future[Outcome]] = []
        outcomes: list[Outcome] = []

        def note_if_ready(node: Node, line: str, is_error: bool) -> None:
            if line == "ready":
                ready.add(node)

        def all_ready_or_one_ended() -> bool:
            return len(ready) == len(scripts) or any(future.done() for future in futures)

        try:
            for node, script in scripts.items():
                execution = _Execution(node, note_if_ready, _LEAST_KEPT_OF_A_NODE)
                futures.append(asyncio.run_coroutine_threadsafe(self._execute(execution, script, stop), loop))
            waiting.wait_for(all_ready_or_one_ended, what, timeout=3600, longest_pause=0.2)
            require([future.result() for future in futures if future.done()], what)
            yield outcomes
        finally:
            with interrupts.shielded():
                loop.call_soon_threadsafe(stop.event.set)
                outcomes.extend(future.result() for future in futures)

    @contextmanager
    def forwarding(self, node: Node, port: int) -> Iterator[int]:
        """Give a port of this machine's loopback that leads to one of the node's."""

        async def listen() -> "SSHListener":
            connection = await self.connection(node)
            return await connection.forward_local_port("127.0.0.1", 0, "127.0.0.1", port)

        listener = self.wait(listen())
        try:
            yield listener.get_port()
        finally:
            self._loop.call_soon_threadsafe(listener.close)

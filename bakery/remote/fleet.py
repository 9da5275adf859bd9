"""Running scripts on many nodes at once, over connections that stay open."""

import asyncio
import shlex
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from bakery.core import interrupts, process, waiting
from bakery.core.errors import BakeryError
from bakery.remote import ssh
from bakery.remote.node import Node

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHClientProcess, SSHListener, SSHReader

T = TypeVar("T")
OnLine = Callable[[Node, str, bool], None]  # the node, the line, and whether it is from standard error

# The script comes on standard input, so that no key or token is in a process listing. When that input
# ends, because we hung up or died, the script's whole process group ends too.
_RUNNER = """
IFS= read -r -d '' script
setsid bash <(printf %s "$script") </dev/null &
job=$!
exec 3<&0
{
    read -r _ <&3
    kill -TERM -- -$job
    for _ in $(seq 150); do kill -0 -- -$job || exit; sleep 0.1; done
    kill -KILL -- -$job
} >/dev/null 2>&1 &
watcher=$!
wait $job
status=$?
kill $watcher 2>/dev/null
exit $status
"""
# The others may be waiting for the lost node, for ever.
_AFTER_A_LOSS = 10
_KEPT_LINES = 200_000


@dataclass(frozen=True)
class Outcome:
    node: Node
    exit_code: int | None  # None if it did not run to its end
    stdout: str = ""
    stderr: str = ""
    problem: str = ""
    lost: bool = False  # as opposed to stopped by us

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        return f"{self.node} {self.problem or f'exited {self.exit_code}'}"


class NodeFailure(BakeryError):
    """Something went wrong on a node, and not here or at AWS."""


def require(outcomes: list[Outcome], what: str, shown: bool = False) -> list[Outcome]:
    """Raises if any node failed, and names each. `shown` means that the user has seen their output."""
    if failed := [outcome for outcome in outcomes if not outcome.ok]:
        details = "" if shown else process.tail(failed[0].stdout + failed[0].stderr)
        raise BakeryError(f"{what} failed: {'; '.join(map(str, failed))}.", details=details)
    return outcomes


class Fleet:
    """Connections live on a thread of their own, so that callers need no asyncio."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._connections: dict[ssh.Host, asyncio.Task[SSHClientConnection]] = {}
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def disconnect(self) -> None:
        async def close() -> None:
            for task in self._connections.values():
                if task.done() and not task.cancelled() and not task.exception():
                    task.result().close()
                task.cancel()
            self._connections.clear()
            await asyncio.sleep(0)

        self.wait(close())

    async def connection(self, node: Node, patience: float = 0) -> "SSHClientConnection":
        if node.host is None:
            raise BakeryError(f"it is {node.state}, and has no address")
        task = self._connections.get(node.host)
        if task is None or (task.done() and (task.cancelled() or task.exception() or task.result().is_closed())):
            task = self._connections[node.host] = asyncio.ensure_future(ssh.connect(node.host, patience))
        return await asyncio.shield(task)

    def run(
        self,
        scripts: Mapping[Node, str],
        on_line: OnLine | None = None,
        timeout: float | None = None,
        patience: float = 0,
        together: bool = False,
    ) -> list[Outcome]:
        """An outcome for each node.

        `patience` is how long to keep trying to log in. If the scripts work `together`, one's failure stops the rest.
        """

        async def run_all() -> list[Outcome]:
            stop, why = asyncio.Event(), [f"was stopped after {timeout or 0:g} s"]
            timers = [self._loop.call_later(timeout, stop.set)] if timeout else []

            async def one(node: Node) -> Outcome:
                outcome = await self._run(node, scripts[node], on_line, stop, why, patience)
                if (outcome.lost or (together and not outcome.ok)) and len(why) == 1 and not stop.is_set():
                    why.append(f"was stopped because rank {node.rank} {'was lost' if outcome.lost else 'failed'}")
                    timers.append(self._loop.call_later(_AFTER_A_LOSS, stop.set))
                return outcome

            try:
                return await asyncio.gather(*map(one, scripts))
            finally:
                for timer in timers:
                    timer.cancel()

        return self.wait(run_all())

    async def _run(
        self, node: Node, script: str, on_line: OnLine | None, stop: asyncio.Event, why: list[str], patience: float = 0
    ) -> Outcome:
        import asyncssh

        out: deque[str] = deque(maxlen=_KEPT_LINES)
        err: deque[str] = deque(maxlen=_KEPT_LINES)

        async def read(stream: "SSHReader[str]", kept: deque[str]) -> None:
            async for line in stream:
                kept.append(line)
                if on_line and line:
                    on_line(node, line.rstrip("\n"), kept is err)

        async def finish(remote: "SSHClientProcess[str]") -> None:
            await asyncio.gather(read(remote.stdout, out), read(remote.stderr, err))
            await remote.wait_closed()

        code, problem = None, "lost its connection"
        try:
            connection = await self.connection(node, patience)
            async with connection.create_process(f"bash -c {shlex.quote(_RUNNER)}", errors="replace") as remote:
                remote.stdin.write(f"{script}\n\0")
                finishing, stopping = asyncio.ensure_future(finish(remote)), asyncio.ensure_future(stop.wait())
                try:
                    await asyncio.wait([finishing, stopping], return_when=asyncio.FIRST_COMPLETED)
                    if finishing.done():
                        finishing.result()
                        code = remote.exit_status if remote.exit_status != -1 else None
                    else:
                        problem = why[-1]
                        remote.stdin.write_eof()
                        await asyncio.wait([finishing], timeout=20)
                finally:
                    finishing.cancel()
                    stopping.cancel()
        except BakeryError as error:
            problem = f"cannot be reached: {error.message.rstrip('.')}"
        except (OSError, asyncssh.Error):
            pass
        return Outcome(
            node, code, "".join(out), "".join(err), problem if code is None else "", code is None and problem not in why
        )

    @contextmanager
    def holding(self, scripts: Mapping[Node, str], what: str) -> Iterator[list[Outcome]]:
        """Keep scripts running for the block, which starts once each has printed `ready`.

        They get SIGTERM when it ends, and also if this program is killed. Their outcomes then fill the list.
        """
        stop, ready = asyncio.Event(), set()

        def on_line(node: Node, line: str, is_error: bool) -> None:
            if line == "ready":
                ready.add(node)

        futures: list[Future[Outcome]] = [
            asyncio.run_coroutine_threadsafe(self._run(node, script, on_line, stop, ["was stopped"]), self._loop)
            for node, script in scripts.items()
        ]
        outcomes: list[Outcome] = []
        try:
            waiting.wait_for(lambda: len(ready) == len(scripts) or any(f.done() for f in futures), what, 3600, 0.2)
            require([future.result() for future in futures if future.done()], what)
            yield outcomes
        finally:
            with interrupts.shielded():
                self._loop.call_soon_threadsafe(stop.set)
                outcomes += [future.result() for future in futures]

    @contextmanager
    def forwarding(self, node: Node, port: int) -> Iterator[int]:
        """A port of this machine's loopback that leads to one of the node's."""

        async def listen() -> "SSHListener":
            return await (await self.connection(node)).forward_local_port("127.0.0.1", 0, "127.0.0.1", port)

        listener = self.wait(listen())
        try:
            yield listener.get_port()
        finally:
            self._loop.call_soon_threadsafe(listener.close)

"""An event loop on a thread of its own, so that callers need no asyncio."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class BackgroundLoop:
    """A running loop, and the means to end it."""

    loop: asyncio.AbstractEventLoop
    thread: threading.Thread
    _should_end: asyncio.Event

    @classmethod
    def start(cls, at_end: Callable[[], Awaitable[None]]) -> Self:
        """Start a loop. `at_end` is the last thing that it runs."""
        loop = asyncio.new_event_loop()
        should_end = asyncio.Event()

        async def serve() -> None:
            await should_end.wait()
            await at_end()

        def run() -> None:
            # The runner cancels the tasks that are left, ends the loop's worker threads and closes its descriptors.
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(serve())

        thread = threading.Thread(target=run, name="bakery-ssh", daemon=True)
        thread.start()
        return cls(loop, thread, should_end)

    def ask_to_end(self) -> None:
        """Ask the loop to end. This does not wait, since the garbage collector may call it on the loop's own thread."""
        self.loop.call_soon_threadsafe(self._should_end.set)

"""Commands that take turns between their calls to AWS, so that a seed decides how they interleave."""

import threading

from bakery.core.errors import BakeryError

_current = threading.local()


class Killed(BaseException):
    """The command's process is gone, so none of its later calls reaches AWS."""


def current():
    """The command whose thread this is, or None."""
    return getattr(_current, "command", None)


class Command:
    """Some work on a thread of its own, which runs only during `advance`."""

    def __init__(self, work):
        self.is_done = False
        self.is_killed = False
        self.refusal = None
        self._work = work
        self._crash = None
        self._calls_left = 0
        self._may_run = threading.Semaphore(0)
        self._has_stopped = threading.Semaphore(0)
        threading.Thread(target=self._run, daemon=True).start()

    def advance(self, calls):
        """Let it make this many calls, or end."""
        self._calls_left = calls
        self._may_run.release()
        self._has_stopped.acquire()
        if self._crash:
            raise self._crash

    def kill(self):
        self.is_killed = True
        self.advance(0)

    def before_a_call(self):
        if self._calls_left <= 0 and not self.is_killed:
            self.pause()
        if self.is_killed:
            raise Killed
        self._calls_left -= 1

    def pause(self):
        """End the turn. Only the command's own thread calls this."""
        self._has_stopped.release()
        self._may_run.acquire()

    def _run(self):
        _current.command = self
        self._may_run.acquire()
        try:
            self._work()
        except Killed:
            pass
        except BakeryError as error:
            self.refusal = error
        except BaseException as error:
            self._crash = error
        self.is_done = True
        self._has_stopped.release()

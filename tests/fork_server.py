"""Runs each `bakery` command in a fork of one process that has loaded Python, bakery and AWS's models already.

That loading is about a second, and most of a usual command. The fork has the command's own variables, folder and
output, and goes through the installed entry point and Python's exit.

The loading could hide two faults that a new process would show. `serve` looks for a command that the entry point does
not import, and tests/unit/test_imports.py for imports that work only in one order.
"""

import atexit
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT = 3600
# bakery reads none of these while it is imported. Any other variable, such as the locale, may matter as Python starts.
READ_LATER = ("AWS_", "BAKERY_", "GRYPE_", "WANDB_", "PYTEST_", "HOME", "PATH")


def _read_at_start(env):
    return {name: value for name, value in env.items() if not name.startswith(READ_LATER)}


class ForkServer:
    """It starts at its first use, with the variables `env`."""

    def __init__(self, env):
        self._env = env
        self._busy = threading.Lock()

    @cached_property
    def _process(self):
        argv = [sys.executable, "-m", __name__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(argv, cwd=ROOT, env=self._env, text=True, **pipes)
        atexit.register(process.communicate)
        return process

    def run(self, arguments, cwd, env):
        """The finished command, or None if it needs a process of its own."""
        if _read_at_start(env) != _read_at_start(self._env) or not self._busy.acquire(blocking=False):
            return None
        argv = ["bakery", *map(str, arguments)]
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "command")
            request = {"command": shlex.join(argv), "cwd": str(cwd), "env": env, "output": str(output)}
            print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
            code = int(self._process.stdout.readline())
            # After an interrupt it stays busy, or the next command would get this one's exit code.
            self._busy.release()
            out, err = (output.with_suffix(suffix).read_text() for suffix in (".out", ".err"))
        return subprocess.CompletedProcess(argv, code, out, err)


def _commands(group):
    inner = {name for each in group.registered_groups for name in _commands(each.typer_instance)}
    return inner | {f"{each.callback.__module__}.{each.callback.__name__}" for each in group.registered_commands}


def serve():
    from bakery.cli.main import app
    from bakery.core import startup
    from tests.released import quick_start

    sys.path.remove(str(ROOT))  # an installed bakery does not have it
    startup.restart_in_utf8()
    startup.collect_less()
    startup.skip_pydantic_plugins()
    offered = _commands(app)
    quick_start.load_what_commands_share()
    if missing := _commands(app) - offered:
        sys.exit(f"bakery.cli.main does not import these commands: {', '.join(sorted(missing))}")
    while line := sys.stdin.readline():
        request = json.loads(line)
        child = os.fork()
        if child == 0:
            signal.alarm(TIMEOUT)
            os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
            os.chdir(request["cwd"])
            os.environ.clear()
            os.environ.update(request["env"])
            quick_start.become(request["command"], Path(request["output"]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()

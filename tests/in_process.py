"""The `bakery` command, run inside the test's own process and working directory."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

from bakery.cli import main


def run(*arguments, code=0):
    """Gives `stdout` and `stderr`. Progress and warnings are log records, which `caplog` has."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        exit_code = main.run([str(argument) for argument in arguments])
    done = SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())
    assert exit_code == code, f"exit {exit_code}\n{done.stdout}\n{done.stderr}"
    assert "This is a bug" not in done.stderr, done.stderr
    return done


def run_json(*arguments, code=0):
    return json.loads(run("--json", *arguments, code=code).stdout)

"""Running a command of bakery in the test's own process, which is far quicker than starting one."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

from bakery.cli import main


def run(*arguments, code=0):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        exit_code = main.run([str(argument) for argument in arguments])
    assert exit_code == code, stdout.getvalue() + stderr.getvalue()
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


def run_json(*arguments, code=0):
    return json.loads(run("--json", *arguments, code=code).stdout)

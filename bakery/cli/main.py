"""The entry point: runs a command, and turns every ending into a message and an exit code."""

import errno
import os
import sys
import traceback
from collections.abc import Sequence

from bakery.cli import (  # noqa: F401 (they add their commands)
    account,
    baking,
    bench,
    bisect,
    ci,
    cluster,
    container,
    display,
    docs,
    experiments,
    export,
    find,
    health,
    inspect,
    local,
    outdated,
    registry,
    scan,
    shell,
)
from bakery.cli.app import app, this
from bakery.core import interrupts, redact, startup
from bakery.core.errors import BakeryError


def _explain(error: Exception) -> BakeryError:
    if isinstance(error, BakeryError):
        return error
    if "botocore" in sys.modules:  # otherwise it is no error of AWS's, and loading botocore would be slow
        from bakery import aws

        if isinstance(error, aws.ERRORS):
            return aws.explain(error)
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return BakeryError(str(error), "Free some disk space.")
        return BakeryError(str(error), "Check the path and its permissions.")
    return BakeryError(f"Unexpected {type(error).__name__}: {error}", "This is a bug; --debug shows where.")


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the one on the command line, and return its exit code."""
    this.reset()
    redact.remember_environment()
    try:
        with interrupts.interruptible():
            app(arguments, prog_name="bakery")
    except SystemExit as ending:  # how Typer ends every command
        return int(ending.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if this.debug:
            print(redact.text(traceback.format_exc()), file=sys.stderr)
        failure = _explain(error)
        print(f"error: {failure}", file=sys.stderr)
        return failure.exit_code
    return 0


def main() -> None:
    """The `bakery` program."""
    startup.restart_in_utf8()
    startup.collect_less()
    startup.skip_pydantic_plugins()
    display.attach()
    sys.exit(run())

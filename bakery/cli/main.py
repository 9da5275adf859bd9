"""The entry point: runs a command, and turns every ending into a message and an exit code."""

import errno
import os
import sys
import traceback

from bakery.cli import account, baking, bench, ci, cluster, display, experiments, local, registry  # noqa: F401 (they add their commands)
from bakery.cli.app import app, this
from bakery.core import interrupts, redact, startup
from bakery.core.errors import BakeryError


def _explain(error: Exception) -> BakeryError:
    if isinstance(error, BakeryError):
        return error
    if "botocore" in sys.modules:
        from bakery import aws

        if isinstance(error, aws.ERRORS):
            return aws.explain(error)
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return BakeryError(str(error), "Free some disk space." if full else "Check the path and its permissions.")
    return BakeryError(f"Unexpected {type(error).__name__}: {error}", "This is a bug; --debug shows where.")


def main() -> None:
    startup.restart_in_utf8()
    startup.collect_less()
    display.attach()
    try:
        with interrupts.interruptible():
            app(prog_name="bakery")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if this.debug:
            print(redact.text(traceback.format_exc()), file=sys.stderr)
        failure = _explain(error)
        print(redact.text(f"error: {failure}"), file=sys.stderr)
        sys.exit(failure.exit_code)

"""Shell commands that move the time that an instance's deadline sees, so that no test waits for a real one."""

import shlex

# Returns when the deadline's loop has judged the time that was set, and has come round again.
READ_TWICE = 'until [ "$(wc -l </run/clock-readings)" -ge 2 ]; do sleep 0.1; done'


def set_to(epoch_seconds):
    """A container shares the host's clock, so this puts another `date` first on the PATH."""
    script = f"#!/bin/sh\necho >>/run/clock-readings\necho {epoch_seconds:.0f}\n"
    write = f"printf %s {shlex.quote(script)} | sudo install /dev/stdin /usr/local/bin/date.new"
    # Renamed into place, so that the loop never runs half a script.
    return f"sudo truncate -s 0 /run/clock-readings && {write} && sudo mv /usr/local/bin/date.new /usr/local/bin/date"

"""Runs many commands, each in a process forked from this one, since Python's start is most of a command's time.

`quick_start.py FOLDER COMMAND...` leaves N.out, N.err and N.code in FOLDER for the Nth command, counted from 0.
"""

import functools
import gc
import importlib
import os
import pkgutil
import runpy
import shlex
import sys
from importlib import metadata
from pathlib import Path

import botocore.loaders
import botocore.session

import bakery


def load_what_commands_share():
    for module in pkgutil.walk_packages(bakery.__path__, "bakery."):
        # The one starts a command, and the others are the local cloud's server or run on nodes.
        if not module.name.startswith(("bakery.__main__", "bakery.local.")) and ".programs" not in module.name:
            importlib.import_module(module.name)
    for library in ("asyncssh", "requests"):
        importlib.import_module(library)

    reader = botocore.loaders.JSONFileLoader
    reader.load_file = staticmethod(functools.cache(reader().load_file))
    for service in ("ec2", "s3", "ssm", "sts"):
        botocore.session.Session().create_client(service, "us-east-1", aws_access_key_id="-", aws_secret_access_key="-")
    gc.freeze()


def become(command, output):
    """Run the command in this process, and exit with it."""
    os.dup2(os.open(output.with_suffix(".out"), os.O_WRONLY | os.O_CREAT), sys.stdout.fileno())
    os.dup2(os.open(output.with_suffix(".err"), os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
    sys.argv = shlex.split(command)
    if sys.argv[0] == "bakery":
        [entry_point] = metadata.entry_points(group="console_scripts", name="bakery")
        sys.exit(entry_point.load()())
    runpy.run_path(str(Path(__file__).with_name("python_calls.py")), run_name="__main__")
    sys.exit()


def main(folder, *commands):
    load_what_commands_share()
    for number, command in enumerate(commands):
        output = Path(folder, str(number))
        child = os.fork()
        if child == 0:
            become(command, output)
        _, status = os.waitpid(child, 0)
        output.with_suffix(".code").write_text(str(os.waitstatus_to_exitcode(status)))


if __name__ == "__main__":
    main(*sys.argv[1:])

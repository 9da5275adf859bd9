"""Runs actionlint, from conda-forge, on the workflows."""

import subprocess
import sys
from pathlib import Path

from bakery.bake.ami import tools

TARGET = Path(sys.prefix, "actionlint")


def main() -> int:
    """Install actionlint into this environment if it is not there yet, and give its exit code."""
    if not TARGET.exists():
        package = tools.find("actionlint", Path(".cache"))
        tools.unpack(package, TARGET)
    workflows = sorted(Path(".github/workflows").glob("*.yml"))
    # Unless it is told of one, actionlint passes over the `run:` blocks on a machine without shellcheck on its PATH.
    shellcheck = Path(sys.executable).with_name("shellcheck")
    return subprocess.run([TARGET / "bin/actionlint", "-shellcheck", shellcheck, *workflows]).returncode


if __name__ == "__main__":
    sys.exit(main())

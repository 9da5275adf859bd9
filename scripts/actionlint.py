"""Runs actionlint, from conda-forge, on the workflows."""

import subprocess
import sys
from pathlib import Path

from bakery.bake.ami import tools

TARGET = Path(sys.prefix, "actionlint")

if __name__ == "__main__":
    if not TARGET.exists():
        tools.unpack(tools.find("actionlint", Path(".cache")), TARGET)
    sys.exit(subprocess.run([TARGET / "bin/actionlint", *sorted(Path(".github/workflows").glob("*.yml"))]).returncode)

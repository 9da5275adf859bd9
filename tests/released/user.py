"""Someone with a project, a home and one version of the `bakery` command."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.project import BIN, isolated_environment

HERE = Path(__file__).parent
INTERFACE = HERE / "data/interface.json"
TODAYS_PROGRAM = BIN / "bakery"


class User:
    def __init__(self, top, program=TODAYS_PROGRAM):
        self.top = top
        self.program = program
        self.project = top / "project"
        self.state = top / "home/state"
        # What this user has in place of each placeholder of the saved state.
        self.placeholders = {}

    def copy_project(self):
        shutil.copytree(HERE / "project", self.project)
        self.state.mkdir(parents=True)

    def resources(self, kind):
        """The local cloud's documents of one kind."""
        return [json.loads(path.read_text()) for path in sorted(self.state.glob(f"local/state/{kind}/*.json"))]

    def environment(self):
        variables = isolated_environment(self.state.parent)
        variables["PATH"] = f"{self.program.parent}{os.pathsep}{variables['PATH']}"
        variables["BAKERY_LOCAL"] = "1"
        return variables

    def run(self, program, *arguments):
        """Run `bakery`, or the `python` beside it, in the project's folder."""
        return subprocess.run(
            [self.program.with_name(program), *arguments],
            cwd=self.project,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=3600,
        )

    def bakery(self, *arguments, code=0):
        """What a command prints with --json. It must exit with `code`."""
        done = self.run("bakery", "--json", *arguments)
        assert done.returncode == code, f"{arguments} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
        return json.loads(done.stdout)

    def interface(self):
        """All that this version offers and demands; interface.py says how it is found."""
        done = self.run("python", "-P", HERE / "interface.py")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

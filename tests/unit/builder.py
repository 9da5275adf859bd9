"""The helpers of the shipped roles in a folder, beside programs that note their arguments."""

import os
import subprocess

from bakery.core import assets


class Builder:
    """The inputs of a bake in a scratch folder."""

    def __init__(self, top):
        self.top = top
        self.calls = top / "calls"

    @classmethod
    def with_helpers(cls, top):
        made = cls(top)
        for helper in (assets.ROLES / "prepare/files/bin").iterdir():
            made.write(f"bin/{helper.stem}", helper.read_text())
        return made

    def write(self, name, text):
        path = self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def program(self, name, body=""):
        self.write(name, f'#!/bin/sh\necho "{os.path.basename(name)} $*" >>{self.calls}\n{body}\n')

    def run(self, helper, *arguments, code=0):
        """Gives whether the helper said that it changed something."""
        env = os.environ | {"PATH": f"{self.top / 'programs'}:{os.environ['PATH']}"}
        done = subprocess.run(
            [self.top / "bin" / helper, *arguments], env=env, input="", capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        return "changed" in done.stdout.splitlines()

"""What the package managers share: a package, running a program, and the error that ends the upgrade."""

from __future__ import annotations

import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Collection, Sequence


class Failure(Exception):
    """Its text gives the cause and the remedy."""


@dataclass(frozen=True)
class Package:
    """One installed version of a package."""

    name: str  # on apt, with its architecture if that is a foreign one
    version: str
    source: str = field(default="", compare=False)


@dataclass(frozen=True)
class KeptBack:
    """An update that was not taken."""

    name: str
    offered: str
    reason: str = ""  # if the package manager gives one


NEEDS_TOO_MUCH = "it needs a package that is missing or must stay as it is"
_REMEDY = "Correct what it reports, or hold the package that it names."


def say(text: str) -> None:
    """Write to the bake's log, in order with the package manager's own output."""
    print(text, flush=True)


def output(argv: Sequence[str], fine: Collection[int] = (0,)) -> str:
    """What a program prints. `fine` are the exit codes that are no failure."""
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode not in fine:
        said = done.stdout if len(done.stdout) <= 1000 else f"[...] {done.stdout[-1000:]}"
        raise Failure(f"{said}{done.stderr}{_failed(argv, done.returncode)} {_REMEDY}")
    return done.stdout


def run(argv: Sequence[str], remedy: str = _REMEDY) -> None:
    """Run a program with its output in the bake's log."""
    code = subprocess.run(argv, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT).returncode
    if code:
        raise Failure(f"{_failed(argv, code)} {remedy}")


def _failed(argv: Sequence[str], code: int) -> str:
    command = " ".join(map(shlex.quote, argv[:4]))
    return f"`{command} ...` failed with exit code {code}."


def os_release() -> dict[str, str]:
    """The values of /etc/os-release, such as ID."""
    lines = Path("/etc/os-release").read_text("utf-8").splitlines()
    return {name: value.strip("\"'") for name, _, value in (line.partition("=") for line in lines)}

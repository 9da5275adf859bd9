"""Sending a user's own command to a cluster, and running it."""

import shlex
from pathlib import Path, PurePosixPath

from bakery.cluster import jobs
from bakery.cluster.cluster import Cluster
from bakery.core import shell
from bakery.recipe.command import Command
from bakery.remote.fleet import OnLine, Outcome

_SCRIPTS = Path(__file__).with_name("scripts")
_LONGEST_SENDING_SECONDS = 120


def run(
    cluster: Cluster, command: Command, timeout: float, env: str | None = None, on_line: OnLine | None = None
) -> Outcome:
    """Send the command's files to every node, and run it on rank 0, in the home folder and the conda env `env`.

    If the files cannot be sent, the outcome is that of the node that did not take them. Nothing in it is masked.
    """
    nodes = cluster.select()
    if command.files:
        sending = _sending(command)
        for outcome in cluster.fleet.run(dict.fromkeys(nodes, sending), timeout=_LONGEST_SENDING_SECONDS):
            if not outcome.ok:
                return outcome
    line = command.with_files_at(lambda word: f'"$HOME"/{shlex.quote(_place(command, word))}')
    text = shell.script(_SCRIPTS / "run-command.sh", line=line, hostfile=cluster.hostfile)
    [outcome] = cluster.fleet.run({nodes[0]: jobs.script(cluster.found, nodes[0], text, env)}, on_line, timeout)
    return outcome


def _sending(command: Command) -> str:
    places = [_place(command, word) for word in command.files]
    texts = [_runnable(command, word) for word in command.files]
    return shell.script(_SCRIPTS / "place-files.sh", places=places, texts=texts)


def _place(command: Command, word: str) -> str:
    """Where a file lies on a node, from the home folder. Files that were side by side stay so."""
    parts = ["_" if part in ("..", "/") else part for part in PurePosixPath(word).parts]
    return "/".join([".bakery-bench", command.digest[:12], *parts])


def _runnable(command: Command, word: str) -> str:
    """Bash would take a program without a #! line for a script of its own."""
    text = command.files[word]
    if word == command.program and word.endswith(".py") and not text.startswith("#!"):
        return f"#!/usr/bin/env python3\n{text}"
    return text

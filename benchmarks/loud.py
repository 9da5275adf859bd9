"""Ten times the output, of a role and of a command on a node."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bakery.core.files import Json
from benchmarks import tenfold
from benchmarks.bench import Project, Row

MEGABYTE = 10**6
# What is printed is counted by this character, which a bake's log does not have otherwise.
FILLER = "^"
_PYTHON_EXEC = """
import sys, bakery
sizes = []
cluster = bakery.Cluster.get("loud")
[outcome] = cluster.exec(sys.argv[1], on_line=lambda node, line, is_error: sizes.append(len(line)))
assert outcome.cut and "[bakery left out " in outcome.stdout
print(sum(sizes))
"""


def _one_line(size: int) -> str:
    return f"head -c {size} /dev/zero | tr '\\0' '{FILLER}'"


def _count(path: Path, character: str) -> int:
    with path.open("rb") as file:
        return sum(chunk.count(character.encode()) for chunk in iter(partial(file.read, MEGABYTE), b""))


def _loud_command(megabytes: int) -> str:
    """It prints half in lines of 100 characters, and half as one line.

    They are rising numbers of nine digits, each with the filler after it: the filler alone would compress to nothing.
    """
    half = f"seq {10**8} {10**8 + megabytes * MEGABYTE // 20 - 1} | tr '\\n' '{FILLER}'"
    return f"{half} | fold -w 100; echo; {half}"


def _bake(project: Project, recipe: Json, megabytes: int) -> tenfold.Run:
    """Bake the recipe, and see that its log has all that was printed."""
    project.write("recipes/loud.yaml", {"os": "debian13", **recipe})
    run = tenfold.run(project, "bakery", "--json", "build", "loud", "--force")
    home = Path(project.env["BAKERY_HOME"])
    [log] = home.glob("local/logs/loud-*.log")
    assert _count(log, FILLER) == megabytes * MEGABYTE // 10
    log.unlink()
    return run


def role(project: Project) -> Iterator[Row]:
    def bake(megabytes: int) -> tenfold.Run:
        project.write("recipes/roles/loud/tasks/main.yml", [{"shell": _loud_command(megabytes)}])
        return _bake(project, {"roles": ["./roles/loud"]}, megabytes)

    yield tenfold.row("`build` of a role whose one task prints 100 MB, against 10", bake, 10, ("Ansible", "Packer"))


def command(project: Project) -> Iterator[Row]:
    project.bakery("cluster", "up", "loud", "--image", "tiny", "--nodes", "1")

    def on_the_command_line(megabytes: int) -> tenfold.Run:
        run = tenfold.run(project, "bakery", "cluster", "exec", "loud", "--", _one_line(megabytes * MEGABYTE))
        assert (_count(run.output, FILLER), _count(run.output, "\n")) == (megabytes * MEGABYTE, 1)
        return run

    def from_python(megabytes: int) -> tenfold.Run:
        run = tenfold.run(project, sys.executable, "-c", _PYTHON_EXEC, _one_line(megabytes * MEGABYTE))
        assert int(run.output.read_text()) == megabytes * MEGABYTE
        return run

    yield tenfold.row("`cluster exec`, 500 MB with no newline against 50", on_the_command_line, 50)
    yield tenfold.row("The same through Python's `exec`", from_python, 50)
    project.bakery("cluster", "down", "loud", "--yes")

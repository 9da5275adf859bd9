"""Commands that should be quick, or should scale."""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from bakery.aws import tags
from benchmarks.bench import Project, Row, paired, timed

PAIRS = 5
START_PAIRS = 15  # the start of a program varies by half from one second to the next
CROWD_PAIRS = 3


def start_up(project: Project) -> Iterator[Row]:
    def boto() -> None:
        project.run(sys.executable, "-c", "import boto3; boto3.client('ec2')")

    launched = len(project.ec2.describe_instances()["Reservations"])
    times = paired(lambda: project.bakery("build", "tiny"), boto, START_PAIRS)
    note = f"{len(project.ec2.describe_instances()['Reservations']) - launched} instances"
    yield Row("`build` with nothing changed, against a boto3 client", *times, note)
    yield Row("`resolve`, against the same", *paired(lambda: project.bakery("resolve", "tiny"), boto, START_PAIRS))
    yield Row("`--help`, against the same", *paired(lambda: project.run("bakery", "--help"), boto, START_PAIRS))


def refusals(project: Project) -> Iterator[Row]:
    """How soon a command that cannot work says so."""
    # No way to find credentials, the metadata address included.
    env = {name: value for name, value in project.env.items() if not name.startswith("AWS_")}
    env |= {"HOME": str(project.folder), "AWS_EC2_METADATA_DISABLED": "true", "BAKERY_LOCAL": "0"}
    (project.folder / "deep.yaml").write_text("vars: " + "[" * 5000)

    def refused(words: str, *arguments: str) -> None:
        done = subprocess.run(["bakery", *arguments], cwd=project.folder, env=env, capture_output=True, text=True)
        if words not in done.stderr:
            sys.exit(f"bakery {arguments} did not say '{words}':\n{done.stderr}")

    good = partial(project.bakery, "recipes", "tiny")
    deep = partial(refused, "nested too deeply", "recipes", "deep.yaml")
    yield Row("Refusing 5,000 nested `[`, against reading a small recipe", *paired(deep, good, PAIRS))
    keyless = partial(refused, "no AWS credentials", "build", "tiny")
    yield Row("Refusing to `build` without credentials, against the same", *paired(keyless, good, PAIRS))


def cluster(project: Project) -> Iterator[Row]:
    for nodes in ("1", "16"):
        project.bakery("cluster", "up", f"n{nodes}", "--image", "tiny", "--nodes", nodes)
    many, one = (partial(project.bakery, "cluster", "exec", name, "--", "true") for name in ("n16", "n1"))
    yield Row("`cluster exec` on 16 nodes, against 1", *paired(many, one, PAIRS))
    for name in ("n1", "n16"):
        project.bakery("cluster", "down", name, "--yes")


def measured(project: Project, *arguments: str) -> tuple[float, int]:
    """Seconds, and peak megabytes."""
    peak: list[int] = []

    def work() -> None:
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(
            ["bakery", *arguments], cwd=project.folder, env=project.env, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        peak.append(usage.ru_maxrss >> 10)

    return timed(work), peak[0]


def _crowd(project: Project, recipe: str, count: int) -> dict[str, tuple[float, int]]:
    """Registered without snapshots or a bake. The last command leaves ten."""
    for number in range(count):
        marks = {tags.RECIPE: recipe, tags.VERSION: f"20260101.{number}", tags.STATE: tags.READY}
        name = f"{recipe}-20260101.{number}"
        project.ec2.register_image(Name=name, TagSpecifications=tags.specifications(marks, "image"))
    project.bakery("prune", recipe, "--keep", str(count))  # the server loads its services
    prune = ("prune", recipe, "--keep", "10")
    commands = {"`images`": ("images", recipe), "`prune`, listing": prune, "`prune --yes`": (*prune, "--yes")}
    return {name: measured(project, *command) for name, command in commands.items()}


def scale(project: Project) -> Iterator[Row]:
    pairs = [(_crowd(project, f"many{n}", 5000), _crowd(project, f"few{n}", 500)) for n in range(CROWD_PAIRS)]
    for name in pairs[0][0]:
        many, few = (statistics.median(pair[side][name][0] for pair in pairs) for side in (0, 1))
        peak = max(pair[0][name][1] for pair in pairs)
        yield Row(f"{name}, 5,000 images against 500", many, few, f"{peak} MB")

"""A container's bake against the local AMI's, of the same recipe."""

from collections.abc import Iterator
from statistics import median

from benchmarks.baking import BASE
from benchmarks.bench import PAIRS, Project, Row, row_of, timed


def rows(project: Project) -> Iterator[Row]:
    project.bakery("lock", BASE)
    project.write("recipes/bench-warm-up.yaml", {"os": "debian13"})
    baked = [project.bakery("container", "bench-warm-up")["id"]]  # which makes the base

    def container() -> None:
        baked.append(project.bakery("container", BASE, "--force")["id"])

    ours, baseline = [], []
    try:
        for _ in range(PAIRS):
            ours.append(timed(container))
            baseline.append(timed(lambda: project.bakery("build", BASE, "--force")))
        timings = [project.bakery("show", id)["timings"] for id in baked[1:]]
    finally:
        project.run("podman", "rmi", "--force", *baked)
    stages = {"roles": "build", "commit": "commit", "checks": "test"}
    note = ", ".join(f"{name} {median(each[key] for each in timings):.0f} s" for name, key in stages.items())
    yield row_of("`container` of the base, against its whole `build`", ours, baseline, note)

"""Ten times the recipes, hosts and history."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

from bakery.aws import tags
from bakery.core import files
from bakery.core.files import Json
from bakery.registry import results
from bakery.registry.record import folder, ledger_key
from benchmarks import tenfold
from benchmarks.bench import Project, Row
from tests import nccl_logs

PINS_OF_AN_ENV = 150
OTHER_LINES_OF_A_RANK = 20
RESULTS_OF_A_VERSION = 100


def recipes(project: Project) -> Iterator[Row]:
    """One env is solved. Its pins, filled up to a GPU env's number, are then every recipe's."""
    recipe = {"os": "debian13", "components": {"conda": {"envs": {"train": {"conda": ["zlib"]}}}}}
    project.write("solved/recipes/one.yaml", recipe)
    project.run("bakery", "lock", "one", cwd=project.folder / "solved")
    lock = json.loads((project.folder / "solved/bakery.lock").read_text())
    pins = lock["recipes"]["one"]
    conda = pins["environments"]["envs/train"]["conda"]
    for number in range(len(conda), PINS_OF_AN_ENV):
        conda.append(f"conda-forge/noarch/filler{number}-1.0-0.conda sha256:{number:064x}")
    for count in (20, 200):
        names = [f"many{number}" for number in range(count)]
        project.write(f"recipes-{count}/bakery.lock", lock | {"recipes": dict.fromkeys(names, pins)})
        for name in names:
            project.write(f"recipes-{count}/recipes/{name}.yaml", recipe)

    def plan(count: int) -> tenfold.Run:
        run = tenfold.run(project, "bakery", "--json", "plan", "--all", cwd=project.folder / f"recipes-{count}")
        steps = json.loads(run.output.read_text())
        assert len(steps) == count and not any(step["provisional"] for step in steps)
        assert "Solving" not in run.errors.read_text()
        return run

    yield tenfold.row(f"`plan --all`, 200 recipes against 20, with {PINS_OF_AN_ENV} conda pins each", plan, 20)


def _write_log(path: Path, count: int) -> None:
    """The stand-in's log of a healthy run, with more of the lines that NCCL prints and bakery passes over."""
    names = [f"ip-10-0-{number // 250}-{number % 250}" for number in range(count)]
    text = nccl_logs.log(ranks=count * nccl_logs.GPUS, hosts=names)  # type: ignore[no-untyped-call]
    with path.open("w") as log:
        for line in text.splitlines(keepends=True):
            log.write(line)
            start, is_chosen, _ = line.partition("Using network")
            if is_chosen:
                log.writelines(f"{start}Connected all rings\n" for _ in range(OTHER_LINES_OF_A_RANK))


def hosts(project: Project) -> Iterator[Row]:
    for count in (64, 640):
        _write_log(project.folder / f"hosts-{count}.log", count)

    def parse(count: int) -> tenfold.Run:
        run = tenfold.run(project, "bakery", "--json", "bench", "parse", f"hosts-{count}.log")
        log = json.loads(run.output.read_text())
        assert log["transport"] == "efa" and len(log["efa_devices"]) == count
        return run

    megabytes = (project.folder / "hosts-640.log").stat().st_size / 1e6
    yield tenfold.row(f"`bench parse`, a log of 640 hosts ({megabytes:.0f} MB) against 64", parse, 64)


class _History:
    """Writes a past for the recipe `moved`, from copies of what one real gate stored."""

    def __init__(self, project: Project, version: str) -> None:
        keys = project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
        self._s3 = boto3.Session(*keys).client("s3", "us-east-1", endpoint_url=project.env["AWS_ENDPOINT_URL"])
        [image] = project.ec2.describe_images(Filters=[{"Name": "name", "Values": [f"moved-{version}"]}])["Images"]
        self._bucket = next(tag["Value"] for tag in image["Tags"] if tag["Key"] == tags.BUCKET)
        self._ledger = self._read(ledger_key("moved"))
        self._verdict = self._read(f"{folder('moved', version)}/verdicts.json")["verdicts"][-1]
        self._result = self._read(results.key_of("moved", version, self._verdict["result"]))

    def _read(self, key: str) -> Json:
        return files.load_versioned(self._s3.get_object(Bucket=self._bucket, Key=key)["Body"].read(), key)

    def _write(self, key: str, document: Json) -> None:
        self._s3.put_object(Bucket=self._bucket, Key=key, Body=files.dump_versioned(document))

    def add_version(self, version: str, value: float, count: int = 1) -> None:
        """A version with `count` results, each of which passed."""
        ids = [f"20260101T000000-command-{number:04x}" for number in range(count)]
        for name in ids:
            self._write(results.key_of("moved", version, name), self._result | {"id": name, "value": value})
        verdicts = [self._verdict | {"result": name, "value": value} for name in ids]
        self._write(f"{folder('moved', version)}/verdicts.json", {"verdicts": verdicts})

    def set_moves(self, versions: Sequence[str]) -> None:
        """Make these the past of `stable`."""
        real = self._ledger["channels"]["stable"][-1]
        moves = [real | {"version": version, "id": f"{number:016x}"} for number, version in enumerate(versions)]
        self._write(ledger_key("moved"), self._ledger | {"channels": self._ledger["channels"] | {"stable": moves}})


def moves(project: Project) -> Iterator[Row]:
    """The oldest version has the best figure, so a verdict that names it has looked at the whole history."""
    gate = {"suite": "command", "command": "echo 100", "nodes": 1, "compare": "stored"}
    project.write("recipes/moved.yaml", {"os": "debian13", "gate": gate})
    project.bakery("build", "moved")
    project.bakery("cluster", "up", "moved", "--image", "moved", "--nodes", "1")
    qualify = ("qualify", "moved:latest", "--cluster", "moved")
    history = _History(project, project.bakery(*qualify, "--promote")["version"])
    best, *distinct = (f"20250101.{number}" for number in range(1, 1001))
    recurring = [f"20250102.{number}" for number in range(1, 4)]
    history.add_version(best, 200)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: history.add_version(version, 100), distinct))
        list(pool.map(lambda version: history.add_version(version, 100, RESULTS_OF_A_VERSION), recurring))

    def after(versions: Sequence[str]) -> tenfold.Run:
        history.set_moves([best, *versions])
        run = tenfold.run(project, "bakery", "--json", *qualify)
        assert f"below the best past stable, {best}" in run.output.read_text()
        return run

    work = "`qualify` after 1,000 moves of `stable` against 100"
    yield tenfold.row(f"{work}, each to a new version", lambda count: after(distinct[: count - 1]), 100)
    work += f", among 3 versions with {RESULTS_OF_A_VERSION} results each"
    yield tenfold.row(work, lambda count: after([recurring[number % 3] for number in range(count - 1)]), 100)
    project.bakery("cluster", "down", "moved", "--yes")

"""A scratch project, and timing."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3

BIN = Path(sys.executable).parent
PAIRS = 3


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline: float
    note: str = ""

    def __str__(self) -> str:
        ratio = self.ours / self.baseline
        return f"| {self.work} | {self.ours:.2f} s | {self.baseline:.2f} s | {ratio:.2f} | {self.note} |"


def row_of(work: str, ours: Sequence[float], baseline: Sequence[float], note: str = "") -> Row:
    """The row of the medians of several pairs. Its note gives each pair's own ratio."""
    ratios = ", ".join(f"{one / other:.2f}" for one, other in zip(ours, baseline, strict=True))
    return Row(work, statistics.median(ours), statistics.median(baseline), f"{note} (pairs: {ratios})".strip())


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def paired(ours: Callable[[], object], baseline: Callable[[], object], pairs: int) -> tuple[float, float]:
    """Medians of alternating runs, after one of each to warm up."""
    times = [(timed(ours), timed(baseline)) for _ in range(pairs + 1)][1:]
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        dropped = ("AWS_", "WANDB_", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.env |= {"BAKERY_HOME": str(folder / "home"), "BAKERY_LOCAL": "1", "WANDB_MODE": "offline"}
        self.env |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "CHECKPOINT_DISABLE": "1"}
        self.env |= self.bakery("local", "env")
        keys = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        self.ec2 = boto3.Session(*keys).client("ec2", "us-east-1", endpoint_url=self.env["AWS_ENDPOINT_URL"])

    def run(self, *argv: str | Path, cwd: Path | None = None, code: int = 0) -> str:
        done = subprocess.run(argv, cwd=cwd or self.folder, env=self.env, capture_output=True, text=True, input="")
        if done.returncode != code:
            sys.exit(f"{argv} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def bakery(self, *arguments: str | Path) -> Any:
        return json.loads(self.run("bakery", "--json", *arguments))

    def write(self, name: str, content: object) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(json.dumps(content))

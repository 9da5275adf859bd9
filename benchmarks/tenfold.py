"""Running a command on ten times the work, and watching its memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import PAIRS, Project, Row, row_of

_SECONDS_BETWEEN_LOOKS = 0.05


@dataclass(frozen=True)
class Run:
    """One command that has ended well."""

    seconds: float
    output: Path  # its standard output, until the next run
    errors: Path  # and its standard error
    megabytes: int  # the peak of its own process
    of_programs: dict[str, int]  # the highest peak among the processes that it started, by the program's name


def run(project: Project, *argv: str | Path, cwd: Path | None = None) -> Run:
    """Run a command. Its peak is read from /proc, since `wait4` would add in its children's and this process's."""
    output, errors = (project.folder / f"tenfold-{os.getpid()}.{ending}" for ending in ("out", "err"))
    own = 0
    of_programs: dict[str, int] = {}
    started = time.perf_counter()
    with output.open("wb") as stdout, errors.open("wb") as stderr:
        child = subprocess.Popen(
            argv, cwd=cwd or project.folder, env=project.env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
    while child.poll() is None:
        own = max(own, _name_and_peak(child.pid)[1])
        for name, peak in map(_name_and_peak, _descendants(child.pid)):
            of_programs[name] = max(of_programs.get(name, 0), peak)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    seconds = time.perf_counter() - started
    if child.returncode:
        sys.exit(f"{argv} exited {child.returncode}:\n{errors.read_text(errors='replace')[-2000:]}")
    return Run(seconds, output, errors, own, of_programs)


def _name_and_peak(pid: int) -> tuple[str, int]:
    """A process's name and peak megabytes. One that has ended has neither."""
    with suppress(OSError, KeyError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = {line.partition(":")[0]: line.partition(":")[2].strip() for line in lines}
        return status["Name"], int(status["VmHWM"].removesuffix("kB")) * 1024 // 10**6
    return "", 0


def _descendants(pid: int) -> list[int]:
    found = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (thread / "children").read_text().split()):
                found += [child, *_descendants(child)]
    return found


def row(work: str, of_size: Callable[[int], Run], small: int, programs: tuple[str, ...] = ()) -> Row:
    """The medians of pairs of runs, at ten times `small` and at `small`. The note has the peaks of `programs` too."""
    pairs = [(of_size(10 * small), of_size(small)) for _ in range(PAIRS)]
    large_runs, small_runs = zip(*pairs, strict=True)
    note = f"{max(each.megabytes for each in large_runs)} MB against {max(each.megabytes for each in small_runs)}"
    for program in programs:
        started = [item for each in large_runs for item in each.of_programs.items()]
        peak = max(peak for name, peak in started if name.startswith(program.lower()))
        note += f"; {program} {peak:,} MB"
    return row_of(work, [each.seconds for each in large_runs], [each.seconds for each in small_runs], note)

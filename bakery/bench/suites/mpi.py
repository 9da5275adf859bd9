"""MPI latency and bandwidth between ranks 0 and 1."""

import re

from bakery.bench.trial import Measurement, Suite, Trial, failures, place_program
from bakery.core.files import Json

# Docker's bridge has the same address on every node, and MPI over TCP hangs if it tries that.
_MPI_OPTIONS = "--map-by node --bind-to none --mca btl_tcp_if_exclude lo,docker0"
_TIMING = re.compile(r"^(\d+) bytes ([\d.]+) us$", re.MULTILINE)


def _point(size: int, microseconds: float) -> Json:
    return {"size": size, "latency_us": microseconds, "bandwidth": size / microseconds / 1e3}


def measure(trial: Trial) -> Measurement:
    """Compile the ping-pong program on both nodes, and run it."""
    first, second = trial.cluster.nodes[:2]
    build = f"{place_program('pingpong.c')} && mpicc -O2 .bakery-bench/pingpong.c -o .bakery-bench/pingpong"
    if problems := failures(trial.run({first: build, second: build})):
        return Measurement([], problems)
    sizes = " ".join(map(str, trial.sizes(4)))
    mpirun = f"mpirun -np 2 --hostfile {trial.cluster.hostfile} {_MPI_OPTIONS} .bakery-bench/pingpong {sizes}"
    [outcome] = trial.run({first: mpirun})
    points = [_point(int(size), float(microseconds)) for size, microseconds in _TIMING.findall(outcome.stdout)]
    return Measurement(points, failures([outcome]))


SUITE = Suite(measure, sizes=("4", "4M"), least_nodes=2)

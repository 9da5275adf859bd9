"""MPI latency and bandwidth between ranks 0 and 1."""

import re

from bakery.bench.trial import Measurement, Suite, Trial, failures, place_program


def measure(trial: Trial) -> Measurement:
    cluster = trial.cluster
    build = f"{place_program('pingpong.c')} && mpicc -O2 .bakery-bench/pingpong.c -o .bakery-bench/pingpong"
    if problems := failures(trial.run(dict.fromkeys(cluster.nodes[:2], build))):
        return Measurement([], problems)
    # Docker's bridge has the same address on every node, and MPI over TCP hangs if it tries that.
    options = "--map-by node --bind-to none --mca btl_tcp_if_exclude lo,docker0"
    mpirun = f"mpirun -np 2 --hostfile {cluster.hostfile} {options}"
    outcomes = trial.run({cluster.nodes[0]: f"{mpirun} .bakery-bench/pingpong {' '.join(map(str, trial.sizes(4)))}"})
    rows = re.findall(r"^(\d+) bytes ([\d.]+) us$", outcomes[0].stdout, re.MULTILINE)
    points = [
        {"size": int(size), "latency_us": float(us), "bandwidth": int(size) / float(us) / 1e3} for size, us in rows
    ]
    return Measurement(points, failures(outcomes))


SUITE = Suite(measure, sizes=("4", "4M"), least_nodes=2)

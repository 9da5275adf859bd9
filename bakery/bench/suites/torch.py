"""PyTorch's all-reduce under torchrun: NCCL on GPUs, gloo on CPUs."""

import re

from bakery.bench import nccl_log
from bakery.bench.trial import Measurement, Suite, Trial, failures, place_program
from bakery.cluster import jobs
from bakery.core.files import Json
from bakery.remote.node import Node

# Not anchored at the line's end, where another rank's line of NCCL's may follow with no gap.
_TIMING = re.compile(r"^(\d+) bytes ([\d.]+) us", re.MULTILINE)
_ACTIVATE_DEFAULT_ENV = "if [ -d /opt/conda/envs/pytorch ]; then source activate pytorch; fi"


def _point(size: int, microseconds: float, ranks: int) -> Json:
    algbw = size / microseconds / 1e3
    return {"size": size, "latency_us": microseconds, "algbw": algbw, "bandwidth": algbw * 2 * (ranks - 1) / ranks}


def _command(trial: Trial, node: Node, sizes: list[int]) -> str:
    variables = " ".join(nccl_log.VARIABLES)
    program = f".bakery-bench/all_reduce.py {' '.join(map(str, sizes))}"
    command = f"{place_program('all_reduce.py')} && {variables} {jobs.torchrun(node.slots)} {program}"
    if trial.options.env:
        return command
    return f"{_ACTIVATE_DEFAULT_ENV}\n{command}"


def measure(trial: Trial) -> Measurement:
    """Run the all-reduce on every node, and read rank 0's timings."""
    nodes = trial.cluster.nodes
    sizes = trial.sizes(4)
    outcomes = trial.run({node: _command(trial, node, sizes) for node in nodes}, trial.options.env)
    ranks = sum(node.slots for node in nodes)
    timings = _TIMING.findall(outcomes[0].stdout)
    points = [_point(int(size), float(microseconds), ranks) for size, microseconds in timings]
    problems = failures(outcomes)
    if not problems and points and points[-1]["size"] != sizes[-1]:
        problems.append(f"The largest message was {points[-1]['size']} bytes, not {trial.options.size}.")
    if not nodes[0].gpus:
        return Measurement(points, problems, {"transport": "gloo"})
    log = nccl_log.parse("\n".join(outcome.stdout for outcome in outcomes))
    return Measurement(points, problems, {"transport": log.transport, "gpudirect": log.gpudirect})


SUITE = Suite(measure, sizes=("1K", "64M"), settings=("env",))
